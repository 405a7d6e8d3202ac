#include <algorithm>
#include <array>
#include <memory>

#include "compute/movement/copy.h"
#include "steps/movement/movement.h"
#include "steps/step.h"

namespace fastlite::steps {

compute::Pattern zero_pattern(const ir::Tensor& tensor) {
  if (!is_one_of(tensor.type, DType::kInt8, DType::kUInt8, DType::kInt16)) return {};
  const int32_t zero_point = tensor.zero_point();
  return {&zero_point, element_size(tensor.type)};
}

namespace {

using Kind = ir::Pad::Kind;

class PadStep final : public Step {
 public:
  explicit PadStep(const ir::Op& op)
      : pad_(*op.as<ir::Pad>()),
        zero_(zero_pattern(op.output())),
        element_bytes_(static_cast<int64_t>(element_size(op.input().type))),
        has_fill_value_(op.inputs.size() > 1 && op.inputs[1] != nullptr) {
    merge_axes(op.input().shape);

    if (is_single_image(op.input()) && is_single_image(op.output()) && op.input().elements() > 0) {
      input_height_ = op.input().shape[1];
      indices_per_row_ = axes_[0].padded() / op.output().shape[1];
    }
  }

  void run(const ir::Arguments& arguments) override {
    arguments.pool.split(axes_[0].padded(), copy_grain(axes_[0].to),
                         [&](int64_t begin, int64_t end, int) { run_range(arguments, begin, end); });
  }

  bool splits_by_rows() const override { return indices_per_row_ > 0; }
  Span input_rows(size_t /*input*/, Span output) const override {
    const auto source = [&](int row) { return std::clamp(row - pad_.before[1], 0, input_height_); };
    if (pad_.kind == Kind::kConstant) return {source(output.begin), source(output.end)};
    // The rows that a margin mirrors come early at the top, and stay late at the bottom.
    const int skip = pad_.kind == Kind::kReflect ? 1 : 0;
    return {std::min(source(output.begin), input_height_ - pad_.after[1] - skip),
            std::max(source(output.end), pad_.before[1] + skip)};
  }
  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    run_range(arguments, rows.begin * indices_per_row_, rows.end * indices_per_row_);
  }

 private:
  struct Axis {
    int64_t before = 0;
    int64_t size = 1;
    int64_t after = 0;
    int64_t from = 0;  // strides in bytes
    int64_t to = 0;
    int64_t padded() const { return before + size + after; }
  };

  // Folds each axis without padding into its neighbour, where that keeps the meaning.
  void merge_axes(const Shape& shape) {
    int64_t unit = element_bytes_;
    int rank = shape.rank();
    if (pad_.kind != Kind::kConstant) {
      // Mirroring reverses whole pixels.
      const auto padded_before = [&](int end) {
        return std::any_of(pad_.before.begin(), pad_.before.begin() + end, [](int n) { return n > 0; }) ||
               std::any_of(pad_.after.begin(), pad_.after.begin() + end, [](int n) { return n > 0; });
      };
      while (padded_before(rank) && pad_.before[rank - 1] + pad_.after[rank - 1] == 0) unit *= shape[--rank];
    }
    for (int i = 0; i < rank; ++i) {
      const Axis axis{pad_.before[i], shape[i], pad_.after[i]};
      Axis& outer = axes_[count_ - 1];
      if (axis.padded() == axis.size && (pad_.kind == Kind::kConstant || outer.padded() == outer.size)) {
        outer = {outer.before * axis.size, outer.size * axis.size, outer.after * axis.size};
      } else if (outer.size == 1 && outer.padded() == 1) {
        outer = axis;
      } else {
        axes_[count_++] = axis;
      }
    }
    int64_t from = unit;
    int64_t to = unit;
    for (int i = count_ - 1; i >= 0; --i) {
      axes_[i].from = from;
      axes_[i].to = to;
      from *= axes_[i].size;
      to *= axes_[i].padded();
    }
  }

  void run_range(const ir::Arguments& arguments, int64_t begin, int64_t end) const {
    const compute::Pattern value = has_fill_value_ ? compute::Pattern(arguments.inputs[1], element_bytes_) : zero_;
    pad_axis(0, value, arguments.input<std::byte>(), arguments.output<std::byte>(), begin, end);
  }

  // Writes the output indices [begin, end) of an axis.
  void pad_axis(int level, const compute::Pattern& value, const std::byte* from, std::byte* to, int64_t begin,
                int64_t end) const {
    const Axis& axis = axes_[level];
    const int64_t first = std::clamp(axis.before, begin, end);
    const int64_t last = std::clamp(axis.before + axis.size, begin, end);
    const auto margin = [&](int64_t start, int64_t count) {
      if (count == 0) return;
      if (pad_.kind == Kind::kConstant) return compute::fill(value, to + start * axis.to, count * axis.to);
      pad_lines(level, value, from + mirrored(axis, start) * axis.from, to + start * axis.to,
                {count, -axis.from, axis.to});
    };
    margin(begin, first - begin);
    if (last > first) {
      pad_lines(level, value, from + (first - axis.before) * axis.from, to + first * axis.to,
                {last - first, axis.from, axis.to});
    }
    margin(last, end - last);
  }

  // The input index that an output index in a margin reads.
  int64_t mirrored(const Axis& axis, int64_t index) const {
    const int64_t skip = pad_.kind == Kind::kReflect ? 1 : 0;
    const int64_t position = index - axis.before;
    return position < 0 ? skip - 1 - position : 2 * axis.size - 1 - skip - position;
  }

  // Pads the axes inside `level` for each of some lines along it.
  void pad_lines(int level, const compute::Pattern& value, const std::byte* from, std::byte* to,
                 compute::CopyAxis lines) const {
    if (level == count_ - 1) {
      if (lines.from == lines.to) return compute::copy_runs(from, to, {}, lines.size * lines.to);
      return compute::copy_runs(from, to, lines, lines.to);
    }
    const int64_t block = level == count_ - 2 ? kCopyBlockBytes / lines.to + 1 : 1;
    for (int64_t i = 0; i < lines.size; i += block) {
      if (level == count_ - 2) {
        pad_last_axis(value, from + i * lines.from, to + i * lines.to,
                      {std::min(block, lines.size - i), lines.from, lines.to});
      } else {
        pad_axis(level + 1, value, from + i * lines.from, to + i * lines.to, 0, axes_[level + 1].padded());
      }
    }
  }

  // Takes many lines in each pass, since they may be only a few bytes long.
  void pad_last_axis(const compute::Pattern& value, const std::byte* from, std::byte* to,
                     const compute::CopyAxis& lines) const {
    const Axis& axis = axes_[count_ - 1];
    const int64_t unit = axis.to;
    const auto margin = [&](int64_t start, int64_t count) {
      if (count == 0) return;
      if (pad_.kind == Kind::kConstant)
        return compute::fill_runs(value, to + start * unit, lines.size, lines.to, count * unit);
      compute::copy_plane(from + mirrored(axis, start) * unit, to + start * unit, lines, {count, -unit, unit}, unit);
    };
    margin(0, axis.before);
    compute::copy_runs(from, to + axis.before * unit, lines, axis.size * unit);
    margin(axis.before + axis.size, axis.after);
  }

  ir::Pad pad_;
  compute::Pattern zero_;
  std::array<Axis, kMaxRank> axes_;
  int count_ = 1;
  int input_height_ = 0;
  int64_t indices_per_row_ = 0;  // along the first merged axis
  int64_t element_bytes_;
  bool has_fill_value_;
};

const bool kRegistered = register_step<ir::Pad>(
    [](const ir::Op& op, const Setup& /*setup*/) -> std::unique_ptr<Step> { return std::make_unique<PadStep>(op); });

}  // namespace
}  // namespace fastlite::steps
