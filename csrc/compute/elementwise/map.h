#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace fastlite::compute {

// A function of dense arrays that computes each element from the inputs' elements at the same index. The output may be
// an input whose elements have the same size. Inputs need kReadSlack.
class Map {
 public:
  using Inputs = const void* const*;
  using Function = void (*)(Inputs inputs, void* output, size_t count, const void* options);

  Map() = default;
  Map(Function function) : function_(function) {}
  template <typename Options>
  Map(Function function, Options options)
      : function_(function), options_(std::make_shared<const Options>(std::move(options))) {}

  // From a callable that takes (inputs, output, count).
  template <typename Callable>
  static Map from(Callable callable) {
    const Function function = [](Inputs inputs, void* output, size_t count, const void* options) {
      (*static_cast<const Callable*>(options))(inputs, output, count);
    };
    return {function, std::move(callable)};
  }

  explicit operator bool() const { return function_ != nullptr; }
  void operator()(Inputs inputs, void* output, size_t count) const { function_(inputs, output, count, options_.get()); }
  void apply(const void* input, void* output, size_t count) const { (*this)(&input, output, count); }
  void apply(const void* a, const void* b, void* output, size_t count) const {
    const void* const inputs[] = {a, b};
    (*this)(inputs, output, count);
  }

 private:
  Function function_ = nullptr;
  std::shared_ptr<const void> options_;
};

// Between an array as it is stored and the type, of at most 8 bytes, that a map works in.
struct Conversion {
  Map map;  // none where the two are the same
  size_t stored_size = 0;
};

// `map` on up to three converted inputs, with its result converted too. It works a block at a time, within the cache.
Map with_conversions(Map map, std::vector<Conversion> inputs, Conversion output);
// `map` with its two inputs exchanged.
Map swapped(Map map);

}  // namespace fastlite::compute
