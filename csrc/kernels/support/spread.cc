#include "kernels/support/spread.h"

#include <algorithm>

#include "base/error.h"

namespace fastlite::kernels {

// In elements.
constexpr int64_t kSmallestSlab = 1024;

Spread::Spread(const ir::Tensor& input, const Axes& axes) : element_bytes_(element_size(input.type)) {
  const int rank = input.shape.rank();
  for (int i = 0; i < rank; ++i) {
    const auto [before, after, step] = axes[i];
    FL_CHECK(step > 0 && std::max({before, after, step}) <= INT32_MAX && std::min(before, after) >= -INT32_MAX,
             "cannot spread axis ", i, " of shape ", input.shape, " with margins ", before, " and ", after,
             " and a step of ", step);
    const int64_t extent = input.shape[i] == 0 ? 0 : (input.shape[i] - 1) * step + 1;
    shape_.push_back(std::max<int64_t>(before + extent + after, 0));
    changes_nothing_ = changes_nothing_ && before == 0 && after == 0 && step == 1;
  }

  const compute::Strides from = compute::dense_strides(input.shape);
  const compute::Strides to = compute::dense_strides(shape_);
  compute::CopyAxes kept;
  for (int i = 0; i < rank; ++i) {
    const auto first_at_or_past = [&](int64_t position) {
      return std::min<int64_t>(divide_up(std::max<int64_t>(position - axes[i].before, 0), axes[i].step),
                               input.shape[i]);
    };
    const int64_t first = first_at_or_past(0);
    const int64_t count = first_at_or_past(shape_[i]) - first;
    if (count == 0) {
      from_ = to_ = 0;
      slabs_ = {1};
      return;
    }
    from_ += first * from[i];
    to_ += (axes[i].before + first * axes[i].step) * to[i];
    const compute::CopyAxis axis{count, from[i], axes[i].step * to[i]};
    if (count > 1 && kept.size() == 0 && slabs_.size == 1 && !changes_nothing_ && axis.to >= kSmallestSlab) {
      slabs_ = axis;
    } else if (count > 1) {
      kept.push_back(axis);
    }
  }
  copy_ = compute::StridedCopy(kept, element_bytes_);
}

void Spread::run(const std::byte* input, const std::byte* filler, std::byte* output, ThreadPool& pool) const {
  // Each slab gets its elements while its filler is still in the cache.
  for (int64_t slab = 0, filled = 0; slab < slabs_.size; ++slab) {
    const int64_t to = to_ + slab * slabs_.to;
    const int64_t end = slab + 1 < slabs_.size ? to + slabs_.to : shape_.elements();
    if (!changes_nothing_) {
      compute::fill({filler, element_bytes_}, output + filled * element_bytes_, (end - filled) * element_bytes_);
    }
    filled = end;
    copy_.run(input + (from_ + slab * slabs_.from) * element_bytes_, output + to * element_bytes_, pool);
  }
}

std::vector<int64_t> axis_options(const Node& node, std::string_view option, int count, int64_t otherwise) {
  std::vector<int64_t> values = node.options().integers(option);
  if (values.empty()) values.assign(count, otherwise);
  FL_CHECK(std::ssize(values) == count, option, " has ", values.size(), " values; expected ", count);
  for (const int64_t value : values)
    FL_CHECK(value >= -INT32_MAX && value <= INT32_MAX, option, " has the value ", value);
  return values;
}

}  // namespace fastlite::kernels
