#include "compute/gemm/block_gemm.h"

#include <cstring>
#include <type_traits>

#define HWY_TARGET_INCLUDE "compute/gemm/block_gemm.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/block_gemm-inl.h"
#include "compute/simd/dot-inl.h"

FL_SIMD_BEGIN
namespace {

// Where x86 has no dot instruction, narrow weights can take its product of bytes, which would saturate for whole ones.
struct ShortDot {
  // So many words of weights keep the sums within 16 bits.
  static constexpr int kMostWords = 4;

  template <int kBits>
  static HWY_INLINE I32 unpack(I32 words, int place) {
    const I8 values = kBits == 4 ? hn::Dup128VecFromValues(kI8, 0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1)
                                 : hn::Dup128VecFromValues(kI8, 0, 1, -2, -1, 0, 1, -2, -1, 0, 1, -2, -1, 0, 1, -2, -1);
    return hn::TableLookupBytes(values, hn::ShiftRightSame(words, place * kBits) & hn::Set(kI32, 0x0F0F0F0F));
  }

  static HWY_INLINE I32 quads(I32 sums, I32 activations, I32 weights) {
    const I16 pairs = hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, activations), hn::BitCast(kI8, weights));
    return in_register(hn::BitCast(kI32, hn::BitCast(kI16, sums) + pairs));
  }

  // What the other dots get from lifted weights.
  template <int kBits>
  static HWY_INLINE I32 lift_sums(I32 sums) {
    return hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, sums), hn::Set(kI16, 1 << (8 - kBits)));
  }
};

// One weight of each byte, moved to the byte's top, which extends its sign for nothing.
template <int kBits>
HWY_INLINE I32 lift_weights(I32 words, int place) {
  if constexpr (kBits == 8) return words;
  const int shift = 8 - kBits - place * kBits;
  if (HWY_TARGET_IS_NEON && place == 0) return hn::BitCast(kI32, hn::ShiftLeft<8 - kBits>(hn::BitCast(kU8, words)));
  const I32 top = hn::BitCast(kI32, hn::Set(kU8, static_cast<uint8_t>(0xFF << (8 - kBits))));
  return hn::ShiftLeftSame(words, shift) & top;
}

// Adds the products of one place of a word's weights, with the four inputs that belong to it.
template <typename Dot, int kPlaces, int kVectors>
HWY_INLINE void add_place(I32 (&sums)[kVectors], const std::byte* inputs, const I32 (&columns)[kVectors], int place) {
#if HWY_ARCH_ARM_A64
  // Spreading the inputs over a vector would take a multiplier's turn.
  if constexpr (std::is_same_v<Dot, NativeDot>) {
    const hn::CappedTag<uint8_t, 4 * kPlaces> tag;
    const auto word = hn::LoadU(tag, reinterpret_cast<const uint8_t*>(inputs)).raw;
    FL_UNROLL for (int v = 0; v < kVectors; ++v) {
#define FL_DOT_LANE(lane) \
  asm(FL_ALLOW_DOT "sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sums[v].raw) : "w"(columns[v].raw), "w"(word))
      if (place == 0) FL_DOT_LANE(0);
      if (place == 1) FL_DOT_LANE(1);
      if (place == 2) FL_DOT_LANE(2);
      if (place == 3) FL_DOT_LANE(3);
#undef FL_DOT_LANE
    }
    return;
  }
#endif
  const I32 values = broadcast_words<int32_t, 1>(inputs + 4 * place);
  FL_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Dot::quads(sums[v], values, columns[v]);
}

template <typename Dot, int kBits, int kRows, int kVectors>
HWY_NOINLINE void multiply_block_tile(const BlockGemm gemm, int row, int lane) {
  constexpr int kPlaces = 8 / kBits;
  constexpr bool kShort = std::is_same_v<Dot, ShortDot>;
  // One row alone would wait for its sums, so alternate places go to a second set. ARM's dots forward them sooner.
  constexpr int kSets = kRows == 1 && kPlaces > 1 && HWY_ARCH_X86 && !kShort ? 2 : 1;
  const int words = gemm.block_words();
  const auto* weights = reinterpret_cast<const int32_t*>(gemm.weights) + lane;
  float* totals = static_cast<float*>(gemm.totals) + row * kPanelLanes + lane;
  for (ptrdiff_t block = 0; block < gemm.blocks; ++block) {
    const std::byte* input = gemm.input + row * gemm.row_bytes + block * gemm.block_size;
    if (row == 0) fetch_scales(gemm, block);
    for (int word = 0; word < words;) {
      I32 sums[kRows * kSets][kVectors];
      FL_UNROLL for (auto& own : sums) { FL_UNROLL for (I32& sum : own) sum = hn::Zero(kI32); }
      for (const int end = kShort ? HWY_MIN(word + ShortDot::kMostWords, words) : words; word < end;
           ++word, weights += kPanelLanes, input += 4 * kPlaces) {
        if (row == 0) fetch_ahead<kVectors>(weights);
        FL_UNROLL for (int place = 0; place < kPlaces; ++place) {
          I32 columns[kVectors];
          FL_UNROLL for (int v = 0; v < kVectors; ++v) {
            const I32 stored = hn::Load(kI32, weights + v * kLanes);
            columns[v] = kShort ? ShortDot::unpack<kBits>(stored, place) : lift_weights<kBits>(stored, place);
          }
          FL_UNROLL for (int r = 0; r < kRows; ++r) {
            add_place<Dot, kPlaces>(sums[r + place % kSets], input + r * gemm.row_bytes, columns, place);
          }
        }
      }
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        if constexpr (kSets == 2) sums[0][v] += sums[1][v];
        if constexpr (kShort) {
          FL_UNROLL for (auto& own : sums) own[v] = ShortDot::lift_sums<kBits>(own[v]);
        }
        if (gemm.scales == nullptr) {
          FL_UNROLL for (int r = 0; r < kRows; ++r) {
            float* total = totals + r * kPanelLanes + v * kLanes;
            const I32 sum = hn::BitCast(kI32, hn::Load(kF32, total)) + hn::ShiftRight<8 - kBits>(sums[r][v]);
            hn::Store(hn::BitCast(kF32, sum), kF32, total);
          }
          continue;
        }
        const F32 scale = load_scales(gemm, block * kPanelLanes + lane + v * kLanes);
        FL_UNROLL for (int r = 0; r < kRows; ++r) {
          float* total = totals + r * kPanelLanes + v * kLanes;
          hn::Store(hn::MulAdd(hn::ConvertTo(kF32, sums[r][v]), scale, hn::Load(kF32, total)), kF32, total);
        }
      }
    }
  }
}

template <typename Dot, int kBits>
void multiply_block_rows(const BlockGemm& gemm) {
  constexpr bool kHasRoom = kRegisters == 32 && std::is_same_v<Dot, NativeDot>;
  // ARM keeps each row's inputs in a register too.
  constexpr int kRows = kHasRoom && HWY_ARCH_X86 ? 6 : 4;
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

template <typename Dot, typename NarrowDot = Dot>
void multiply_blocks_with(const BlockGemm& gemm) {
  if (gemm.bits == 2) return multiply_block_rows<NarrowDot, 2>(gemm);
  gemm.bits == 4 ? multiply_block_rows<NarrowDot, 4>(gemm) : multiply_block_rows<Dot, 8>(gemm);
}

// Exchanges the bits of `mask` with those that lie kDistance above them.
template <int kDistance>
HWY_INLINE U32 swap_bits(U32 words, uint32_t mask) {
  const U32 differing = (words ^ hn::ShiftRight<kDistance>(words)) & hn::Set(kU32, mask);
  return words ^ differing ^ hn::ShiftLeft<kDistance>(differing);
}

}  // namespace

void deal_weights(std::byte* words, size_t bytes, int bits) {
  if (bits >= 8) return;
  for (auto* at = reinterpret_cast<uint32_t*>(words); bytes > 0; at += kLanes, bytes -= kVectorBytes) {
    const U32 stored = hn::LoadU(kU32, at);
    hn::StoreU(bits == 4 ? swap_bits<4>(swap_bits<8>(stored, 0x0000FF00), 0x00F000F0)
                         : swap_bits<6>(swap_bits<12>(stored, 0x0000F0F0), 0x00CC00CC),
               kU32, at);
  }
}

void multiply_blocks(const BlockGemm& gemm) {
  using NarrowDot = std::conditional_t<HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3, ShortDot, PortableDot>;
  cpu().byte_dot ? multiply_blocks_with<NativeDot>(gemm) : multiply_blocks_with<PortableDot, NarrowDot>(gemm);
}

void dequantize_totals(const BlockGemm& gemm, const DynamicQuantization* rows, const float* sums, const float* bias) {
  // The totals and the sums are both of lifted weights.
  const float lowering = 1.0F / static_cast<float>(1 << (8 - gemm.bits));
  for (int row = 0; row < gemm.rows; ++row) {
    const F32 zero_point = math::splat(static_cast<float>(rows[row].zero_point));
    const F32 scale = math::splat(rows[row].scale * lowering);
    for (int lane = 0; lane < kPanelLanes; lane += kLanes) {
      float* total = static_cast<float*>(gemm.totals) + row * kPanelLanes + lane;
      const F32 centred = hn::NegMulAdd(zero_point, hn::LoadU(kF32, sums + lane), hn::Load(kF32, total));
      hn::Store(hn::MulAdd(centred, scale, hn::LoadU(kF32, bias + lane)), kF32, total);
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void deal_weights(std::byte* words, size_t bytes, int bits) { FL_DISPATCH(deal_weights)(words, bytes, bits); }

void multiply_blocks(const BlockGemm& gemm) { FL_DISPATCH(multiply_blocks)(gemm); }

void dequantize_totals(const BlockGemm& gemm, const DynamicQuantization* rows, const float* sums, const float* bias) {
  FL_DISPATCH(dequantize_totals)(gemm, rows, sums, bias);
}

}  // namespace fastlite::compute
#endif
