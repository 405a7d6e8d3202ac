// Included once for each target.
#if defined(FASTLITE_GELU_PIECES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_GELU_PIECES_INL_H
#undef FASTLITE_GELU_PIECES_INL_H
#else
#define FASTLITE_GELU_PIECES_INL_H
#endif

#include <cmath>
#include <numbers>
#include <utility>

#include "compute/simd/math-inl.h"

FL_SIMD_BEGIN

#if HWY_TARGET == HWY_AVX3

// GELU from 32 polynomial pieces of the normal distribution's tail, whose coefficients two registers hold. It takes
// half the multiplications of math::gelu, and is within 1e-7 of the true value.
class GeluPieces {
 public:
  static HWY_INLINE GeluPieces get() {
    static const Table table;
    GeluPieces pieces;
    FL_UNROLL for (int i = 0; i < 2 * kTerms; ++i) pieces.terms_[i] =
        hn::LoadU(kF32, table.terms[i / 2] + i % 2 * kLanes);
    return pieces;
  }

  HWY_INLINE F32 operator()(F32 x) const {
    const F32 distance = math::at_most(hn::Abs(x), math::splat(kWidth * (kPieces - 1)));
    // Adding this rounds to a piece's centre, and leaves its index in the lowest bits.
    const F32 rounder = math::splat(0x1p23F * kWidth);
    const F32 rounded = distance + rounder;
    const F32 offset = distance - (rounded - rounder);
    const auto piece = hn::IndicesFromVec(kF32, hn::BitCast(kI32, rounded) & hn::Set(kI32, kPieces - 1));
    const auto coefficient = [&](int power) HWY_ATTR {
      return hn::TwoTablesLookupLanes(kF32, terms_[2 * power], terms_[2 * power + 1], piece);
    };
    F32 tail = coefficient(kTerms - 1);
    for (int power = kTerms - 2; power >= 0; --power) tail = hn::MulAdd(tail, offset, coefficient(power));
    return hn::NegMulAdd(distance, tail, math::at_least(x, hn::Zero(kF32)));
  }

 private:
  static constexpr int kPieces = 2 * kLanes;
  static constexpr int kTerms = 5;
  static constexpr float kWidth = 0.25F;

  // The tail's derivatives are the density times Hermite polynomials. The last piece stays zero.
  struct Table {
    Table() {
      for (int piece = 0; piece < kPieces - 1; ++piece) {
        const double centre = double{kWidth} * piece;
        double taylor[kTerms + 1]{std::erfc(centre / std::numbers::sqrt2) / 2};
        double factor = std::exp(-centre * centre / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
        double hermite = 1;
        double previous = 0;
        for (int power = 1; power <= kTerms; ++power) {
          factor /= -power;
          taylor[power] = factor * hermite;
          previous = std::exchange(hermite, centre * hermite - (power - 1) * previous);
        }
        // Over half a piece h, t^5 is nearest to (20 h^2 t^3 - 5 h^4 t) / 16.
        constexpr double kSquare = kWidth * kWidth / 4;
        taylor[3] += taylor[5] * 20 * kSquare / 16;
        taylor[1] -= taylor[5] * 5 * kSquare * kSquare / 16;
        for (int power = 0; power < kTerms; ++power) terms[power][piece] = static_cast<float>(taylor[power]);
      }
    }

    float terms[kTerms][kPieces]{};
  };

  F32 terms_[2 * kTerms];
};

#else

struct GeluPieces {
  static GeluPieces get() { return {}; }
  HWY_INLINE F32 operator()(F32 x) const { return math::gelu(x); }
};

#endif

FL_SIMD_END

#endif
