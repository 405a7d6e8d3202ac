#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "compute/simd/kernel_table.h"
#include "steps/epilogue.h"
#include "steps/fusion.h"
#include "steps/gemm/staging.h"

// The forms in which a fully connected layer can hold its weights.
namespace fastlite::steps::gemm {

// As Staging presents them.
struct StagedRows {
  const std::byte* first = nullptr;
  int count = 0;
  const compute::DynamicQuantization* quantizations = nullptr;  // of each row of a hybrid product
};

// Its weights are [channels, depth].
struct Layer {
  ir::Op op;
  Fusion fusion;
};

struct MatrixSetup {
  const Setup& setup;
  const Staging& staging;
  int most_rows = 0;     // that are multiplied at once
  bool streams = false;  // the weights will have left the caches between two runs
};

// A layer's weights, bias and epilogue. Its channels are cut into panels.
class Matrix {
 public:
  virtual ~Matrix() = default;

  virtual int panels() const = 0;
  virtual Span channels(Span panels) const = 0;
  virtual bool reads(size_t input) const = 0;
  virtual size_t scratch_bytes() const = 0;
  // `arguments` are the layer's own, and the scratch is the calling thread's.
  virtual void multiply(const StagedRows& rows, Span panels, const ir::Arguments& arguments,
                        const compute::Destination& to) const = 0;

  const Epilogue& epilogue() const { return epilogue_; }

 protected:
  Matrix(const ir::Op& op, const Layer& layer, const Setup& setup) : epilogue_(op, setup, layer.fusion) {}

 private:
  Epilogue epilogue_;
};

struct MatrixForm {
  compute::KernelId id;
  // 0 where it beats the plain product, 1 for that, and more or kUnsuited otherwise.
  double (*cost)(const ir::Op& op, const Setup& setup) = nullptr;
  std::unique_ptr<Matrix> (*make)(const Layer& layer, const MatrixSetup& setup) = nullptr;
  bool is_plain = false;  // it runs what a convolution would, and needs constant weights and bias
};

// Null if no form suits the operator.
const MatrixForm* select_matrix(const ir::Op& op, const Setup& setup);

// The forms beside the plain one.
MatrixForm block_matrix_form();
MatrixForm widened_matrix_form();
MatrixForm unpacked_matrix_form();

}  // namespace fastlite::steps::gemm
