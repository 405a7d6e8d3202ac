#pragma once

#include <optional>
#include <vector>

#include "rewrite/graph.h"

namespace fastlite::rewrite {

// Elementwise stages that compute one 8-bit tensor from nothing but another, such as a quantized x * sigmoid(x).
struct ByteChain {
  std::vector<Stage*> stages;
  const Tensor* result = nullptr;
  steps::ByteTable table{};
};

// The longest such chain that is all that needs `source`.
std::optional<ByteChain> find_byte_chain(const Graph& graph, const Tensor& source);

}  // namespace fastlite::rewrite
