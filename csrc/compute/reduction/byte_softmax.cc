#include "compute/reduction/byte_softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fixed_functions.h"

#define HWY_TARGET_INCLUDE "compute/reduction/byte_softmax.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"
#include "compute/simd/fixed_point-inl.h"

FL_SIMD_BEGIN
namespace {

// A few rows, side by side, so that the compiler takes their logarithms or reciprocals in vectors.
struct Group {
  static constexpr size_t kRows = 16;
  size_t rows;
  size_t depth;
  std::array<int32_t, kRows> peaks;
  std::array<int32_t, kRows> sums;  // Q12, shifted right until they fit
  std::array<int32_t, kRows> excess_bits;
};

// Rows up to this long keep the powers that summing looks up, since a gather costs more than a store.
constexpr size_t kMostKeptDepth = 64;

template <typename In>
HWY_INLINE void sum_and_keep(const ByteSoftmax& softmax, const In* x, Group& group, int32_t* kept) {
  const size_t depth = group.depth;
  for (size_t row = 0; row < group.rows; ++row, x += depth, kept += depth) {
    const int32_t* powers = softmax.powers.data();
    const int32_t* terms = softmax.terms.data();
    const ptrdiff_t peak = group.peaks[row];
    int32_t sum = 0;
    _Pragma("GCC unroll 4") for (size_t i = 0; i < depth; ++i) {
      const ptrdiff_t steps = peak - x[i];
      sum += terms[steps];
      kept[i] = powers[steps];
    }
    group.sums[row] = sum;
  }
}

template <typename In>
HWY_INLINE void sum_terms(const ByteSoftmax& softmax, const In* x, Group& group) {
  for (size_t row = 0; row < group.rows; ++row, x += group.depth) {
    const int32_t* terms = softmax.terms.data();
    const ptrdiff_t peak = group.peaks[row];
    int64_t sum = 0;
    size_t i = 0;
    for (; i + 4 <= group.depth; i += 4) {
      sum += terms[peak - x[i]] + terms[peak - x[i + 1]] + terms[peak - x[i + 2]] + terms[peak - x[i + 3]];
    }
    for (; i < group.depth; ++i) sum += terms[peak - x[i]];
    int excess_bits = 0;
    for (; sum > std::numeric_limits<int32_t>::max(); sum >>= 1) ++excess_bits;
    group.excess_bits[row] = excess_bits;
    group.sums[row] = static_cast<int32_t>(sum);
  }
}

template <typename In, typename Out>
HWY_FLATTEN void write_shares(const ByteSoftmax& softmax, const In* x, Out* y, Group& group) {
  int32_t kept[Group::kRows * kMostKeptDepth + kLanes];
  const size_t depth = group.depth;
  const bool keeps = depth <= kMostKeptDepth;
  keeps ? sum_and_keep(softmax, x, group, kept) : sum_terms(softmax, x, group);
  std::array<int32_t, Group::kRows> mantissas;
  std::array<int32_t, Group::kRows> shifts;
  for (size_t row = 0; row < Group::kRows; ++row) {
    const Multiplier inverse = reciprocal(group.sums[row]);
    const int shift = 12 + group.excess_bits[row] - inverse.shift - 8 * static_cast<int>(sizeof(Out));
    mantissas[row] = shift > 31 ? 0 : inverse.mantissa;
    shifts[row] = -std::min(shift, 31);
  }
  for (size_t row = 0; row < group.rows; ++row, x += depth, y += depth) {
    const VectorMultiplier to_share(Multiplier{mantissas[row], shifts[row]});
    const I32 peak = hn::Set(kI32, group.peaks[row]);
    for (size_t i = 0; i < depth; i += kLanes) {
      // The lanes past the row may lie above its peak.
      const I32 steps = hn::Max(peak - load_as<In>(kI32, x, i), hn::Zero(kI32));
      const I32 share = to_share(keeps ? hn::LoadU(kI32, kept + row * depth + i)
                                       : hn::GatherIndex(kI32, softmax.powers.data(), steps));
      store_as<Out>(share + hn::Set(kI32, std::numeric_limits<Out>::min()), y, i, depth);
    }
  }
}

// Of Q12 sums of at least 1, in Q5. It is one long chain of products, each of which a compiler would widen and narrow.
HWY_INLINE I32 log_of_sums(I32 x) {
  using fixed_math::kLargest, fixed_math::kRootHalf;
  constexpr double kFourthRoot2 = 1.189207115002721;
  constexpr int kWorkingBits = 6;
  const auto all = [](int32_t value) HWY_ATTR { return hn::Set(kI32, value); };
  const auto fixed = [&](double value, int integer_bits = 0)
                         HWY_ATTR { return all(fixed_math::fixed(value, integer_bits)); };
  const auto times = [](I32 a, I32 b) HWY_ATTR { return fraction_product(a, b); };
  const auto shift_left = [&](I32 value, I32 bits) HWY_ATTR {
    return hn::IfThenElse(value > all(kLargest) >> bits, all(kLargest), value << bits);
  };

  // x = r * 2^power with r near 2^(-1/4). Of the two candidates, half an octave apart, the smaller r has not saturated.
  const I32 zeros = hn::LeadingZeroCount(x);
  const I32 other_zeros = hn::LeadingZeroCount(times(x, all(kRootHalf))) - all(1);
  const I32 r = hn::Min(shift_left(times(x << (zeros - all(1)), all(kRootHalf)), all(1)), shift_left(x, other_zeros));
  const I32 quarter = fixed(0.25, kWorkingBits);
  const I32 power = hn::Max(hn::ShiftLeft<31 - kWorkingBits>(all(12) - zeros) + quarter,
                            hn::ShiftLeft<31 - kWorkingBits>(all(12) - other_zeros) - quarter);

  // A rational function of the distance from that centre.
  const I32 centre = fixed(1 / kFourthRoot2);
  const I32 q = hn::ShiftLeft<1>(r - centre);
  const I32 square = times(q, q);
  const I32 numerator = times(q, r) + times(times(q, square), fixed(11.0 / 240 * kFourthRoot2));
  const I32 inner = fixed(2 / kFourthRoot2 - kFourthRoot2) + q + times(square, fixed(kFourthRoot2 / 20));
  const I32 midpoint = centre + hn::ShiftRight<1>(r - centre + all(1));
  const I32 excess = times(midpoint, inner) + times(q, fixed(kFourthRoot2 / 4));

  // `inverse_of_one_plus` in each lane.
  const I32 half_divisor = hn::ShiftRight<1>(excess) + fixed(0.5);
  I32 inverse = fixed(48.0 / 17, 2) + times(half_divisor, hn::Neg(fixed(32.0 / 17, 2)));
  for (int i = 0; i < 3; ++i) inverse += hn::ShiftLeft<2>(times(inverse, fixed(1, 2) - times(half_divisor, inverse)));

  const I32 narrowed =
      hn::ShiftRight<kWorkingBits>(numerator + all(1 << (kWorkingBits - 1)) + hn::BroadcastSignBit(numerator));
  return hn::ShiftLeft<1>(times(power, fixed(0.6931471805599453)) + times(narrowed, shift_left(inverse, all(1))));
}

template <typename T>
HWY_FLATTEN void write_logs(const ByteSoftmax& softmax, const T* x, T* y, const Group& group) {
  constexpr int32_t kLogOfTwo = 46516320;  // in Q5
  std::array<int32_t, Group::kRows> logs;
  std::array<int32_t, Group::kRows> reaches;
  const VectorMultiplier to_steps(softmax.to_steps);
  for (size_t row = 0; row < group.rows; row += kLanes) {
    const I32 log = log_of_sums(hn::LoadU(kI32, &group.sums[row])) +
                    hn::LoadU(kI32, &group.excess_bits[row]) * hn::Set(kI32, kLogOfTwo);
    hn::StoreU(log, kI32, &logs[row]);
    const I32 lowest_exponent = log + hn::Set(kI32, std::numeric_limits<int32_t>::min());
    hn::StoreU(hn::Min(hn::Neg(to_steps(lowest_exponent)), hn::Set(kI32, softmax.reach)), kI32, &reaches[row]);
  }
  const VectorMultiplier to_exponent(softmax.to_exponent);
  const size_t depth = group.depth;
  for (size_t row = 0; row < group.rows; ++row, x += depth, y += depth) {
    const I32 peak = hn::Set(kI32, group.peaks[row]);
    const I32 log_and_half = hn::Set(kI32, logs[row] + (1 << 21));
    const I32 floor = hn::Set(kI32, -reaches[row]);
    for (size_t i = 0; i < depth; i += kLanes) {
      const I32 below = load_as<T>(kI32, x, i) - peak;
      const I32 distance = hn::BitCast(kI32, hn::ShiftRight<22>(hn::BitCast(kU32, log_and_half - to_exponent(below))));
      const I32 stored = hn::Set(kI32, std::numeric_limits<T>::max()) - distance;
      store_as<T>(hn::IfThenElse(below > floor, stored, hn::Set(kI32, std::numeric_limits<T>::min())), y, i, depth);
    }
  }
}

}  // namespace

template <typename In>
void byte_softmax(const ByteSoftmax& softmax, const void* input, void* output, size_t rows, size_t depth) {
  Group group{};
  group.depth = depth;
  group.sums.fill(1 << 19);
  for (size_t first = 0; first < rows; first += Group::kRows) {
    const In* x = static_cast<const In*>(input) + first * depth;
    group.rows = std::min(Group::kRows, rows - first);
    softmax.find_peaks(x, group.peaks.data(), {group.rows, depth});
    if (softmax.log) {
      sum_terms(softmax, x, group);
      write_logs(softmax, x, static_cast<In*>(output) + first * depth, group);
    } else if (softmax.output == DType::kInt16) {
      write_shares(softmax, x, static_cast<int16_t*>(output) + first * depth, group);
    } else {
      write_shares(softmax, x, static_cast<In*>(output) + first * depth, group);
    }
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

ByteSoftmax::ByteSoftmax(DType input_type, DType output_type, double step, bool takes_log)
    : input(input_type),
      output(output_type),
      log(takes_log),
      find_peaks(reducer(ReduceKind::kMax, input_type, DType::kInt32)),
      to_exponent(to_multiplier(std::min(step * 0x1p26, 0x1p31 - 1))),
      to_steps(to_multiplier(std::ldexp(1, 31 - to_exponent.shift) / to_exponent.mantissa)) {
  const double radius = std::ldexp(31, 26 - to_exponent.shift);
  for (; reach < 256 && reach <= radius; ++reach) {
    powers[reach] = exp_of_negative(apply_multiplier(-reach, to_exponent));
    terms[reach] = rounding_shift_right(powers[reach], 12);
  }
}

void ByteSoftmax::run(const void* from, void* to, size_t rows, size_t depth) const {
  (input == DType::kInt8 ? FL_DISPATCH(byte_softmax<int8_t>) : FL_DISPATCH(byte_softmax<uint8_t>))(*this, from, to,
                                                                                                   rows, depth);
}

}  // namespace fastlite::compute
#endif
