#pragma once

#include <cstddef>
#include <cstdint>

// The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). Each writes the
// first `count` words of the blocks for `counter`, `counter + 1` and so on, and returns the first unused counter.
namespace fastlite::compute {

// Philox4x32-10. `stream` is the upper half of its counter.
uint64_t philox_bits(uint64_t key, uint64_t stream, uint64_t counter, uint32_t* words, size_t count);
// Threefry2x32-20.
uint64_t threefry_bits(uint64_t key, uint64_t counter, uint32_t* words, size_t count);

// In [0, 1), from the low bits.
inline float unit_float(uint32_t word) { return static_cast<float>(static_cast<int32_t>(word & 0x7FFFFF)) * 0x1p-23F; }

}  // namespace fastlite::compute
