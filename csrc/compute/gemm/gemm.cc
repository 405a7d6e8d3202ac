#include "compute/gemm/gemm.h"

#include <algorithm>
#include <iterator>

#include "base/shape.h"
#include "compute/gemm/kernel_lists.h"

namespace fastlite::compute {
namespace {

const KernelTable<GemmKernel> kKernels([] {
  std::vector<GemmKernel> all;
  for (const auto list : {float_gemm_kernels, byte_gemm_kernels, pair_gemm_kernels, matrix_gemm_kernels})
    std::ranges::copy(list(), std::back_inserter(all));
  return all;
});

double estimate_cost(const GemmKernel& kernel, const GemmProblem& problem) {
  const int slice_length = kernel.kr * 4 / operand_size(kernel.operands);
  // Floats may not be read past their run: zero times infinity is not zero.
  const bool overruns = kernel.operands != Operands::kBytes && problem.run_length < slice_length;
  if (kernel.operands != problem.operands || (kernel.kr > 1 && (overruns || problem.needs_kr_of_one)) ||
      (kernel.suits != nullptr && !kernel.suits(problem))) {
    return kUnsuited;
  }
  const auto kc = static_cast<double>(problem.runs * divide_up(problem.run_length, slice_length));
  const int vectors = round_up(problem.channels, kernel.channel_step) * kernel.kr / (cpu().vector_bytes / 4);
  const GemmKernel::Cost& cost = kernel.cost;
  // A lone vector waits for its loads.
  const double products = kc * (vectors == 1 ? 1.15 : vectors);
  return products * cost.product + vectors * cost.vector + divide_up(problem.channels, kernel.nr) * cost.panel +
         kc * cost.packing;
}

}  // namespace

const GemmKernel& select_gemm(const GemmProblem& problem) {
  return *kKernels.select([&](const GemmKernel& kernel) { return estimate_cost(kernel, problem); });
}

}  // namespace fastlite::compute
