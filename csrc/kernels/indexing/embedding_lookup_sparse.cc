#include <algorithm>
#include <cmath>

#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::kernels {
namespace {

// The ids are the entries of a sparse tensor. Along its last axis, their weighted rows of the table are combined.
class EmbeddingLookupSparse final : public Kernel {
 public:
  explicit EmbeddingLookupSparse(const Node& node) : combiner_(node.options().enumerator("combiner")) {}

  void infer(Node& node) override {
    node.expect_counts(5, 1);
    const Tensor& points = node.input(kPoints);
    expect_indices(points, "the index tensor");
    FL_CHECK(points.shape.rank() == 2 && points.shape[1] > 0, "the index tensor has shape ", points.shape,
             "; expected a matrix");
    expect_indices(node.input(kIds), points.shape[0], "the list of ids");
    expect_indices(node.input(kDenseShape), points.shape[1], "the dense shape");
    expect_shape(node.input(kWeights), {points.shape[0]}, "the list of weights");
    expect_rank(node.input(kTable), 2, kMaxRank, "the table");
    expect_type(node.input(kTable), {DType::kFloat32}, "the table");
    expect_same_type(node.input(kWeights), node.input(kTable));
    expect_same_type(node.output(), node.input(kTable));
    if (!node.require_values({kDenseShape})) return;
    Shape shape;
    for (int axis = 0; axis < points.shape[1] - 1; ++axis) shape.push_back(indices_of(node.input(kDenseShape))[axis]);
    const Shape& table = node.input(kTable).shape;
    for (int axis = 1; axis < table.rank(); ++axis) shape.push_back(table[axis]);
    node.output().shape = shape;
  }

  void prepare(Node& node) override { node.request_scratch(byte_size(DType::kInt64, node.input(kIds).shape)); }

  void eval(Node& node) override {
    const Tensor& table = node.input(kTable);
    const int64_t length = table.shape.elements(1, table.shape.rank());
    const int64_t count = node.input(kIds).elements();
    const float* weights = node.input(kWeights).as<float>();
    auto* ids = reinterpret_cast<int64_t*>(node.scratch());
    indices_of(node.input(kIds)).widen_below(table.shape[0], ids);
    std::ranges::fill(node.output().values<float>(), 0.0F);

    for (int64_t i = 0; i < count;) {
      const int64_t bag = bag_of(node, i);
      float* const sum = node.output().as<float>() + bag * length;
      float total = 0;
      float squares = 0;
      for (; i < count && bag_of(node, i) == bag; ++i) {
        add_scaled(table.as<float>() + ids[i] * length, weights[i], length, sum);
        total += weights[i];
        squares += weights[i] * weights[i];
      }
      if (combiner_ == "SUM") continue;
      const float divisor = combiner_ == "MEAN" ? total : std::sqrt(squares);
      for (int64_t j = 0; j < length; ++j) sum[j] /= divisor;
    }
  }

 private:
  enum Input : uint8_t { kIds, kPoints, kDenseShape, kWeights, kTable };

  static void add_scaled(const float* __restrict row, float weight, int64_t length, float* __restrict sum) {
    // Groups of a fixed size become vectors.
    constexpr int kGroup = 8;
    int64_t i = 0;
    for (; i + kGroup <= length; i += kGroup) {
      for (int lane = 0; lane < kGroup; ++lane) sum[i + lane] += row[i + lane] * weight;
    }
    for (; i < length; ++i) sum[i] += row[i] * weight;
  }

  // The output row of an entry.
  static int64_t bag_of(const Node& node, int64_t entry) {
    const Tensor& points = node.input(kPoints);
    const int axes = points.shape[1];
    const steps::Indices point(points.type, points.data + entry * axes * element_size(points.type), axes);
    int64_t bag = 0;
    point.flatten_points(1, node.output().shape, axes - 1, &bag);
    return bag;
  }

  std::string_view combiner_;
};

const bool kRegistered = register_kernel<EmbeddingLookupSparse>("EMBEDDING_LOOKUP_SPARSE", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
