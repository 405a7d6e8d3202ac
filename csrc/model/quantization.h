#pragma once

#include <span>

#include "model/model.h"
#include "model/record.h"

namespace fastlite::model {

// The parameters of `tensor`, checked against its shape. Blockwise ones are the values of other `tensors`.
Quantization read_quantization(const Record& stored, const Tensor& tensor, std::span<const Tensor> tensors);

}  // namespace fastlite::model
