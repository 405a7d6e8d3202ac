#pragma once

#include <cstddef>

#include "base/dtype.h"
#include "base/operations.h"

namespace fastlite::compute {

// An array of [outer, length, inner] that is reduced to [outer, inner]. Only the first `columns` of the inner axis
// are computed.
struct Reduction {
  size_t outer = 1;
  size_t length = 1;
  size_t inner = 1;
  size_t columns = 1;
};

using Reducer = void (*)(const void* input, void* output, const Reduction& shape);

// For kSum, kProduct, kMax and kMin. `total` is float32, int32 or int64: the input's own type, or int32 for integers of
// 8 or 16 bits. A sum may take any of them to int64. Integers wrap, and the extremes pass over NaN.
Reducer reducer(ReduceKind kind, DType input, DType total);
// For kArgMax and kArgMin of float32, int32 and the narrower integers: the first such index, as int32.
Reducer index_reducer(ReduceKind kind, DType input);

// Over each row of `depth` floats. The output may be the input.
void softmax(const float* input, float* output, size_t rows, size_t depth, float beta);
void log_softmax(const float* input, float* output, size_t rows, size_t depth);
// Divides each row by its length, or by `epsilon` if that is more.
void l2_normalize(const float* input, float* output, size_t rows, size_t depth, float epsilon);

}  // namespace fastlite::compute
