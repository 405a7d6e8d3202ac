#pragma once

#include <vector>

#include "compute/gemm/gemm.h"

// The parts of the table of kernels, for the vector width in use. Each is declared beside its inner loops.
namespace fastlite::compute {

std::vector<GemmKernel> float_gemm_kernels();
std::vector<GemmKernel> byte_gemm_kernels();
std::vector<GemmKernel> pair_gemm_kernels();
std::vector<GemmKernel> matrix_gemm_kernels();

}  // namespace fastlite::compute
