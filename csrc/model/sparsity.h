#pragma once

#include "model/model.h"
#include "model/record.h"

namespace fastlite::model {

// Checks the encoding against the tensor, whose constant holds the stored values, and replaces that constant with one
// that is made dense when it is first read.
void read_sparsity(const Record& stored, Tensor& tensor);

}  // namespace fastlite::model
