#include "compute/conversion/convert.h"
#include "compute/elementwise/elementwise.h"

#define HWY_TARGET_INCLUDE "compute/elementwise/integer.cc"
#include "compute/simd/foreach_target.h"

#include "compute/elementwise/map-inl.h"

FL_SIMD_BEGIN
namespace {

template <typename T, UnaryKind kKind>
void unary(Map::Inputs inputs, void* output, size_t count, const void* options) {
  using enum UnaryKind;
  const hn::ScalableTag<T> tag;
  const FloatRange range = kKind == kSign ? FloatRange{-1, 1} : read_options<FloatRange>(options);
  const auto min = hn::Set(tag, saturating_cast<T>(range.min));
  const auto max = hn::Set(tag, saturating_cast<T>(range.max));
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += hn::Lanes(tag)) {
    auto x = load_as<T>(tag, input, i);
    if constexpr (kKind == kAbs) x = hn::Abs(x);
    if constexpr (kKind == kNeg) x = hn::Neg(x);
    if constexpr (kKind == kClamp || kKind == kSign) x = hn::Clamp(x, min, max);
    if constexpr (kKind == kLogicalNot) x = hn::IfThenElseZero(x == hn::Zero(tag), hn::Set(tag, 1));
    store_as<T>(x, output, i, count);
  }
}

template <typename T>
Map::Function unary_of(UnaryKind kind) {
  using enum UnaryKind;
  if (kind == kAbs) return unary<T, kAbs>;
  if (kind == kNeg) return unary<T, kNeg>;
  if (kind == kSign) return unary<T, kSign>;
  return kind == kClamp ? unary<T, kClamp> : nullptr;
}

template <typename T, BinaryKind kKind>
void binary(Map::Inputs inputs, void* output, size_t count, const void* erased) {
  using enum BinaryKind;
  const hn::ScalableTag<T> tag;
  const auto options = read_options<IntegerOptions>(erased);
  const auto min = hn::Set(tag, saturating_cast<T>(options.range.min));
  const auto max = hn::Set(tag, saturating_cast<T>(options.range.max));
  const auto last_bit = hn::Set(tag, static_cast<T>(options.bits - 1));
  const void* left = inputs[0];
  const void* right = inputs[1];
  for (size_t i = 0; i < count; i += hn::Lanes(tag)) {
    auto a = load_as<T>(tag, left, i);
    const auto b = load_as<T>(tag, right, i);
    if constexpr (kKind == kAdd) a = hn::Clamp(a + b, min, max);
    if constexpr (kKind == kSub) a = hn::Clamp(a - b, min, max);
    if constexpr (kKind == kMul) a = hn::Clamp(a * b, min, max);
    if constexpr (kKind == kSquaredDifference) a = (a - b) * (a - b);
    if constexpr (kKind == kMaximum) a = hn::Max(a, b);
    if constexpr (kKind == kMinimum) a = hn::Min(a, b);
    if constexpr (kKind == kAnd) a = a & b;
    if constexpr (kKind == kOr) a = a | b;
    if constexpr (kKind == kXor) a = a ^ b;
    if constexpr (kKind == kShiftRight) a = a >> hn::Clamp(b, hn::Zero(tag), last_bit);
    if constexpr (kKind == kShiftLeft) a = hn::IfThenElseZero((b & last_bit) == b, a << (b & last_bit));
    store_as<T>(a, output, i, count);
  }
}

template <typename T, BinaryKind... kKinds>
Map::Function choose(BinaryKind kind) {
  Map::Function chosen = nullptr;
  ((kind == kKinds ? chosen = binary<T, kKinds> : chosen), ...);
  return chosen;
}

}  // namespace

void negate_halves(Map::Inputs inputs, void* output, size_t count, const void* /*options*/) {
  const void* input = inputs[0];
  for (size_t i = 0; i < count; i += hn::Lanes(kU16)) {
    store_as<uint16_t>(load_as<uint16_t>(kU16, input, i) ^ hn::Set(kU16, 0x8000), output, i, count);
  }
}

Map::Function integer_unary(UnaryKind kind, DType type) {
  if (kind == UnaryKind::kLogicalNot) return unary<uint8_t, UnaryKind::kLogicalNot>;
  if (type == DType::kInt8) return unary_of<int8_t>(kind);
  if (type == DType::kInt16) return unary_of<int16_t>(kind);
  return type == DType::kInt32 ? unary_of<int32_t>(kind) : unary_of<int64_t>(kind);
}

// Null for what has to be widened first.
Map::Function integer_binary(BinaryKind kind, DType type) {
  using enum BinaryKind;
  switch (type) {
    case DType::kInt8:
      return choose<int8_t, kAdd, kMul, kMaximum, kMinimum>(kind);
    case DType::kUInt8:
      return choose<uint8_t, kAdd, kMul, kMaximum, kMinimum, kAnd, kOr, kXor>(kind);
    case DType::kInt16:
      return choose<int16_t, kAdd, kMul, kMaximum, kMinimum>(kind);
    case DType::kInt32:
      return choose<int32_t, kAdd, kSub, kMul, kSquaredDifference, kMaximum, kMinimum, kShiftLeft, kShiftRight>(kind);
    case DType::kUInt32:
      return choose<uint32_t, kAdd, kMul, kMaximum, kMinimum, kShiftRight>(kind);
    case DType::kInt64:
      return choose<int64_t, kAdd, kSub, kMul, kMaximum, kMinimum>(kind);
    case DType::kUInt64:
      return choose<uint64_t, kAdd, kMul, kMaximum, kMinimum>(kind);
    default:
      return nullptr;
  }
}

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {
namespace {

Map bitwise(BinaryKind kind, size_t size) {
  const Map on_bytes(FL_DISPATCH(integer_binary)(kind, DType::kUInt8), IntegerOptions{{}, 8});
  return Map::from([=](Map::Inputs inputs, void* output, size_t count) { on_bytes(inputs, output, count * size); });
}

Map on_stored_type(BinaryKind kind, DType type, const IntegerOptions& options) {
  if (is_comparison(kind)) return comparison(kind, type);
  const Map::Function function = FL_DISPATCH(integer_binary)(kind, type);
  return function != nullptr ? Map(function, options) : scalar_binary(kind, type, options.range);
}

}  // namespace

Map negate_halves() { return FL_DISPATCH(negate_halves); }

Map integer_unary(UnaryKind kind, DType type, FloatRange range) {
  return {FL_DISPATCH(integer_unary)(kind, type), range};
}

Map integer_binary(BinaryKind kind, DType type, FloatRange range) {
  using enum BinaryKind;
  if (type == DType::kBool && (kind == kAdd || kind == kMaximum)) kind = kOr;
  if (type == DType::kBool && (kind == kMul || kind == kMinimum)) kind = kAnd;
  if (kind == kAnd || kind == kOr || kind == kXor) return bitwise(kind, element_size(type));

  const IntegerOptions options{range, element_bits(type)};
  if (Map map = on_stored_type(kind, type, options); map || options.bits >= 32) return map;
  const DType wider = is_comparison(kind) ? DType::kInt16 : DType::kInt32;
  return working_in(wider, on_stored_type(kind, wider, options), {type, type},
                    is_comparison(kind) ? DType::kBool : type);
}

}  // namespace fastlite::compute
#endif
