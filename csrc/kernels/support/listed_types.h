#pragma once

#include <string_view>

#include "core/kernel.h"

// For families of operators that one kernel class serves from a table.
namespace fastlite::kernels {

// `types` is as in KernelTraits: "float32 int8".
void expect_listed_type(const Tensor& tensor, std::string_view types, std::string_view role);
// Checks that either all of the node's 8-bit and 16-bit tensors are validly quantized, or none is.
void expect_all_or_none_quantized(std::initializer_list<const Tensor*> tensors);

// Registers K under the name of each row of the table. It is built from its row, which has `name` and `types`.
template <typename K, const auto& kTable>
bool register_table() {
  const KernelFactory factory = [](const Node& node) -> std::unique_ptr<Kernel> {
    const auto* row = std::begin(kTable);
    while (row->name != node.source().name) ++row;
    return std::make_unique<K>(*row);
  };
  for (const auto& row : kTable) add_kernel(row.name, factory, {.types = row.types});
  return true;
}

}  // namespace fastlite::kernels
