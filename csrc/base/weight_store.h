#pragma once

#include <concepts>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>

#include "base/function_ref.h"

namespace fastlite {

// The values that a packed form depends on: `Key{type, shape, channels, offsets}`. A field is a number, an enum, an
// address, a structure of integers without padding, a range of fields, or another key.
class Key {
 public:
  template <typename... Fields>
  Key(const Fields&... fields) {
    (add(fields), ...);
  }

  void add(const Key& key) { bytes_ += key.bytes_; }
  template <typename Field>
  void add(const Field& field) {
    if constexpr (requires { std::begin(field); }) {
      add(std::distance(std::begin(field), std::end(field)));
      for (const auto& item : field) add(item);
    } else {
      static_assert(std::floating_point<Field> || std::has_unique_object_representations_v<Field>);
      bytes_.append(reinterpret_cast<const char*>(&field), sizeof(Field));
    }
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// What has been computed from one model's constants, such as packed weights. Its plans, signatures and clones share
// each form for as long as any of them holds it. Threads wait for each other only to make the same form.
class WeightStore {
 public:
  WeightStore();
  ~WeightStore();

  std::shared_ptr<const void> find_or_make(const Key& key, FunctionRef<std::shared_ptr<const void>()> make);

 private:
  struct Forms;
  std::unique_ptr<Forms> forms_;
};

}  // namespace fastlite
