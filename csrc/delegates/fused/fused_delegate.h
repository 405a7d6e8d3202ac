#pragma once

#include <memory>
#include <string_view>

#include "ir/delegate.h"

namespace fastlite {

inline constexpr std::string_view kFusedDelegateName = "fused";

struct FusedOptions {
  // Leaves to the next delegate the operators for which XNNPACK has better kernels on this CPU.
  bool only_where_faster = false;
  // Lets float products round their operands to bfloat16, where the CPU has instructions for it.
  bool bfloat16 = false;
};

// Runs lowered operators on the compute layer, fusing neighbours and walking large images in bands.
std::shared_ptr<ir::Delegate> make_fused_delegate(const FusedOptions& options);

}  // namespace fastlite
