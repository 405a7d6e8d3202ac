#pragma once

#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace fastlite {

// A model or an operator cannot run. Python sees RuntimeError.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A file or an argument is bad. Python sees ValueError.
class ValueError : public Error {
 public:
  using Error::Error;
};

// Overload `append_text` beside a type to make it printable by `text`.
void append_text(std::string& out, std::string_view piece);
void append_text(std::string& out, double number);
void append_integer(std::string& out, int64_t number);
void append_integer(std::string& out, uint64_t number);
template <std::integral T>
void append_text(std::string& out, T number) {
  append_integer(out, static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(number));
}

template <typename... Pieces>
std::string text(const Pieces&... pieces) {
  std::string out;
  (append_text(out, pieces), ...);
  return out;
}

namespace detail {

// One piece of a message with its type erased, so that a check costs a few instructions at its call site.
class Piece {
 public:
  Piece(const char* literal);
  template <typename T>
  Piece(const T& value)
      : value_(&value), append_([](std::string& out, const void* p) { append_text(out, *static_cast<const T*>(p)); }) {}
  void append_to(std::string& out) const { append_(out, value_); }

 private:
  const void* value_;
  void (*append_)(std::string&, const void*);
};

[[noreturn, gnu::cold]] void throw_error(std::initializer_list<Piece> pieces);
[[noreturn, gnu::cold]] void throw_value_error(std::initializer_list<Piece> pieces);

}  // namespace detail

// Throws Error. Say what is wrong and quote the values; the core adds the node and the operator.
template <typename... Pieces>
[[noreturn, gnu::always_inline]] inline void fail(const Pieces&... pieces) {
  detail::throw_error({pieces...});
}

// Throws ValueError.
template <typename... Pieces>
[[noreturn, gnu::always_inline]] inline void reject(const Pieces&... pieces) {
  detail::throw_value_error({pieces...});
}

}  // namespace fastlite

// A macro, so that the message's arguments are evaluated only on failure.
#define FL_CHECK(condition, ...)     \
  do {                               \
    if (!(condition)) [[unlikely]] { \
      ::fastlite::fail(__VA_ARGS__); \
    }                                \
  } while (false)
