#pragma once

#include "compute/gemm/gemm.h"

namespace fastlite::compute {

// Computes a panel of bytes with no split, and returns true, if it has so few steps that most of its time would go to
// the epilogue. The CPU must have AVX-512 VNNI.
bool multiply_shallow_bytes(const Gemm& gemm);

}  // namespace fastlite::compute
