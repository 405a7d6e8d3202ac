#include "model/sparsity.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace fastlite::model {
namespace {

// One step of the traversal, in elements of the dense tensor.
struct Level {
  int64_t extent;
  int64_t stride;
};

std::vector<int32_t> int32s(const Record& record, std::string_view field) {
  if (!record.present()) return {};
  const auto values = record.integers(field);
  return {values.begin(), values.end()};
}

// The traversal covers the tensor's axes, counted in blocks, and then the axes of a block.
std::vector<Level> plan_levels(const Sparsity& sparsity, const Shape& shape) {
  const auto& order = sparsity.traversal_order;
  const size_t rank = shape.rank();
  FL_CHECK(sparsity.block_map.size() <= rank && order.size() == rank + sparsity.block_map.size() &&
               order.size() == sparsity.dimensions.size(),
           "its sparsity has ", sparsity.dimensions.size(), " dimensions, ", order.size(),
           " in its traversal order and ", sparsity.block_map.size(), " in its blocks, for shape ", shape);
  std::vector<int32_t> all(order.size());
  std::iota(all.begin(), all.end(), 0);
  FL_CHECK(std::ranges::is_permutation(order, all), "its sparsity's traversal order is not a permutation");

  std::vector<Level> axes;
  axes.reserve(order.size());
  for (int axis = 0; axis < shape.rank(); ++axis) axes.push_back({shape[axis], shape.elements(axis + 1, shape.rank())});
  for (const int32_t axis : sparsity.block_map) {
    FL_CHECK(axis >= 0 && axis < shape.rank(), "its sparsity has blocks along axis ", axis, " of shape ", shape);
    const int size = sparsity.dimensions[std::ranges::find(order, std::ssize(axes)) - order.begin()].dense_size;
    FL_CHECK(size > 0 && axes[axis].extent > 0 && axes[axis].extent % size == 0, "sparse blocks of ", size,
             " do not divide axis ", axis, " of ", shape);
    const Level whole = axes[axis];
    axes[axis] = {whole.extent / size, whole.stride * size};
    axes.push_back({size, whole.stride});
  }
  std::vector<Level> levels(order.size());
  std::ranges::transform(order, levels.begin(), [&](int32_t axis) { return axes[axis]; });
  return levels;
}

// Checks every segment and index, and returns how many values they stand for.
int64_t count_values(const Sparsity& sparsity, std::span<const Level> levels) {
  int64_t count = 1;
  for (size_t depth = 0; depth < levels.size(); ++depth) {
    const auto& [dense, dense_size, segments, indices] = sparsity.dimensions[depth];
    const int64_t extent = levels[depth].extent;
    if (dense) {
      FL_CHECK(dense_size == extent, "sparse dimension ", depth, " has size ", dense_size, " instead of ", extent);
      count *= extent;
      continue;
    }
    FL_CHECK(std::ssize(segments) > count && segments[0] == 0 && std::ranges::is_sorted(segments) &&
                 segments[count] <= std::min<int64_t>(std::ssize(indices), count * extent),
             "the segments of sparse dimension ", depth, " do not divide its ", indices.size(), " indices into ", count,
             " rows");
    for (const int32_t index : indices) {
      FL_CHECK(index >= 0 && index < extent, "sparse dimension ", depth, " has index ", index, " but size ", extent);
    }
    count = segments[count];
  }
  return count;
}

class Densifier final : public Constant::Source {
 public:
  Densifier(std::shared_ptr<const Sparsity> sparsity, std::vector<Level> levels, int bits, size_t size)
      : sparsity_(std::move(sparsity)), levels_(std::move(levels)), bits_(bits), size_(size) {}

  Constant::Bytes read() override {
    Buffer dense(size_);
    if (size_ > 0) scatter(0, 0, 0, sparsity_->values->bytes().get(), dense.data());
    return Constant::share(std::move(dense));
  }
  bool retire(const std::byte* /*bytes*/) override { return true; }

 private:
  // `row` counts the stored entries of the level above, and `position` the dense elements.
  void scatter(size_t depth, int64_t row, int64_t position, const std::byte* values, std::byte* dense) const {
    if (depth == levels_.size()) return copy_element(values, row, dense, position);
    const auto [extent, stride] = levels_[depth];
    const Sparsity::Dimension& dimension = sparsity_->dimensions[depth];
    if (dimension.dense) {
      for (int64_t i = 0; i < extent; ++i) scatter(depth + 1, row * extent + i, position + i * stride, values, dense);
      return;
    }
    for (int32_t entry = dimension.segments[row]; entry < dimension.segments[row + 1]; ++entry) {
      scatter(depth + 1, entry, position + dimension.indices[entry] * stride, values, dense);
    }
  }

  void copy_element(const std::byte* values, int64_t from, std::byte* dense, int64_t to) const {
    if (bits_ >= 8) {
      std::memcpy(dense + to * (bits_ / 8), values + from * (bits_ / 8), bits_ / 8);
      return;
    }
    const std::byte element = (values[from * bits_ / 8] >> (from * bits_ % 8)) & std::byte((1 << bits_) - 1);
    dense[to * bits_ / 8] |= element << (to * bits_ % 8);
  }

  std::shared_ptr<const Sparsity> sparsity_;
  std::vector<Level> levels_;
  int bits_;
  size_t size_;
};

}  // namespace

void read_sparsity(const Record& stored, Tensor& tensor) {
  const int bits = element_bits(tensor.type);
  FL_CHECK(bits > 0, "a ", tensor.type, " tensor cannot be sparse");
  const auto sparsity = std::make_shared<Sparsity>();
  sparsity->traversal_order = int32s(stored, "traversal_order");
  sparsity->block_map = int32s(stored, "block_map");
  for (const Record& dimension : stored.records("dim_metadata")) {
    FL_CHECK(sparsity->dimensions.size() < size_t{2} * kMaxRank, "its sparsity has too many dimensions");
    sparsity->dimensions.push_back(
        {dimension.enumerator("format") == "DENSE", static_cast<int>(dimension.integer("dense_size")),
         int32s(dimension.record("array_segments"), "values"), int32s(dimension.record("array_indices"), "values")});
  }
  sparsity->values = tensor.constant ? tensor.constant : std::make_shared<Constant>(Buffer(0));

  std::vector<Level> levels = plan_levels(*sparsity, tensor.shape);
  const int64_t count = count_values(*sparsity, levels);
  FL_CHECK(std::cmp_less_equal(divide_up(count * bits, 8), sparsity->values->size()), "its sparsity lists ", count, " ",
           tensor.type, " values, but its buffer has ", sparsity->values->size(), " bytes");

  const size_t size = byte_size(tensor.type, tensor.shape);
  tensor.constant =
      std::make_shared<Constant>(size, nullptr, std::make_unique<Densifier>(sparsity, std::move(levels), bits, size));
  tensor.sparsity = sparsity;
}

}  // namespace fastlite::model
