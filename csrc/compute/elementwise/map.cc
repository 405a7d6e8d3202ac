#include "compute/elementwise/map.h"

#include <algorithm>

#include "base/buffer.h"

namespace fastlite::compute {
namespace {

struct ConvertingMap {
  static constexpr size_t kBlock = 512;
  static constexpr size_t kMostInputs = 3;

  Map map;
  std::vector<Conversion> inputs;
  Conversion output;

  void operator()(Map::Inputs sources, void* destination, size_t count) const {
    alignas(kAlignment) std::byte blocks[kMostInputs + 1][kBlock * 8 + kReadSlack];
    for (size_t done = 0; done < count; done += kBlock) {
      const size_t length = std::min(kBlock, count - done);
      const void* operands[kMostInputs] = {};
      for (size_t i = 0; i < inputs.size(); ++i) {
        operands[i] = static_cast<const std::byte*>(sources[i]) + done * inputs[i].stored_size;
        if (!inputs[i].map) continue;
        inputs[i].map.apply(operands[i], blocks[i], length);
        operands[i] = blocks[i];
      }
      void* stored = static_cast<std::byte*>(destination) + done * output.stored_size;
      map(operands, output.map ? blocks[kMostInputs] : stored, length);
      if (output.map) output.map.apply(blocks[kMostInputs], stored, length);
    }
  }
};

}  // namespace

Map with_conversions(Map map, std::vector<Conversion> inputs, Conversion output) {
  const auto converts = [](const Conversion& conversion) { return static_cast<bool>(conversion.map); };
  if (!converts(output) && std::none_of(inputs.begin(), inputs.end(), converts)) return map;
  return Map::from(ConvertingMap{std::move(map), std::move(inputs), std::move(output)});
}

Map swapped(Map map) {
  return Map::from([map = std::move(map)](Map::Inputs inputs, void* output, size_t count) {
    map.apply(inputs[1], inputs[0], output, count);
  });
}

}  // namespace fastlite::compute
