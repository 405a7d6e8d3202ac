#pragma once

#include <cstdint>

// The operations on elements, which lowered operators name and the compute layer runs.
namespace fastlite {

enum class UnaryKind : uint8_t {
  kAbs,
  kCast,
  kCeil,
  kClamp,
  kConvert,  // keeps the real value: QUANTIZE and DEQUANTIZE
  kCos,
  kElu,
  kExp,
  kFloor,
  kGelu,
  kGeluTanh,
  kHardSwish,
  kLeakyRelu,
  kLog,
  kLogicalNot,
  kLogistic,
  kNeg,
  kRound,
  kRsqrt,
  kSign,
  kSin,
  kSqrt,
  kSquare,
  kTanh,
};

enum class BinaryKind : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  kPow,
  kPRelu,
  kFloorDiv,
  kFloorMod,
  kAtan2,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
};

enum class ReduceKind : uint8_t { kMean, kSum, kProduct, kMax, kMin, kAny, kAll, kArgMax, kArgMin };

}  // namespace fastlite
