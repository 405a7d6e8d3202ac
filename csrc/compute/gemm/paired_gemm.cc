#include "compute/gemm/paired_gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>

#define HWY_TARGET_INCLUDE "compute/gemm/paired_gemm.cc"
#include "compute/simd/foreach_target.h"

#include "compute/gemm/gemm-inl.h"

FL_SIMD_BEGIN
#if HWY_TARGET == HWY_AVX3

namespace {

constexpr int kGroup = 8;

// Rows whose root mean square is within this many powers of two of 1 are left at their size.
constexpr int kToleratedExponent = 2;

// What is read through the result is not worked out ahead of time, where it would take registers from a loop.
template <typename T>
HWY_INLINE const T& opaque(const T& object) {
  const T* pointer = &object;
  asm volatile("" : "+r"(pointer));
  return *pointer;
}

HWY_INLINE void store_group(F32 values, float* to) {
  hn::StoreU(hn::LowerHalf(values), hn::FixedTag<float, kGroup>(), to);
}

// Brings a row that is far from balance to it. The row's squares may have left the range of floats, though its values
// have not.
void rescale_row(const RowSource& from, float mean_square, const BalancedRows& row) {
  const auto multiply = [&](int exponent) HWY_ATTR {
    const F32 gain = hn::BitCast(kF32, hn::Set(kI32, (127 - exponent) << 23));
    F32 squares = hn::Zero(kF32);
    F32 pair_sums = hn::Zero(kF32);
    float* values = row.values;
    for (size_t chunk = 0; chunk < from.chunks.size(); ++chunk, values += row.chunk_stride) {
      F32 parts[3];
      FL_UNROLL for (int i = 0; i < 3; ++i)
          hn::Store(parts[i] = hn::Load(kF32, values + i * kLanes) * gain, kF32, values + i * kLanes);
      squares += hn::MulAdd(parts[0], parts[0], hn::MulAdd(parts[1], parts[1], parts[2] * parts[2]));
      pair_sums = hn::NegMulAdd(parts[0], parts[1], pair_sums);
    }
    *row.scales *= std::bit_cast<float>((127 + exponent) << 23);
    *row.pair_sums = hn::ReduceSum(kF32, pair_sums);
    return squares;
  };
  constexpr int kBackInRange = 80;
  if (std::isinf(mean_square) || mean_square < 0x1p-100F) {
    const F32 squares = multiply(std::isinf(mean_square) ? kBackInRange : -kBackInRange);
    mean_square = hn::ReduceSum(kF32, squares) / static_cast<float>(from.depth);
  }
  // A row of zeros gives exact zeros.
  if (mean_square == 0) *row.scales = 0;
  if (std::isnormal(mean_square)) multiply(((std::bit_cast<int32_t>(mean_square) >> 23) - 126) >> 1);
}

HWY_INLINE void balance_group(const RowSource& from, const std::byte* const (&origins)[kGroup],
                              const BalancedRows& to) {
  // The rows' squares, and then their pairs.
  F32 sums[2 * kGroup];
  FL_UNROLL for (F32& sum : sums) sum = hn::Zero(kF32);
  const float* factors = from.factors;
  float* balanced = to.values;
  for (const Chunk& chunk : from.chunks) {
    const ptrdiff_t offset = chunk.offset;
    const ptrdiff_t starts[]{0, chunk.lengths[0], chunk.lengths[0] + chunk.lengths[1]};
    F32 factor[3];
    hn::Mask<hn::ScalableTag<float>> lanes[3];
    FL_UNROLL for (int i = 0; i < 3; ++i) {
      factor[i] = hn::LoadU(kF32, factors + i * kLanes);
      lanes[i] = hn::FirstN(kF32, static_cast<uint8_t>(chunk.lengths[i]));
    }
    FL_UNROLL for (int row = 0; row < kGroup; ++row) {
      const float* values = &opaque(*reinterpret_cast<const float*>(origins[row] + offset));
      F32 parts[3];
      FL_UNROLL for (int i = 0; i < 3; ++i) {
        parts[i] = hn::IfThenElseZero(lanes[i], hn::LoadU(kF32, values + starts[i]) * factor[i]);
        hn::Store(parts[i], kF32, balanced + row * kChunkFloats + i * kLanes);
        sums[row] = hn::MulAdd(parts[i], parts[i], sums[row]);
      }
      sums[kGroup + row] = hn::NegMulAdd(parts[0], parts[1], sums[kGroup + row]);
    }
    factors += kChunkFloats;
    balanced += to.chunk_stride;
  }

  F32 totals[1];
  fold_lanes<kLanes>(sums, totals);
  store_group(hn::ConcatUpperUpper(kF32, totals[0], totals[0]), to.pair_sums);
  const F32 squares = totals[0] * hn::Set(kF32, 1 / static_cast<float>(from.depth));
  store_group(hn::Set(kF32, 1), to.scales);
  constexpr float kLimit = 2 << (2 * kToleratedExponent);
  const auto unbalanced = hn::Or(squares > hn::Set(kF32, kLimit), squares < hn::Set(kF32, 1 / kLimit));
  uint8_t rows[8];
  hn::StoreMaskBits(kF32, unbalanced, rows);
  for (unsigned left = rows[0]; left != 0; left &= left - 1) {
    const int row = std::countr_zero(left);
    rescale_row(from, hn::ExtractLane(squares, row), to.from_row(row));
  }
}

// Assembly that the compiler may not reorder: the units stay busy only while additions and multiplications alternate.
HWY_INLINE F32 add_in_order(F32 a, F32 b) {
  F32 sum;
  asm volatile("vaddps %2, %1, %0" : "=v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}

HWY_INLINE F32 accumulate_in_order(F32 sum, F32 a, F32 b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}

template <int kPixels, int kVectors>
HWY_INLINE void finish_paired_tile(const PairedGemm& gemm, F32 (&sums)[kPixels][kVectors], int first) {
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const F32 scale = hn::LoadU(kF32, gemm.scales + gemm.channel + v * kLanes);
    const F32 bias = hn::LoadU(kF32, gemm.bias + gemm.channel + v * kLanes);
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      sums[p][v] = hn::MulAdd(sums[p][v], scale * hn::Set(kF32, gemm.inputs.scales[first + p]), bias);
    }
  }
  finish_tile(*gemm.epilogue, sums, std::min(gemm.pixels - first, kPixels), gemm.channel, gemm.channels,
              gemm.to.from_pixel(first));
}

template <int kPixels, int kVectors>
HWY_INLINE void multiply_paired_tile(const PairedGemm& gemm, int first, NextPanel& next_panel) {
  F32 sums[kPixels][kVectors];
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const F32 of_channels = hn::LoadU(kF32, gemm.pair_sums + gemm.channel + v * kLanes);
    FL_UNROLL for (int p = 0; p < kPixels; ++p) sums[p][v] =
        of_channels + hn::Set(kF32, gemm.inputs.pair_sums[first + p]);
  }

  const float* weights = gemm.weights;
  const float* const inputs = gemm.inputs.values + first * kChunkFloats;
  for (const ptrdiff_t offset : gemm.step_offsets) {
    F32 columns[3][kVectors];
    FL_UNROLL for (int i = 0; i < 3 * kVectors; ++i) columns[i / kVectors][i % kVectors] =
        hn::Load(kF32, weights + i * kLanes);
    const float* step = &opaque(inputs[offset]);
    const auto input = [&](int p, int part) HWY_ATTR { return hn::Set(kF32, step[p * kChunkFloats + part * kLanes]); };
    // The plain products run ahead of the pairs, so that no sum is needed twice in a row.
    constexpr int kLead = 2;
    FL_UNROLL for (int p = -kLead; p < kPixels; ++p) {
      FL_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (p + kLead < kPixels)
          sums[p + kLead][v] = accumulate_in_order(sums[p + kLead][v], input(p + kLead, 2), columns[2][v]);
        if (p < 0) continue;
        const F32 left = add_in_order(input(p, 0), columns[1][v]);
        sums[p][v] = accumulate_in_order(sums[p][v], left, add_in_order(input(p, 1), columns[0][v]));
      }
    }
    weights += 3 * kVectors * kLanes;
    next_panel.fetch();
  }

  finish_paired_tile(opaque(gemm), sums, first);
}

void multiply_two_vectors(const PairedGemm& gemm) {
  NextPanel next_panel(gemm.next_weights, 6 * kVectorBytes, gemm.pixels / kGroup);
  int first = 0;
  for (; first + kGroup / 2 < gemm.pixels; first += kGroup) multiply_paired_tile<kGroup, 2>(gemm, first, next_panel);
  if (first < gemm.pixels) multiply_paired_tile<kGroup / 2, 2>(gemm, first, next_panel);
}

void multiply_three_vectors(const PairedGemm& gemm) {
  NextPanel next_panel(gemm.next_weights, 9 * kVectorBytes, gemm.pixels / 6);
  int first = 0;
  for (; first + 3 < gemm.pixels; first += 6) multiply_paired_tile<6, 3>(gemm, first, next_panel);
  if (first < gemm.pixels) multiply_paired_tile<3, 3>(gemm, first, next_panel);
}

}  // namespace

void balance_rows(const RowSource& source, const BalancedRows& destination) {
  // Copies, which the stores cannot change.
  const RowSource from = source;
  const BalancedRows to = destination;
  const auto count = static_cast<int>(from.row_offsets.size());
  for (int first = 0; first < count; first += kGroup) {
    const std::byte* origins[kGroup];
    FL_UNROLL for (int i = 0; i < kGroup; ++i) origins[i] =
        from.base + from.row_offsets[std::min(first + i, count - 1)];
    balance_group(from, origins, to.from_row(first));
  }
}

void add_squares(const float* row, size_t chunks, ptrdiff_t chunk_stride, float* squares) {
  for (size_t chunk = 0; chunk < chunks; ++chunk, row += chunk_stride, squares += kChunkFloats) {
    for (int i = 0; i < kChunkFloats; i += kLanes) {
      const F32 value = hn::Load(kF32, row + i);
      hn::StoreU(hn::MulAdd(value, value, hn::LoadU(kF32, squares + i)), kF32, squares + i);
    }
  }
}

RowSpread measure_spread(const float* row, size_t chunks, ptrdiff_t chunk_stride) {
  F32 magnitudes = hn::Zero(kF32);
  F32 squares = hn::Zero(kF32);
  size_t nonzeros = 0;
  for (size_t chunk = 0; chunk < chunks; ++chunk, row += chunk_stride) {
    for (int i = 0; i < kChunkFloats; i += kLanes) {
      const F32 value = hn::Load(kF32, row + i);
      magnitudes += hn::Abs(value);
      squares = hn::MulAdd(value, value, squares);
      nonzeros += hn::CountTrue(kF32, value != hn::Zero(kF32));
    }
  }
  return {hn::ReduceSum(kF32, magnitudes), hn::ReduceSum(kF32, squares), static_cast<int>(nonzeros)};
}

void multiply_pairs(const PairedGemm& gemm) {
  (gemm.channels > 2 * kLanes ? multiply_three_vectors : multiply_two_vectors)(gemm);
}

#else

// No other target has separate adders.
void balance_rows(const RowSource& /*from*/, const BalancedRows& /*to*/) {}
void add_squares(const float* /*row*/, size_t /*chunks*/, ptrdiff_t /*chunk_stride*/, float* /*squares*/) {}
RowSpread measure_spread(const float* /*row*/, size_t /*chunks*/, ptrdiff_t /*chunk_stride*/) { return {}; }
void multiply_pairs(const PairedGemm& /*gemm*/) {}

#endif
FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void balance_rows(const RowSource& from, const BalancedRows& to) { FL_DISPATCH(balance_rows)(from, to); }

void add_squares(const float* row, size_t chunks, ptrdiff_t chunk_stride, float* squares) {
  FL_DISPATCH(add_squares)(row, chunks, chunk_stride, squares);
}

RowSpread measure_spread(const float* row, size_t chunks, ptrdiff_t chunk_stride) {
  return FL_DISPATCH(measure_spread)(row, chunks, chunk_stride);
}

void multiply_pairs(const PairedGemm& gemm) { FL_DISPATCH(multiply_pairs)(gemm); }

}  // namespace fastlite::compute
#endif
