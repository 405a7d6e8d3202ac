#include "steps/elementwise/broadcast.h"

#include <algorithm>
#include <numeric>

#include "compute/elementwise/elementwise.h"

namespace fastlite::steps {

Broadcast::Broadcast(const Shape& output, std::span<const Operand> operands, int64_t longest_block, bool whole_rows) {
  if (output.elements() == 0) return;
  merge_axes(output, operands, whole_rows);

  int64_t block = longest_block > 0 ? longest_block : output.elements();
  for (const Source& source : sources_) {
    if (!is_dense_from(source, 0)) block = std::min<int64_t>(block, kBlockBytes / source.element_size);
  }
  for (split_axis_ = rank_ - 1; split_axis_ > 0 && unit_ * sizes_[split_axis_] <= block; --split_axis_) {
    unit_ *= sizes_[split_axis_];
  }
  units_ = output.elements() / unit_;
  block_units_ = block / unit_;
  // Blocks of whole vectors keep the next ones aligned.
  const int64_t aligned = 16 / std::gcd<int64_t>(unit_, 16);
  if (block_units_ > aligned && block_units_ < sizes_[split_axis_]) block_units_ -= block_units_ % aligned;

  for (Source& source : sources_) {
    if (!is_dense_from(source, block_units_ == 1 ? split_axis_ + 1 : split_axis_)) source.buffer = buffers_++;
  }
}

void Broadcast::merge_axes(const Shape& output, std::span<const Operand> operands, bool whole_rows) {
  sources_.resize(operands.size());
  for (int axis = 0; axis < output.rank(); ++axis) {
    if (output[axis] == 1) continue;
    const int later_axes = output.rank() - 1 - axis;
    std::array<int64_t, kMostOperands> strides{};
    bool continues = rank_ > 0 && !(whole_rows && later_axes == 0);
    for (size_t i = 0; i < operands.size(); ++i) {
      auto [stored, element_size, pitch] = operands[i];
      if (stored.from_end(later_axes) != 1) {
        if (pitch > 0) stored.set(stored.rank() - 1, pitch);
        strides[i] = stored.elements(stored.rank() - later_axes, stored.rank()) * static_cast<int64_t>(element_size);
      }
      continues = continues && sources_[i].strides[rank_ - 1] == strides[i] * output[axis];
    }
    if (!continues) sizes_[rank_++] = 1;
    sizes_[rank_ - 1] *= output[axis];
    for (size_t i = 0; i < operands.size(); ++i) sources_[i].strides[rank_ - 1] = strides[i];
  }
  if (rank_ == 0) sizes_[rank_++] = 1;
  for (size_t i = 0; i < operands.size(); ++i) sources_[i].element_size = operands[i].element_size;
}

bool Broadcast::is_dense_from(const Source& source, int axis) const {
  auto dense = static_cast<int64_t>(source.element_size);
  for (int a = rank_ - 1; a >= axis; dense *= sizes_[a--]) {
    if (sizes_[a] > 1 && source.strides[a] != dense) return false;
  }
  return true;
}

void Broadcast::spread(const Source& source, int axis, int64_t count, const std::byte* from, std::byte* to) const {
  const size_t size = source.element_size;
  const int64_t stride = source.strides[axis];
  size_t row_bytes = size;
  bool repeats = true;
  for (int a = axis + 1; a < rank_; ++a) {
    row_bytes *= sizes_[a];
    repeats = repeats && source.strides[a] == 0;
  }
  if (repeats && stride == 0) {
    compute::spread_rows(from, 0, size, to, 1, count * row_bytes);
  } else if (repeats || is_dense_from(source, axis + 1)) {
    compute::spread_rows(from, stride, repeats ? size : 0, to, count, row_bytes);
  } else {
    for (int64_t i = 0; i < count; ++i)
      spread(source, axis + 1, sizes_[axis + 1], from + i * stride, to + i * row_bytes);
  }
}

void Broadcast::share(ThreadPool& pool, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body) const {
  if (pool.threads() == 1 || units_ < 2 * grain) return body(0, units_, 0);
  // Threads meet at multiples of this, so that they share no cache line.
  const int64_t piece = unit_ < 64 ? 64 : 1;
  pool.split(divide_up(units_, piece), divide_up(grain, piece), [&](int64_t first, int64_t end, int thread) {
    body(first * piece, std::min(end * piece, units_), thread);
  });
}

void Broadcast::walk(const void* const* operands, int64_t first_unit, int64_t end_unit, std::byte* buffers,
                     Body body) const {
  struct Held {
    const std::byte* from;
    int64_t units;
  };
  std::array<Held, kMostOperands> held;
  std::array<const void*, kMostOperands> dense;
  std::fill_n(held.begin(), buffers_, Held{nullptr, 0});
  for (int64_t position = first_unit; position < end_unit;) {
    Steps index;
    index[0] = position;
    for (int axis = split_axis_; axis > 0; --axis) {
      index[axis] = index[0] % sizes_[axis];
      index[0] /= sizes_[axis];
    }
    const int64_t count = std::min({block_units_, sizes_[split_axis_] - index[split_axis_], end_unit - position});
    for (size_t i = 0; i < sources_.size(); ++i) {
      const Source& source = sources_[i];
      const auto* from = static_cast<const std::byte*>(operands[i]);
      for (int axis = 0; axis <= split_axis_; ++axis) from += index[axis] * source.strides[axis];
      dense[i] = from;
      if (source.buffer < 0) continue;
      std::byte* buffer = buffers + source.buffer * kBufferBytes;
      if (Held& last = held[source.buffer]; last.from != from || last.units < count) {
        spread(source, split_axis_, count, from, buffer);
        last = {from, count};
      }
      dense[i] = buffer;
    }
    body(dense.data(), position * unit_, count * unit_);
    position += count;
  }
}

}  // namespace fastlite::steps
