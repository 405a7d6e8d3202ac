#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/simd/cpu.h"

namespace fastlite::compute {

// Cores that take the same choices. One that is not listed joins the family with its instructions.
enum class CoreFamily : uint8_t { kX86, kCortexA53, kCortexA72, kCortexA76, kNeoverseV1 };

// What work costs on one core of a family. Every choice between kernels, bands or thread counts reads these figures;
// machine.cc gives their sources.
struct Machine {
  CoreFamily family = CoreFamily::kX86;
  // Multiply-adds of whole vectors, as a large product sustains them.
  double vector_products_per_ns = 0;
  size_t l1_bytes = 0;
  size_t l2_bytes = 0;
  double cache_bytes_per_ns = 0;   // read or written within the caches
  double spill_bytes_per_ns = 0;   // written beyond L2, and read again
  double shared_bytes_per_ns = 0;  // written by one core and read by another
  double hand_off_ns = 0;          // of giving tasks to spinning threads, and waiting for them
  double call_ns = 0;              // of starting a step on a band of rows

  // Multiply-adds of single values, with the instruction set in use.
  double floats_per_ns() const { return vector_products_per_ns * cpu().vector_bytes / 4; }
  double bytes_per_ns() const { return floats_per_ns() * (cpu().i8mm ? 8 : cpu().byte_dot ? 4 : 4.0 / 3); }
};

// The cache sizes are the family's; cpu() has those of this processor, where the system reports them.
const Machine& machine();

}  // namespace fastlite::compute
