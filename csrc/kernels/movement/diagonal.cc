#include <algorithm>

#include "compute/movement/strided_copy.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

// From a batch of vectors onto the diagonals of a batch of matrices.
compute::StridedCopy plan_diagonals(const Tensor& matrices) {
  const Shape& shape = matrices.shape;
  const int64_t rows = shape.from_end(1);
  const int64_t columns = shape.from_end(0);
  const int64_t length = std::min(rows, columns);
  return {{{shape.elements(0, shape.rank() - 2), length, rows * columns}, {length, 1, columns + 1}},
          element_size(matrices.type)};
}

class MatrixDiag final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_same_type(node.input(), node.output());
    expect_rank(node.input(), 1, kMaxRank - 1, "the input");
    Shape shape = node.input().shape;
    shape.push_back(shape.from_end(0));
    node.output().shape = shape;
    copy_ = plan_diagonals(node.output());
  }

  void eval(Node& node) override {
    Tensor& output = node.output();
    compute::fill({}, output.data, bytes_of(output));
    copy_.run(node.input().data, output.data);
  }

 private:
  compute::StridedCopy copy_;
};

class MatrixSetDiag final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    expect_same_type(node.input(0), node.output());
    expect_same_type(node.input(1), node.output());
    expect_rank(node.input(), 2, kMaxRank, "the input");
    const Shape& shape = node.input().shape;
    Shape diagonals = shape;
    diagonals.erase(shape.rank() - (shape.from_end(0) > shape.from_end(1) ? 1 : 2));
    FL_CHECK(node.input(1).elements() == diagonals.elements(), "the diagonals have shape ", node.input(1).shape,
             "; expected ", diagonals);
    node.output().shape = shape;
    copy_ = plan_diagonals(node.output());
  }

  void eval(Node& node) override {
    Tensor& output = node.output();
    compute::copy_bytes(node.input().data, output.data, bytes_of(output), node.pool());
    copy_.run(node.input(1).data, output.data);
  }

 private:
  compute::StridedCopy copy_;
};

const bool kRegistered = register_kernel<MatrixDiag>("MATRIX_DIAG", {.types = kWholeByteTypes}) &&
                         register_kernel<MatrixSetDiag>("MATRIX_SET_DIAG", {.types = kWholeByteTypes});

}  // namespace
}  // namespace fastlite::kernels
