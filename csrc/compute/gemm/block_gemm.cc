#include "compute/gemm/block_gemm.h"

#include <cstring>
#include <type_traits>

#define HWY_TARGET_INCLUDE "compute/gemm/block_gemm.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"
#include "compute/simd/dot-inl.h"

FL_SIMD_BEGIN
namespace {

constexpr int kPanelLanes = kBlockPanelVectors * kLanes;

// One weight of each byte, moved to the byte's top, which extends its sign for nothing.
template <int kBits>
HWY_INLINE I32 lift_weights(I32 words, int place) {
  if constexpr (kBits == 8) return words;
  const I32 top = hn::BitCast(kI32, hn::Set(kU8, static_cast<uint8_t>(0xFF << (8 - kBits))));
  return hn::ShiftLeftSame(words, 8 - kBits - place * kBits) & top;
}

HWY_INLINE F32 load_scales(const BlockGemm& gemm, ptrdiff_t index) {
  if (!gemm.short_scales) return hn::LoadU(kF32, reinterpret_cast<const float*>(gemm.scales) + index);
  const auto halves = hn::LoadU(Narrow<uint16_t>(), reinterpret_cast<const uint16_t*>(gemm.scales) + index);
  return hn::BitCast(kF32, hn::ShiftLeft<16>(hn::PromoteTo(kU32, halves)));
}

template <typename Dot, int kBits, int kRows, int kVectors>
HWY_NOINLINE void multiply_block_tile(const BlockGemm gemm, int row, int lane) {
  constexpr int kPlaces = 8 / kBits;
  // One row alone would wait for its sums, so alternate places go to a second set.
  constexpr int kSets = kRows == 1 && kPlaces > 1 ? 2 : 1;
  const int words = gemm.block_words();
  const auto* weights = reinterpret_cast<const int32_t*>(gemm.weights) + lane;
  float* totals = static_cast<float*>(gemm.totals) + row * kPanelLanes + lane;
  for (ptrdiff_t block = 0; block < gemm.blocks; ++block) {
    const std::byte* input = gemm.input + row * gemm.row_bytes + block * gemm.block_size;
    I32 sums[kRows * kSets][kVectors];
    FL_UNROLL for (auto& own : sums) { FL_UNROLL for (I32& sum : own) sum = hn::Zero(kI32); }
    for (int word = 0; word < words; ++word, weights += kPanelLanes) {
      if (row == 0) fetch_ahead<kVectors>(weights);
      FL_UNROLL for (int place = 0; place < kPlaces; ++place, input += 4) {
        I32 columns[kVectors];
        FL_UNROLL for (int v = 0; v < kVectors; ++v) {
          columns[v] = lift_weights<kBits>(hn::Load(kI32, weights + v * kLanes), place);
        }
        FL_UNROLL for (int r = 0; r < kRows; ++r) {
          const I32 values = broadcast_words<int32_t, 1>(input + r * gemm.row_bytes);
          auto& own = sums[r + place % kSets];
          FL_UNROLL for (int v = 0; v < kVectors; ++v) own[v] = Dot::quads(own[v], values, columns[v]);
        }
      }
    }
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
      if constexpr (kSets == 2) sums[0][v] += sums[1][v];
      if (gemm.scales == nullptr) {
        FL_UNROLL for (int r = 0; r < kRows; ++r) {
          hn::Store(hn::BitCast(kF32, hn::ShiftRight<8 - kBits>(sums[r][v])), kF32,
                    totals + r * kPanelLanes + v * kLanes);
        }
        continue;
      }
      const F32 scale =
          load_scales(gemm, block * kPanelLanes + lane + v * kLanes) * math::splat(1.0F / (1 << (8 - kBits)));
      FL_UNROLL for (int r = 0; r < kRows; ++r) {
        float* total = totals + r * kPanelLanes + v * kLanes;
        hn::Store(hn::MulAdd(hn::ConvertTo(kF32, sums[r][v]), scale, hn::Load(kF32, total)), kF32, total);
      }
    }
  }
}

template <typename Dot, int kBits>
void multiply_block_rows(const BlockGemm& gemm) {
  constexpr bool kHasRoom = kRegisters == 32 && !std::is_same_v<Dot, PortableDot>;
  constexpr int kRows = kHasRoom ? 6 : 4;
  constexpr int kVectors = kHasRoom ? kBlockPanelVectors : kBlockPanelVectors / 2;
  std::memset(gemm.totals, 0, sizeof(float) * gemm.rows * kPanelLanes);
  int row = 0;
  for (; row + kRows <= gemm.rows; row += kRows) {
    for (int lane = 0; lane < kPanelLanes; lane += kVectors * kLanes) {
      multiply_block_tile<Dot, kBits, kRows, kVectors>(gemm, row, lane);
    }
  }
  for (; row + 2 <= gemm.rows; row += 2) multiply_block_tile<Dot, kBits, 2, kBlockPanelVectors>(gemm, row, 0);
  if (row < gemm.rows) multiply_block_tile<Dot, kBits, 1, kBlockPanelVectors>(gemm, row, 0);
}

template <typename Dot>
void multiply_blocks_with(const BlockGemm& gemm) {
  if (gemm.bits == 2) return multiply_block_rows<Dot, 2>(gemm);
  gemm.bits == 4 ? multiply_block_rows<Dot, 4>(gemm) : multiply_block_rows<Dot, 8>(gemm);
}

template <int kPlaces>
void group_places(const std::byte* from, size_t count, std::byte* to) {
  for (size_t word = 0; word < count; word += 4 * kPlaces) {
    std::byte values[4 * kPlaces];
    std::memcpy(values, from + word, sizeof(values));
    FL_UNROLL for (int i = 0; i < 4 * kPlaces; ++i) to[word + i] = values[i % 4 * kPlaces + i / 4];
  }
}

}  // namespace

void multiply_blocks(const BlockGemm& gemm) {
  cpu().byte_dot ? multiply_blocks_with<NativeDot>(gemm) : multiply_blocks_with<PortableDot>(gemm);
}

void dequantize_totals(const BlockGemm& gemm, const DynamicQuantization* rows, const float* sums, const float* bias) {
  for (int row = 0; row < gemm.rows; ++row) {
    const F32 zero_point = math::splat(static_cast<float>(rows[row].zero_point));
    const F32 scale = math::splat(rows[row].scale);
    for (int lane = 0; lane < kPanelLanes; lane += kLanes) {
      float* total = static_cast<float*>(gemm.totals) + row * kPanelLanes + lane;
      const F32 centred = hn::NegMulAdd(zero_point, hn::LoadU(kF32, sums + lane), hn::Load(kF32, total));
      hn::Store(hn::MulAdd(centred, scale, hn::LoadU(kF32, bias + lane)), kF32, total);
    }
  }
}

void order_for_words(const std::byte* from, size_t count, int bits, std::byte* to) {
  if (bits == 2) group_places<4>(from, count, to);
  if (bits == 4) group_places<2>(from, count, to);
  if (bits == 8) std::memmove(to, from, count);
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void multiply_blocks(const BlockGemm& gemm) { FL_DISPATCH(multiply_blocks)(gemm); }

void dequantize_totals(const BlockGemm& gemm, const DynamicQuantization* rows, const float* sums, const float* bias) {
  FL_DISPATCH(dequantize_totals)(gemm, rows, sums, bias);
}

void order_for_words(const std::byte* from, size_t count, int bits, std::byte* to) {
  FL_DISPATCH(order_for_words)(from, count, bits, to);
}

}  // namespace fastlite::compute
#endif
