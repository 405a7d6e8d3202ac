#include "compute/winograd/winograd.h"

#define HWY_TARGET_INCLUDE "compute/winograd/winograd.cc"
#include "compute/simd/foreach_target.h"

#include "compute/epilogue/epilogue-inl.h"
#include "compute/simd/barrier-inl.h"

FL_SIMD_BEGIN
namespace {

constexpr auto kNear = static_cast<float>(kWinogradPoints4[1]);
constexpr auto kFar = static_cast<float>(kWinogradPoints4[3]);

HWY_INLINE F32 add_scaled(F32 sum, float factor, F32 value) { return hn::MulAdd(hn::Set(kF32, factor), value, sum); }

// The factors of a large tile's inputs. On ARM they share a register, and the sums that they add to stay in theirs.
class Factors {
 public:
  enum Lane { kMinusFarSquare, kMinusNearSquare, kNearPoint, kFarPoint };

  template <Lane kLane, bool kSubtracts = false>
  HWY_INLINE F32 add(F32 sum, F32 value) const {
#if HWY_ARCH_ARM_A64
    if constexpr (kSubtracts) {
      asm volatile("fmls %0.4s, %1.4s, %2.s[%3]" : "+w"(sum.raw) : "w"(value.raw), "w"(lanes_.raw), "n"(kLane));
    } else {
      asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum.raw) : "w"(value.raw), "w"(lanes_.raw), "n"(kLane));
    }
    return sum;
#else
    const F32 factor = hn::Set(kF32, kValues[kLane]);
    return kSubtracts ? hn::NegMulAdd(factor, value, sum) : hn::MulAdd(factor, value, sum);
#endif
  }

 private:
  static constexpr float kValues[]{-kFar * kFar, -kNear * kNear, kNear, kFar};
#if HWY_ARCH_ARM_A64
  F32 lanes_ = in_register(hn::LoadU(kF32, kValues));
#endif
};

// Along one axis. A point and its negative share the even and the odd half of their polynomial.
HWY_INLINE void spread(const Factors& /*factors*/, const F32 (&in)[4], F32 (&out)[4]) {
  out[0] = in[2] - in[0];
  out[1] = in[2] + in[1];
  out[2] = in[2] - in[1];
  out[3] = in[3] - in[1];
}

HWY_INLINE void spread(const Factors& factors, const F32 (&in)[6], F32 (&out)[6]) {
  using enum Factors::Lane;
  const F32 near_even = factors.add<kMinusFarSquare>(in[4], in[2]);
  const F32 far_even = factors.add<kMinusNearSquare>(in[4], in[2]);
  out[0] = factors.add<kMinusNearSquare>(near_even, factors.add<kMinusFarSquare>(in[2], in[0]));
  const F32 last_odd = factors.add<kMinusFarSquare>(in[5], in[3]);
  const F32 near_odd = factors.add<kMinusFarSquare>(in[3], in[1]);
  const F32 far_odd = factors.add<kMinusNearSquare>(in[3], in[1]);
  out[1] = factors.add<kNearPoint>(near_even, near_odd);
  out[2] = factors.add<kNearPoint, true>(near_even, near_odd);
  out[3] = factors.add<kFarPoint>(far_even, far_odd);
  out[4] = factors.add<kFarPoint, true>(far_even, far_odd);
  out[5] = factors.add<kMinusNearSquare>(last_odd, near_odd);
}

HWY_INLINE void gather(const F32 (&in)[4], F32 (&out)[2]) {
  out[0] = in[0] + in[1] + in[2];
  out[1] = in[1] - in[2] + in[3];
}

HWY_INLINE void gather(const F32 (&in)[6], F32 (&out)[4]) {
  const F32 near_even = in[1] + in[2];
  const F32 near_odd = in[1] - in[2];
  const F32 far_even = in[3] + in[4];
  const F32 far_odd = in[3] - in[4];
  out[0] = in[0] + near_even + far_even;
  out[1] = add_scaled(near_odd * hn::Set(kF32, kNear), kFar, far_odd);
  out[2] = add_scaled(near_even * hn::Set(kF32, kNear * kNear), kFar * kFar, far_even);
  out[3] = add_scaled(add_scaled(in[5], kNear * kNear * kNear, near_odd), kFar * kFar * kFar, far_odd);
}

// Keeps the compiler from working out every address of a tile beforehand, and then spilling them.
template <typename T>
HWY_INLINE void advance(T*& pointer, ptrdiff_t step) {
  pointer += step;
  asm("" : "+r"(pointer));
}

template <int kSpan>
HWY_INLINE void spread_tile(const float* from, ptrdiff_t row_step, ptrdiff_t column_step, float* to, ptrdiff_t stride) {
  const Factors factors;
  F32 across[kSpan][kSpan];
  FL_UNROLL for (auto& spread_row : across) {
    F32 row[kSpan];
    FL_UNROLL for (int x = 0; x < kSpan; ++x) row[x] = hn::LoadU(kF32, from + x * column_step);
    spread(factors, row, spread_row);
    advance(from, row_step);
  }
  FL_UNROLL for (int x = 0; x < kSpan; ++x) {
    F32 column[kSpan], done[kSpan];
    FL_UNROLL for (int y = 0; y < kSpan; ++y) column[y] = across[y][x];
    spread(factors, column, done);
    FL_UNROLL for (const F32 value : done) {
      hn::Store(value, kF32, to);
      advance(to, stride);
    }
  }
}

// Added to a sum of squares, in place of those that underflow.
constexpr float kLostSquares = 0x1p-120F;

template <int kSize>
HWY_INLINE void measure_tile(const float* from, ptrdiff_t row_step, ptrdiff_t column_step, const TilePlace& place,
                             float* to, ptrdiff_t stride) {
  constexpr int kSpan = kSize + 2;
  F32 squares[]{hn::Set(kF32, kLostSquares), hn::Zero(kF32), hn::Zero(kF32), hn::Zero(kF32)};
  F32 smallest[]{hn::Inf(kF32), hn::Inf(kF32)};
  F32 least[kSize], triples[kSpan][kSize];
  FL_UNROLL for (int y = 0; y < kSpan; ++y) {
    F32 sizes[kSpan];
    FL_UNROLL for (int x = 0; x < kSpan; ++x) {
      sizes[x] = hn::Abs(hn::LoadU(kF32, from + x * column_step));
      squares[(y * kSpan + x) % 4] = hn::MulAdd(sizes[x], sizes[x], squares[(y * kSpan + x) % 4]);
      smallest[x % 2] = hn::Min(smallest[x % 2], sizes[x]);
    }
    advance(from, row_step);
    // Two neighbouring windows share the sum of their middle pair, along both axes.
    FL_UNROLL for (int x = 0; x < kSize; ++x) triples[y][x] = sizes[x | 1] + sizes[(x | 1) + 1] + sizes[x + x % 2 * 2];
    if (y < 3 || y % 2 == 0) continue;
    const int top = y - 3;
    if (top > 0 && top >= place.output_rows) continue;
    FL_UNROLL for (int x = 0; x < kSize; ++x) {
      const F32 outer = y - 2 < place.output_rows ? hn::Min(triples[top][x], triples[y][x]) : triples[top][x];
      const F32 window = triples[top + 1][x] + triples[top + 2][x] + outer;
      least[x] = top == 0 ? window : hn::Min(least[x], window);
    }
  }
  FL_UNROLL for (int x = 1; x < kSize; ++x) {
    if (x < place.output_columns) least[0] = hn::Min(least[0], least[x]);
  }
  hn::Store(least[0], kF32, to + kWindowFloorPosition * stride);
  hn::Store(hn::Min(smallest[0], smallest[1]), kF32, to + kPixelFloorPosition * stride);
  hn::Store(squares[0] + squares[1] + (squares[2] + squares[3]), kF32, to + kEnergyPosition * stride);
}

// Positions are numbered down the columns.
template <int kSize>
void spread_tiles(const WinogradTiles tiles, const float* input) {
  constexpr int kSpan = kSize + 2;
  const ptrdiff_t pitch = tiles.channels;
  const ptrdiff_t row_step = tiles.row_step * pitch;
  const ptrdiff_t column_step = tiles.column_step * pitch;
  HWY_ALIGN float padded[kSpan][kSpan][kLanes];
  float* transformed = tiles.transformed;
  for (const TilePlace& place : tiles.places) {
    const auto [first_row, end_row] = place.rows;
    const auto [first_column, end_column] = place.columns;
    const bool inside = end_row - first_row == kSpan && end_column - first_column == kSpan;
    if (!inside) {
      FL_UNROLL for (int i = 0; i < kSpan * kSpan; ++i) hn::Store(hn::Zero(kF32), kF32, padded[i / kSpan][i % kSpan]);
    }
    for (int channel = 0; channel < tiles.channels; channel += kLanes) {
      const float* from = input + place.pixel * pitch + channel;
      for (int y = inside ? end_row : first_row; y < end_row; ++y) {
        for (int x = first_column; x < end_column; ++x) {
          hn::Store(hn::LoadU(kF32, from + y * row_step + x * column_step), kF32, padded[y][x]);
        }
      }
      const float* corner = inside ? from : padded[0][0];
      const ptrdiff_t down = inside ? row_step : kSpan * kLanes;
      const ptrdiff_t across = inside ? column_step : kLanes;
      float* to = transformed + channel;
      spread_tile<kSpan>(corner, down, across, to, tiles.position_stride);
      measure_tile<kSize>(corner, down, across, place, to + kSpan * kSpan * tiles.position_stride,
                          tiles.position_stride);
    }
    transformed += tiles.tile_stride;
  }
}

template <int kSize>
void gather_tiles(const WinogradTiles tiles, const float* bias, const Epilogue& epilogue, const Destination whole) {
  constexpr int kSpan = kSize + 2;
  const float* transformed = tiles.transformed;
  for (const TilePlace& place : tiles.places) {
    for (int channel = 0; channel < tiles.channels; channel += kLanes) {
      const float* from = transformed + channel;
      F32 down[kSpan][kSize];
      FL_UNROLL for (auto& gathered_column : down) {
        F32 column[kSpan];
        FL_UNROLL for (F32& value : column) {
          value = hn::Load(kF32, from);
          advance(from, tiles.position_stride);
        }
        gather(column, gathered_column);
      }
      FL_UNROLL for (int y = 0; y < kSize; ++y) {
        if (!place.rows.holds(y)) continue;
        F32 row[kSpan], done[kSize], sums[kSize][1];
        FL_UNROLL for (int x = 0; x < kSpan; ++x) row[x] = down[x][y];
        gather(row, done);
        FL_UNROLL for (int x = 0; x < kSize; ++x) sums[x][0] = done[x] + hn::LoadU(kF32, bias + channel);
        finish_tile(epilogue, sums, place.columns.end, channel, HWY_MIN(tiles.channels - channel, kLanes),
                    whole.from_pixel(place.pixel + y * tiles.row_step).at_every(tiles.column_step));
      }
    }
    transformed += tiles.tile_stride;
  }
}

}  // namespace

void transform_inputs(const WinogradTiles& tiles, const float* input) {
  (tiles.size == 4 ? spread_tiles<4> : spread_tiles<2>)(tiles, input);
}

void transform_outputs(const WinogradTiles& tiles, const float* bias, const Epilogue& epilogue, const Destination& to) {
  (tiles.size == 4 ? gather_tiles<4> : gather_tiles<2>)(tiles, bias, epilogue, to);
}

void find_risky_tiles(const WinogradTiles& products, const float* factors, bool* risky) {
  const float* checks = products.transformed + (products.size + 2) * (products.size + 2) * products.position_stride;
  for (size_t tile = 0; tile < products.places.size(); ++tile, checks += products.tile_stride) {
    auto fails = hn::FirstN(kF32, 0);
    for (int channel = 0; channel < products.channels; channel += kLanes) {
      const auto at = [&](int position)
                          HWY_ATTR { return hn::Load(kF32, checks + position * products.position_stride + channel); };
      const F32 floor = at(kWindowFloorPosition) + at(kPixelFloorPosition);
      // An infinite or NaN energy fails too.
      fails = hn::Or(fails, hn::AndNot(floor * floor > at(kEnergyPosition) * hn::LoadU(kF32, factors + channel),
                                       hn::FirstN(kF32, products.channels - channel)));
    }
    risky[tile] = !hn::AllFalse(kF32, fails);
  }
}

void transform_filters(const FilterTransform& transform, const float* taps, size_t length, float* positions) {
  for (size_t i = 0; i < length; i += kLanes) {
    F32 values[kWinogradTaps];
    F32 least = hn::Inf(kF32), total = hn::Zero(kF32), squares = hn::Zero(kF32);
    FL_UNROLL for (int tap = 0; tap < kWinogradTaps; ++tap) {
      values[tap] = hn::LoadU(kF32, taps + tap * length + i);
      least = hn::Min(least, hn::Abs(values[tap]));
      total += hn::Abs(values[tap]);
      squares = hn::MulAdd(values[tap], values[tap], squares);
    }
    float* to = positions + i;
    for (const auto& factors : transform.mixing) {
      // Three short chains, so that the additions need not wait for each other.
      F32 sums[3];
      FL_UNROLL for (int tap = 0; tap < kWinogradTaps; ++tap) {
        sums[tap % 3] = add_scaled(tap < 3 ? hn::Zero(kF32) : sums[tap % 3], factors[tap], values[tap]);
      }
      hn::StoreU(sums[0] + sums[1] + sums[2], kF32, to);
      to += length;
    }
    total *= hn::Set(kF32, transform.floor_cap);
    least = hn::Min(least, total * hn::Set(kF32, 1.0F / kWinogradTaps));
    hn::StoreU(least, kF32, to + kWindowFloorPosition * length);
    hn::StoreU(hn::ZeroIfNegative(add_scaled(total, -kWinogradTaps, least)), kF32, to + kPixelFloorPosition * length);
    hn::StoreU(squares + hn::Set(kF32, kLostSquares), kF32, to + kEnergyPosition * length);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void transform_inputs(const WinogradTiles& tiles, const float* input) { FL_DISPATCH(transform_inputs)(tiles, input); }

void transform_outputs(const WinogradTiles& tiles, const float* bias, const Epilogue& epilogue, const Destination& to) {
  FL_DISPATCH(transform_outputs)(tiles, bias, epilogue, to);
}

void find_risky_tiles(const WinogradTiles& products, const float* factors, bool* risky) {
  FL_DISPATCH(find_risky_tiles)(products, factors, risky);
}

void transform_filters(const FilterTransform& transform, const float* taps, size_t length, float* positions) {
  FL_DISPATCH(transform_filters)(transform, taps, length, positions);
}

}  // namespace fastlite::compute
#endif
