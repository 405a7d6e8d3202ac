// Concatenation and its inverse.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#include "compute/movement/copy.h"
#include "steps/fusion.h"
#include "steps/movement/movement.h"
#include "steps/step.h"

namespace fastlite::steps {
namespace {

// Null where the bytes stay as they are.
std::unique_ptr<ByteTable> rescaling_table(const ir::Tensor& from, const ir::Tensor& to) {
  if (!is_8bit(to.type) || !(from.scale() > 0 && to.scale() > 0)) return nullptr;
  if (from.scale() == to.scale() && from.zero_point() == to.zero_point()) return nullptr;
  const float scale = from.scale() * (1.0F / to.scale());
  const float bias = -static_cast<float>(from.zero_point()) * scale;
  const int lowest = to.type == DType::kInt8 ? -128 : 0;
  auto table = std::make_unique<ByteTable>();
  for (int value = lowest; value < lowest + 256; ++value) {
    const float result = std::round(static_cast<float>(value) * scale + bias) + static_cast<float>(to.zero_point());
    const float clamped = std::fmin(std::fmax(result, static_cast<float>(lowest)), static_cast<float>(lowest + 255));
    (*table)[static_cast<uint8_t>(value)] = static_cast<uint8_t>(static_cast<int>(clamped));
  }
  return table;
}

// A tensor as lines, one for each index before the axis; each part has a piece of every line.
class PartsStep final : public Step {
 public:
  PartsStep(const ir::Tensor& whole, int axis, const std::vector<const ir::Tensor*>& parts, bool joins)
      : lines_(whole.shape.elements(0, axis)), joins_(joins) {
    const auto element_bytes = static_cast<int64_t>(element_size(whole.type));
    parts_.reserve(parts.size());
    for (const ir::Tensor* part : parts) {
      const int64_t length = part->elements() / lines_ * element_bytes;
      parts_.push_back({pitch_, length, joins ? rescaling_table(*part, whole) : nullptr});
      pitch_ += length;
    }
    block_lines_ = std::max<int64_t>(kCopyBlockBytes / pitch_, 1);
    const auto is_like_first = [this](const Part& part) { return part.length == parts_[0].length && !part.table; };
    transposes_ = std::min(lines_, block_lines_) >= 64 && parts_.size() > 1 && parts_[0].length <= 8 &&
                  std::has_single_bit(static_cast<uint64_t>(parts_[0].length)) &&
                  std::ranges::all_of(parts_, is_like_first);
    const auto is_image = [](const ir::Tensor* part) { return is_single_image(*part); };
    if (joins && axis >= 2 && is_single_image(whole) && std::ranges::all_of(parts, is_image)) {
      lines_per_row_ = lines_ / whole.shape[1];
    }
  }

  void run(const ir::Arguments& arguments) override {
    if (lines_ == 1 && pitch_ < compute::kBytesPerCopyTask) {
      for (size_t part = 0; part < parts_.size(); ++part) move_part(arguments, part, 0, 1);
    } else if (lines_ < 2 * arguments.pool.threads() && lines_ * pitch_ >= 2 * compute::kBytesPerCopyTask) {
      arguments.pool.run(static_cast<int64_t>(parts_.size()),
                         [&](int64_t part, int) { move_part(arguments, part, 0, lines_); });
    } else if (arguments.pool.threads() > 1) {
      arguments.pool.split(lines_, copy_grain(pitch_),
                           [&](int64_t begin, int64_t end, int) { move_lines(arguments, begin, end); });
    } else {
      move_lines(arguments, 0, lines_);
    }
  }

  bool splits_by_rows() const override { return lines_per_row_ > 0; }
  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    move_lines(arguments, rows.begin * lines_per_row_, rows.end * lines_per_row_);
  }

 private:
  struct Part {
    int64_t offset;
    int64_t length;
    std::unique_ptr<ByteTable> table;
  };

  void move_lines(const ir::Arguments& arguments, int64_t begin, int64_t end) const {
    for (int64_t line = begin; line < end; line += block_lines_) {
      const int64_t count = std::min(block_lines_, end - line);
      if (transposes_) {
        transpose_lines(arguments, line, count);
      } else {
        for (size_t part = 0; part < parts_.size(); ++part) move_part(arguments, part, line, count);
      }
    }
  }

  // Where each part has one element of a line, the parts side by side are the transpose of the whole.
  void transpose_lines(const ir::Arguments& arguments, int64_t line, int64_t count) const {
    alignas(kAlignment) std::byte staged[kCopyBlockBytes + kReadSlack];
    const int64_t length = parts_[0].length;
    const int64_t bytes = count * length;
    const int64_t parts = std::ssize(parts_);
    if (joins_) {
      for (int64_t i = 0; i < parts; ++i)
        std::memcpy(staged + i * bytes, arguments.input<std::byte>(i) + line * length, bytes);
      compute::transpose_plane(staged, arguments.output<std::byte>() + line * pitch_, {count, length, pitch_},
                               {parts, bytes, length}, length);
    } else {
      compute::transpose_plane(arguments.input<std::byte>() + line * pitch_, staged, {parts, length, bytes},
                               {count, pitch_, length}, length);
      for (int64_t i = 0; i < parts; ++i)
        std::memcpy(arguments.output<std::byte>(i) + line * length, staged + i * bytes, bytes);
    }
  }

  void move_part(const ir::Arguments& arguments, size_t index, int64_t line, int64_t count) const {
    const Part& part = parts_[index];
    if (part.length == 0) return;
    const int64_t in_whole = line * pitch_ + part.offset;
    const int64_t in_part = line * part.length;
    if (joins_ && count == 1 && !part.table) {
      std::memcpy(arguments.output<std::byte>() + in_whole, arguments.input<std::byte>(index) + in_part, part.length);
    } else if (!joins_) {
      compute::copy_runs(arguments.input<std::byte>() + in_whole, arguments.output<std::byte>(index) + in_part,
                         {count, pitch_, part.length}, part.length);
    } else if (!part.table) {
      compute::copy_runs(arguments.input<std::byte>(index) + in_part, arguments.output<std::byte>() + in_whole,
                         {count, part.length, pitch_}, part.length);
    } else {
      compute::look_up_runs(part.table->data(), arguments.input<uint8_t>(index) + in_part,
                            arguments.output<uint8_t>() + in_whole, {count, part.length, pitch_}, part.length);
    }
  }

  std::vector<Part> parts_;
  int64_t lines_;
  int64_t pitch_ = 0;
  int64_t block_lines_ = 1;
  int64_t lines_per_row_ = 0;
  bool joins_;
  bool transposes_ = false;
};

std::unique_ptr<Step> compile_concat(const ir::Op& op, const Setup& /*setup*/) {
  return std::make_unique<PartsStep>(op.output(), op.as<ir::Concat>()->axis, op.inputs, true);
}

std::unique_ptr<Step> compile_split(const ir::Op& op, const Setup& /*setup*/) {
  return std::make_unique<PartsStep>(op.input(), op.as<ir::Split>()->axis, op.outputs, false);
}

const bool kRegistered = register_step<ir::Concat>(compile_concat) && register_step<ir::Split>(compile_split);

}  // namespace
}  // namespace fastlite::steps
