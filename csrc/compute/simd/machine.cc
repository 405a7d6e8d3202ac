#include "compute/simd/machine.h"

#include <cpuinfo.h>

namespace fastlite::compute {
namespace {

using enum CoreFamily;
constexpr size_t kKiB = 1024;

// The first row was measured on a Zen 5. No ARM board was timed: there, products run at 85% of the peak in Arm's
// optimization guides, at the clock of the board named; the caches are that board's, with a shared L2 counted as half;
// spills run at half of its memory's bandwidth; and the other figures are the Zen 5's, scaled by clock and width.
constexpr Machine kMachines[]{
    // products, L1, L2, cache, spill, shared, hand-off, call
    {kX86, 7.5, 32 * kKiB, 512 * kKiB, 80, 40, 50, 1600, 150},
    {kCortexA53, 1.2, 32 * kKiB, 256 * kKiB, 6, 1, 4, 3000, 900},       // Raspberry Pi 3B+
    {kCortexA72, 1.5, 32 * kKiB, 512 * kKiB, 12, 2, 8, 2500, 500},      // Raspberry Pi 4
    {kCortexA76, 4.1, 64 * kKiB, 512 * kKiB, 30, 5, 15, 2000, 300},     // Raspberry Pi 5
    {kNeoverseV1, 8.8, 64 * kKiB, 1024 * kKiB, 50, 12, 20, 2000, 200},  // Graviton3
};

// x86 needs no identification, which spares it the milliseconds that cpuinfo takes to read the topology.
CoreFamily identify_core() {
#if CPUINFO_ARCH_X86_64
  return kX86;
#else
  // cpuinfo lists the fastest cores first.
  switch (cpuinfo_initialize() ? cpuinfo_get_uarch(0)->uarch : cpuinfo_uarch_unknown) {
    case cpuinfo_uarch_cortex_a5:
    case cpuinfo_uarch_cortex_a7:
    case cpuinfo_uarch_cortex_a8:
    case cpuinfo_uarch_cortex_a32:
    case cpuinfo_uarch_cortex_a35:
    case cpuinfo_uarch_cortex_a53:
    case cpuinfo_uarch_cortex_a55r0:
    case cpuinfo_uarch_cortex_a55:
    case cpuinfo_uarch_cortex_a510:
    case cpuinfo_uarch_cortex_a520:
      return kCortexA53;  // they all run in order
    default:
      const Isa best = available_isas().back();
      return best == Isa::kNeonI8mm ? kNeoverseV1 : best == Isa::kNeonDot ? kCortexA76 : kCortexA72;
  }
#endif
}

}  // namespace

const Machine& machine() {
  static const Machine& found = kMachines[static_cast<size_t>(identify_core())];
  return found;
}

}  // namespace fastlite::compute
