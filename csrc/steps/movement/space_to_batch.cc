// Space to batch and its inverse. Each batch entry on the blocked side is a grid of pixels on the spatial side.

#include <algorithm>
#include <memory>
#include <vector>

#include "compute/movement/copy.h"
#include "steps/movement/movement.h"
#include "steps/step.h"

namespace fastlite::steps {
namespace {

struct Image {
  Image(const Shape& shape, int64_t pixel_bytes)
      : batches(shape[0]), height(shape[1]), width(shape.rank() == 4 ? shape[2] : 1), row_bytes(width * pixel_bytes) {}
  int64_t batches, height, width, row_bytes;
};

// The grid's indices [begin, end) along one axis that lie inside the spatial tensor, and where `begin` lies in it.
struct Overlap {
  Overlap(const ir::SpatialBlocks::Axis& axis, int64_t phase, int64_t grid_size, int64_t spatial_size) {
    const auto first_at_or_past = [&](int64_t position) {
      return std::min(divide_up<int64_t>(std::max<int64_t>(position + axis.before - phase, 0), axis.block), grid_size);
    };
    begin = first_at_or_past(0);
    end = first_at_or_past(spatial_size);
    position = begin * axis.block + phase - axis.before;
  }
  int64_t size() const { return end - begin; }
  int64_t begin, end, position;
};

class BlocksStep final : public Step {
 public:
  BlocksStep(const ir::SpatialBlocks& blocks, const ir::Tensor& spatial, const ir::Tensor& blocked, bool to_batch)
      : blocks_(blocks),
        pixel_bytes_(spatial.shape.from_end(0) * static_cast<int64_t>(element_size(spatial.type))),
        spatial_(spatial.shape, pixel_bytes_),
        blocked_(blocked.shape, pixel_bytes_),
        zero_(zero_pattern(blocked)),
        to_batch_(to_batch),
        grain_(copy_grain(blocked_.height * blocked_.row_bytes)) {
    for (int phase = 0; phase < blocks.y.block; ++phase)
      rows_.emplace_back(blocks.y, phase, blocked_.height, spatial_.height);
    for (int phase = 0; phase < blocks.x.block; ++phase)
      columns_.emplace_back(blocks.x, phase, blocked_.width, spatial_.width);
  }

  void run(const ir::Arguments& arguments) override {
    arguments.pool.split(blocked_.batches, grain_, [&](int64_t begin, int64_t end, int) {
      for (int64_t grid = begin; grid < end; ++grid)
        move_grid(grid, arguments.input<std::byte>(), arguments.output<std::byte>());
    });
  }

 private:
  void move_grid(int64_t grid, const std::byte* from, std::byte* to) const {
    const int64_t phase = grid / spatial_.batches;
    const Overlap& y = rows_[phase / blocks_.x.block];
    const Overlap& x = columns_[phase % blocks_.x.block];
    const int64_t grid_start = grid * blocked_.height * blocked_.row_bytes;
    if (to_batch_) fill_margins(y, x, to + grid_start);
    if (y.size() == 0 || x.size() == 0) return;

    const int64_t in_blocked = grid_start + y.begin * blocked_.row_bytes + x.begin * pixel_bytes_;
    const int64_t in_spatial =
        (grid % spatial_.batches * spatial_.height + y.position) * spatial_.row_bytes + x.position * pixel_bytes_;
    compute::CopyAxis rows{y.size(), blocks_.y.block * spatial_.row_bytes, blocked_.row_bytes};
    compute::CopyAxis columns{x.size(), blocks_.x.block * pixel_bytes_, pixel_bytes_};
    if (to_batch_) return compute::copy_plane(from + in_spatial, to + in_blocked, rows, columns, pixel_bytes_);
    std::swap(rows.from, rows.to);
    std::swap(columns.from, columns.to);
    compute::copy_plane(from + in_blocked, to + in_spatial, rows, columns, pixel_bytes_);
  }

  void fill_margins(const Overlap& y, const Overlap& x, std::byte* grid) const {
    const int64_t pitch = blocked_.row_bytes;
    std::byte* const inside = grid + y.begin * pitch;
    const auto fill = [&](std::byte* start, int64_t rows, int64_t bytes) {
      if (bytes > 0) compute::fill_runs(zero_, start, rows, pitch, bytes);
    };
    fill(grid, 1, y.begin * pitch);
    fill(inside, y.size(), x.begin * pixel_bytes_);
    fill(inside + x.end * pixel_bytes_, y.size(), pitch - x.end * pixel_bytes_);
    fill(grid + y.end * pitch, 1, (blocked_.height - y.end) * pitch);
  }

  ir::SpatialBlocks blocks_;
  int64_t pixel_bytes_;
  Image spatial_;
  Image blocked_;
  compute::Pattern zero_;
  bool to_batch_;
  int64_t grain_;
  std::vector<Overlap> rows_;  // for each position in a block
  std::vector<Overlap> columns_;
};

std::unique_ptr<Step> compile_space_to_batch(const ir::Op& op, const Setup& /*setup*/) {
  return std::make_unique<BlocksStep>(*op.as<ir::SpaceToBatch>(), op.input(), op.output(), true);
}

std::unique_ptr<Step> compile_batch_to_space(const ir::Op& op, const Setup& /*setup*/) {
  return std::make_unique<BlocksStep>(*op.as<ir::BatchToSpace>(), op.output(), op.input(), false);
}

const bool kRegistered =
    register_step<ir::SpaceToBatch>(compile_space_to_batch) && register_step<ir::BatchToSpace>(compile_batch_to_space);

}  // namespace
}  // namespace fastlite::steps
