// Floats by narrow weights. A few rows widen them in registers, and many share a widened piece in the first cache.

#include <algorithm>

#include "compute/gemm/block_gemm.h"
#include "compute/gemm/strided_product.h"

#define HWY_TARGET_INCLUDE "compute/gemm/widened_gemm.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/block_gemm-inl.h"

FL_SIMD_BEGIN
namespace {

constexpr int kVectors = kBlockPanelVectors;
constexpr int kMostRowsInRegisters = 4;
constexpr int kPieceDepth = 64;

// The weight that meets a word's input of that index.
template <int kBits>
HWY_INLINE F32 widen(I32 words, int index) {
  if constexpr (kBits == 16) {
    const U32 bits = hn::BitCast(kU32, words);
    const auto halves = hn::TruncateTo(Narrow<uint16_t>(), index == 0 ? bits : hn::ShiftRight<16>(bits));
    return hn::PromoteTo(kF32, hn::BitCast(Narrow<hwy::float16_t>(), halves));
  } else {
    const int lowest_bit = index % 4 * 8 + index / 4 * kBits;
    return hn::ConvertTo(kF32, hn::ShiftRight<32 - kBits>(hn::ShiftLeftSame(words, 32 - kBits - lowest_bit)));
  }
}

HWY_INLINE F32 scale_at(const BlockGemm& gemm, ptrdiff_t index) {
  return gemm.scales != nullptr ? load_scales(gemm, index) : math::splat(1);
}

HWY_INLINE F32 zero_point_at(const BlockGemm& gemm, ptrdiff_t index) {
  return gemm.zero_points != nullptr ? hn::LoadU(kF32, gemm.zero_points + index) : hn::Zero(kF32);
}

// Widens one vector of a block's weights after another, less their zero points.
template <int kBits, bool kCenters>
struct Converter {
  F32 zero_point;

  HWY_INLINE F32 operator()(I32 words, int index) const {
    return kCenters ? widen<kBits>(words, index) - zero_point : widen<kBits>(words, index);
  }
};

#if HWY_ARCH_ARM_A64
// A Cortex-A76 converts integers at a quarter of the rate at which it adds. So a weight is made unsigned, and put in
// the lowest byte of 2^23, where it counts in ones. Cores without a dot instruction are too slow at inserting bytes.
template <int kBits>
struct Inserter {
  F32 zero_point;
  F32 origin = zero_point + math::splat(0x1p23F + (1 << (kBits - 1)));
  U8 carrier = hn::BitCast(kU8, math::splat(0x1p23F));

  HWY_INLINE F32 operator()(I32 words, int index) {
    U8 bytes = hn::BitCast(kU8, words) ^ hn::Set(kU8, kBits == 8 ? 0x80 : 0x88);
    if constexpr (kBits == 4) bytes = index < 4 ? bytes & hn::Set(kU8, 0x0F) : hn::ShiftRight<4>(bytes);
    const U32 places = hn::Dup128VecFromValues(kU32, 0, 4, 8, 12) + hn::Set(kU32, 0xFFFFFF00 + index % 4);
    carrier.raw = vqtbx1q_u8(carrier.raw, bytes.raw, hn::BitCast(kU8, places).raw);
    return hn::BitCast(kF32, carrier) - origin;
  }
};
#endif

template <int kBits, typename Widener, int kRows>
HWY_NOINLINE void multiply_in_registers(const BlockGemm gemm, int row) {
  constexpr int kPerWord = 32 / kBits;
  // One row alone would wait for its sums, so alternate inputs go to a second set.
  constexpr int kSets = kRows == 1 ? 2 : 1;
  const int words = gemm.block_words();
  const auto* weights = reinterpret_cast<const int32_t*>(gemm.weights);
  const auto* input = reinterpret_cast<const float*>(gemm.input + row * gemm.row_bytes);
  const ptrdiff_t input_row = gemm.row_bytes / ptrdiff_t{sizeof(float)};
  float* totals = static_cast<float*>(gemm.totals) + row * kPanelLanes;
  for (ptrdiff_t block = 0; block < gemm.blocks; ++block) {
    F32 sums[kRows * kSets][kVectors];
    Widener wideners[kVectors]{};
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      wideners[v] = {zero_point_at(gemm, block * kPanelLanes + v * kLanes)};
      FL_UNROLL for (auto& own : sums) own[v] = hn::Zero(kF32);
    }
    fetch_scales(gemm, block);
    for (int word = 0; word < words; ++word, weights += kPanelLanes, input += kPerWord) {
      fetch_ahead<kVectors>(weights);
      FL_UNROLL for (int i = 0; i < kPerWord; ++i) {
        FL_UNROLL for (int v = 0; v < kVectors; ++v) {
          const F32 column = wideners[v](hn::Load(kI32, weights + v * kLanes), i);
          FL_UNROLL for (int r = 0; r < kRows; ++r) {
            F32& sum = sums[r + i % kSets][v];
            sum = hn::MulAdd(hn::Set(kF32, input[r * input_row + i]), column, sum);
          }
        }
      }
    }
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      if constexpr (kSets == 2) sums[0][v] += sums[1][v];
      const F32 scale = scale_at(gemm, block * kPanelLanes + v * kLanes);
      FL_UNROLL for (int r = 0; r < kRows; ++r) {
        float* total = totals + r * kPanelLanes + v * kLanes;
        hn::Store(hn::MulAdd(sums[r][v], scale, hn::Load(kF32, total)), kF32, total);
      }
    }
  }
}

template <int kBits, typename Widener>
void multiply_few_rows(const BlockGemm& gemm) {
  int row = 0;
  for (; row + 2 <= gemm.rows; row += 2) multiply_in_registers<kBits, Widener, 2>(gemm, row);
  if (row < gemm.rows) multiply_in_registers<kBits, Widener, 1>(gemm, row);
}

template <int kBits>
void multiply_many_rows(const BlockGemm gemm) {
  constexpr int kPerWord = 32 / kBits;
  HWY_ALIGN float piece[kPieceDepth * kPanelLanes];
  const int depth = gemm.blocks * gemm.block_size;
  const auto* weights = reinterpret_cast<const int32_t*>(gemm.weights);
  for (int first = 0; first < depth; first += kPieceDepth) {
    const int steps = std::min(depth - first, kPieceDepth);
    for (int step = 0; step < steps; step += kPerWord, weights += kPanelLanes) {
      fetch_ahead<kVectors>(weights);
      const ptrdiff_t block = (first + step) / gemm.block_size;
      for (int lane = 0; lane < kPanelLanes; lane += kLanes) {
        const F32 scale = scale_at(gemm, block * kPanelLanes + lane);
        const F32 zero_point = zero_point_at(gemm, block * kPanelLanes + lane);
        const I32 words = hn::Load(kI32, weights + lane);
        FL_UNROLL for (int i = 0; i < kPerWord; ++i) {
          const F32 value = widen<kBits>(words, i);
          hn::Store(kBits == 16 ? value : (value - zero_point) * scale, kF32, piece + (step + i) * kPanelLanes + lane);
        }
      }
    }
    compute::multiply_strided({.left = reinterpret_cast<const float*>(gemm.input) + first,
                               .left_row = gemm.row_bytes / ptrdiff_t{sizeof(float)},
                               .right = piece,
                               .right_step = kPanelLanes,
                               .sums = static_cast<float*>(gemm.totals),
                               .sums_row = kPanelLanes,
                               .rows = gemm.rows,
                               .steps = steps,
                               .columns = kPanelLanes,
                               .adds = true});
  }
}

template <int kBits>
void multiply_rows(const BlockGemm& gemm) {
  if (gemm.rows > kMostRowsInRegisters) return multiply_many_rows<kBits>(gemm);
  if constexpr (kBits < 16) {
#if HWY_ARCH_ARM_A64
    if (cpu().byte_dot) return multiply_few_rows<kBits, Inserter<kBits>>(gemm);
#endif
    if (gemm.zero_points != nullptr) return multiply_few_rows<kBits, Converter<kBits, true>>(gemm);
  }
  multiply_few_rows<kBits, Converter<kBits, false>>(gemm);
}

}  // namespace

void multiply_widened(const BlockGemm& gemm, const float* bias) {
  for (int row = 0; row < gemm.rows; ++row) {
    std::copy_n(bias, kPanelLanes, static_cast<float*>(gemm.totals) + row * kPanelLanes);
  }
  if (gemm.bits == 16) return multiply_rows<16>(gemm);
  gemm.bits == 8 ? multiply_rows<8>(gemm) : multiply_rows<4>(gemm);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void multiply_widened(const BlockGemm& gemm, const float* bias) { FL_DISPATCH(multiply_widened)(gemm, bias); }

}  // namespace fastlite::compute
#endif
