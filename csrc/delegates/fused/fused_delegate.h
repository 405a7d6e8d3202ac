#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "ir/delegate.h"

namespace fastlite {

inline constexpr std::string_view kFusedDelegateName = "fused";

// Of float convolutions and matrix products, where the CPU has instructions for it.
enum class Precision : uint8_t {
  kFloat32,
  kBFloat16,  // their operands
  kFloat16,   // their operands, sums and results
};
// From "float32", "bf16" or "fp16". `role` names the setting in the error.
Precision parse_precision(std::string_view name, std::string_view role);

struct FusedOptions {
  // Leaves to the next delegate the operators for which XNNPACK has better kernels on this CPU.
  bool only_where_faster = false;
  Precision precision = Precision::kFloat32;
};

// Those of the default delegate, whose precision FASTLITE_PRECISION may lower.
FusedOptions default_fused_options();

// Runs lowered operators on the compute layer, fusing neighbours and walking large images in bands.
std::shared_ptr<ir::Delegate> make_fused_delegate(const FusedOptions& options);

}  // namespace fastlite
