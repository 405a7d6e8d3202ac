#include "compute/elementwise/random_bits.h"

#include <algorithm>

#include "base/shape.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/random_bits.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN

// Each lane computes one block.
struct Halves {
  U32 low, high;
};

HWY_INLINE Halves halves(uint64_t value) {
  return {hn::Set(kU32, static_cast<uint32_t>(value)), hn::Set(kU32, static_cast<uint32_t>(value >> 32))};
}

HWY_INLINE Halves consecutive(uint64_t first) {
  const Halves start = halves(first);
  const U32 low = start.low + hn::Iota(kU32, 0);
  return {low, start.high - hn::VecFromMask(kU32, hn::Lt(low, start.low))};
}

HWY_INLINE Halves wide_product(U32 value, uint32_t factor) {
  return {value * hn::Set(kU32, factor), hn::MulHigh(value, hn::Set(kU32, factor))};
}

void philox_bits(uint64_t key, uint64_t stream, uint64_t counter, uint32_t* words, size_t count) {
  HWY_ALIGN uint32_t blocks[4 * kLanes];
  for (size_t done = 0; done < count; done += std::size(blocks), counter += kLanes) {
    Halves a = consecutive(counter);
    Halves b = halves(stream);
    Halves round_key = halves(key);
    for (int round = 0; round < 10; ++round) {
      const Halves from_a = wide_product(a.low, 0xD2511F53);
      const Halves from_b = wide_product(b.low, 0xCD9E8D57);
      a = {hn::Xor3(from_b.high, a.high, round_key.low), from_b.low};
      b = {hn::Xor3(from_a.high, b.high, round_key.high), from_a.low};
      round_key = {round_key.low + hn::Set(kU32, 0x9E3779B9), round_key.high + hn::Set(kU32, 0xBB67AE85)};
    }
    hn::StoreInterleaved4(a.low, a.high, b.low, b.high, kU32, blocks);
    std::copy_n(blocks, std::min(std::size(blocks), count - done), words + done);
  }
}

template <int... kRotations>
HWY_INLINE void mix(Halves& x) {
  ((x.low += x.high, x.high = hn::RotateRight<32 - kRotations>(x.high) ^ x.low), ...);
}

void threefry_bits(uint64_t key, uint64_t counter, uint32_t* words, size_t count) {
  const Halves given = halves(key);
  const U32 keys[] = {given.low, given.high, hn::Xor3(given.low, given.high, hn::Set(kU32, 0x1BD11BDA))};
  HWY_ALIGN uint32_t blocks[2 * kLanes];
  for (size_t done = 0; done < count; done += std::size(blocks), counter += kLanes) {
    Halves x = consecutive(counter);
    for (uint32_t injection = 0; injection <= 5; ++injection) {
      if (injection % 2 == 1) {
        mix<13, 15, 26, 6>(x);
      } else if (injection > 0) {
        mix<17, 29, 16, 24>(x);
      }
      x = {x.low + keys[injection % 3], x.high + keys[(injection + 1) % 3] + hn::Set(kU32, injection)};
    }
    hn::StoreInterleaved2(x.low, x.high, kU32, blocks);
    std::copy_n(blocks, std::min(std::size(blocks), count - done), words + done);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

uint64_t philox_bits(uint64_t key, uint64_t stream, uint64_t counter, uint32_t* words, size_t count) {
  FL_DISPATCH(philox_bits)(key, stream, counter, words, count);
  return counter + divide_up(count, 4);
}

uint64_t threefry_bits(uint64_t key, uint64_t counter, uint32_t* words, size_t count) {
  FL_DISPATCH(threefry_bits)(key, counter, words, count);
  return counter + divide_up(count, 2);
}

}  // namespace fastlite::compute
#endif
