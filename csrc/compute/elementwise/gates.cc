#include "compute/elementwise/gates.h"

#include <cmath>

#define HWY_TARGET_INCLUDE "compute/elementwise/gates.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/math-inl.h"

FL_SIMD_BEGIN
namespace {

HWY_INLINE F32 load(const float* values) { return hn::LoadU(kF32, values); }

HWY_INLINE F32 activate(const GateActivation& activation, F32 x) {
  using Kind = GateActivation::Kind;
  if (activation.kind == Kind::kLogistic) return math::logistic(x);
  if (activation.kind == Kind::kTanh) return math::tanh(x);
  if (activation.kind == Kind::kClamp) return math::clamp(x, activation.clamp.min, activation.clamp.max);
  return hn::ConvertTo(kF32, hn::BitCast(kI32, hn::ShiftRight<31>(hn::BitCast(kU32, x))));
}

HWY_INLINE F32 gate_sum(const FloatGate& gate, const float* addend, const float* cell, const float* values, int i) {
  F32 sum = load(values + i);
  if (addend != nullptr) sum += load(addend + i);
  return gate.peephole != nullptr ? hn::MulAdd(load(gate.peephole + i), load(cell + i), sum) : sum;
}

void finish_normalized_gate(const FloatGate& gate, const float* addend, const float* cell, int count, float* values) {
  F32 total = hn::Zero(kF32);
  for (int i = 0; i < count; i += kLanes) {
    const F32 sum = gate_sum(gate, addend, cell, values, i);
    store_first(sum, kF32, values + i, count - i);
    total += hn::IfThenElseZero(hn::FirstN(kF32, count - i), sum);
  }
  const F32 mean = hn::Set(kF32, hn::ReduceSum(kF32, total) / count);
  F32 squares = hn::Zero(kF32);
  for (int i = 0; i < count; i += kLanes) {
    const F32 deviation = hn::IfThenElseZero(hn::FirstN(kF32, count - i), load(values + i) - mean);
    squares = hn::MulAdd(deviation, deviation, squares);
  }
  const F32 scale = hn::Set(kF32, 1 / std::sqrt(hn::ReduceSum(kF32, squares) / count + 1e-8F));
  for (int i = 0; i < count; i += kLanes) {
    const F32 value = hn::MulAdd((load(values + i) - mean) * scale, load(gate.gain + i), load(gate.offset + i));
    store_first(activate(gate.activation, value), kF32, values + i, count - i);
  }
}

}  // namespace

void finish_gate(const FloatGate& gate, const float* addend, const float* cell, int count, float* values) {
  if (gate.gain != nullptr) return finish_normalized_gate(gate, addend, cell, count, values);
  for (int i = 0; i < count; i += kLanes) {
    store_first(activate(gate.activation, gate_sum(gate, addend, cell, values, i)), kF32, values + i, count - i);
  }
}

void update_cell(const float* forget, const float* input, const float* candidate, float limit, int count, float* cell) {
  for (int i = 0; i < count; i += kLanes) {
    const F32 kept = load(forget + i);
    const F32 admitted = input != nullptr ? load(input + i) : hn::Set(kF32, 1) - kept;
    const F32 value = hn::MulAdd(admitted, load(candidate + i), kept * load(cell + i));
    store_first(math::clamp(value, -limit, limit), kF32, cell + i, count - i);
  }
}

void emit_hidden(const float* output, const float* cell, const GateActivation& activation, int count, float* hidden) {
  for (int i = 0; i < count; i += kLanes) {
    store_first(load(output + i) * activate(activation, load(cell + i)), kF32, hidden + i, count - i);
  }
}

void add_products(const float* a, const float* b, int64_t count, float* sums) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const F32 sum = b != nullptr ? hn::MulAdd(load(a + i), load(b + i), load(sums + i)) : load(a + i) + load(sums + i);
    store_first(sum, kF32, sums + i, count - i);
  }
}

// The rows are short, so narrow vectors waste fewer lanes and sum them sooner.
template <typename T, typename Sum>
void row_dots(const T* a, const T* b, int rows, int length, Sum* sums) {
  const hn::CappedTag<Sum, 8> tag;
  const hn::Rebind<T, decltype(tag)> stored;
  constexpr int kWidth = hn::MaxLanes(tag);
  const auto product = [&](int i) HWY_ATTR {
    if constexpr (std::is_same_v<T, Sum>) {
      return hn::LoadU(tag, a + i) * hn::LoadU(tag, b + i);
    } else {
      return hn::PromoteTo(tag, hn::LoadU(stored, a + i)) * hn::PromoteTo(tag, hn::LoadU(stored, b + i));
    }
  };
  const int last = (length - 1) / kWidth * kWidth;
  const auto in_row = hn::FirstN(tag, length - last);
  for (int row = 0; row < rows; ++row, a += length, b += length) {
    auto total = hn::IfThenElseZero(in_row, product(last));
    for (int i = 0; i < last; i += kWidth) total += product(i);
    sums[row] = hn::ReduceSum(tag, total);
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

void finish_gate(const FloatGate& gate, const float* addend, const float* cell, int count, float* values) {
  FL_DISPATCH(finish_gate)(gate, addend, cell, count, values);
}
void update_cell(const float* forget, const float* input, const float* candidate, float limit, int count, float* cell) {
  FL_DISPATCH(update_cell)(forget, input, candidate, limit, count, cell);
}
void emit_hidden(const float* output, const float* cell, const GateActivation& activation, int count, float* hidden) {
  FL_DISPATCH(emit_hidden)(output, cell, activation, count, hidden);
}
void add_products(const float* a, const float* b, int64_t count, float* sums) {
  FL_DISPATCH(add_products)(a, b, count, sums);
}
void row_dots(const float* a, const float* b, int rows, int length, float* sums) {
  FL_DISPATCH(row_dots<float, float>)(a, b, rows, length, sums);
}
void row_dots(const int16_t* a, const int16_t* b, int rows, int length, int32_t* sums) {
  FL_DISPATCH(row_dots<int16_t, int32_t>)(a, b, rows, length, sums);
}
void row_dots(const int8_t* a, const int8_t* b, int rows, int length, int32_t* sums) {
  FL_DISPATCH(row_dots<int8_t, int32_t>)(a, b, rows, length, sums);
}

}  // namespace fastlite::compute
#endif
