#include "base/error.h"

#include <array>
#include <charconv>

namespace fastlite {

void append_text(std::string& out, std::string_view piece) { out += piece; }
void append_integer(std::string& out, int64_t number) { out += std::to_string(number); }
void append_integer(std::string& out, uint64_t number) { out += std::to_string(number); }

void append_text(std::string& out, double number) {
  constexpr int kDigits = 7;
  std::array<char, 32> digits{};
  out.append(
      digits.data(),
      std::to_chars(digits.data(), digits.data() + digits.size(), number, std::chars_format::general, kDigits).ptr);
}

namespace detail {
namespace {

std::string join(std::initializer_list<Piece> pieces) {
  std::string out;
  for (const Piece& piece : pieces) piece.append_to(out);
  return out;
}

}  // namespace

Piece::Piece(const char* literal)
    : value_(literal), append_([](std::string& out, const void* p) { out += static_cast<const char*>(p); }) {}

void throw_error(std::initializer_list<Piece> pieces) { throw Error(join(pieces)); }
void throw_value_error(std::initializer_list<Piece> pieces) { throw ValueError(join(pieces)); }

}  // namespace detail
}  // namespace fastlite
