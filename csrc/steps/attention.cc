#include "compute/attention/attention.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "compute/simd/cpu.h"
#include "steps/step.h"

namespace fastlite::steps {
namespace {

using compute::AttentionForm;
using compute::AttentionPiece;
using compute::AttentionTile;
using compute::Visibility;
using Axis = ir::Attention::Axis;
using Operand = ir::Attention::Operand;
using Offsets = std::array<int64_t, Operand::kOperands>;

// Multiply-adds that are worth a thread, where each key serves many rows, and where it serves one.
constexpr int64_t kTileGrain = 1 << 17;
constexpr int64_t kPieceGrain = 1 << 14;

std::vector<Offsets> offsets_along(std::span<const Axis> axes) {
  std::vector<Offsets> all{{}};
  for (const Axis& axis : axes) {
    std::vector<Offsets> longer;
    for (Offsets offsets : all) {
      for (int64_t i = 0; i < axis.size; ++i) {
        longer.push_back(offsets);
        std::ranges::transform(offsets, axis.strides, offsets.begin(), std::plus());
      }
    }
    all = std::move(longer);
  }
  return all;
}

AttentionForm form_of(const ir::Op& op) {
  const ir::Attention& attention = *op.as<ir::Attention>();
  const auto strides = [](ir::Attention::Strides given) {
    return AttentionForm::Strides{static_cast<ptrdiff_t>(given.position), static_cast<ptrdiff_t>(given.depth)};
  };
  using Mask = AttentionForm::Mask;
  const ir::Tensor* mask = op.inputs[Operand::kMask];
  const Mask boolean = attention.true_hides ? Mask::kTrueHides : Mask::kFalseHides;
  return {.positions = attention.positions,
          .depth = attention.depth,
          .value_depth = attention.value_depth,
          .keys = strides(attention.keys),
          .values = strides(attention.values),
          .scale = attention.scale,
          .cap = attention.cap,
          .mask = mask == nullptr              ? Mask::kNone
                  : mask->type == DType::kBool ? boolean
                                               : Mask::kAdded,
          .fill = attention.fill};
}

// Sorts the rows into heads and tiles, and finds what the mask hides from each tile.
class AttentionStep : public Step {
 protected:
  AttentionStep(const ir::Op& op, std::span<const Axis> heads, std::span<const Axis> rows, int tile_rows)
      : form_(form_of(op)),
        heads_(offsets_along(heads)),
        blocks_(divide_up(form_.positions, compute::kMaskBlock)),
        all_mixed_(blocks_, Visibility::kMixed),
        tile_rows_(tile_rows) {
    for (const Offsets& row : offsets_along(rows)) {
      const auto of = [&](Operand operand) { return static_cast<ptrdiff_t>(row[operand]); };
      rows_.push_back({of(Operand::kQueries), of(Operand::kBias), of(Operand::kMask), of(Operand::kOutput)});
    }
    std::map<int64_t, int64_t> masks;
    for (size_t head = 0; head < heads_.size(); ++head) {
      const auto [found, is_new] = masks.emplace(heads_[head][Operand::kMask], std::ssize(masks));
      if (is_new) first_heads_.push_back(static_cast<int64_t>(head));
      head_masks_.push_back(found->second);
    }
    visibility_.resize(masks.size() * tiles() * blocks_, Visibility::kClear);
  }

  const AttentionForm& form() const { return form_; }
  int64_t heads() const { return std::ssize(heads_); }
  int64_t rows() const { return std::ssize(rows_); }
  int64_t tiles() const { return divide_up(rows(), tile_rows_); }

  AttentionTile tile(const ir::Arguments& arguments, int64_t head, int64_t index) const {
    const Offsets& offsets = heads_[head];
    const auto floats = [&](Operand operand) { return arguments.input<float>(operand) + offsets[operand]; };
    const int64_t mask_bytes = offsets[Operand::kMask] * (form_.mask == AttentionForm::Mask::kAdded ? 4 : 1);
    return {.rows = std::span(rows_).subspan(index * tile_rows_, std::min(tile_rows_, rows() - index * tile_rows_)),
            .queries = floats(Operand::kQueries),
            .keys = floats(Operand::kKeys),
            .values = floats(Operand::kValues),
            .bias = floats(Operand::kBias),
            .mask = arguments.input<std::byte>(Operand::kMask) + mask_bytes,
            .output = arguments.output<float>() + offsets[Operand::kOutput]};
  }

  void read_mask(const ir::Arguments& arguments) {
    if (form_.mask == AttentionForm::Mask::kNone) return;
    const int64_t grain = divide_up(kTileGrain, tile_rows_ * form_.positions);
    arguments.pool.split(std::ssize(first_heads_) * tiles(), grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t i = begin; i < end; ++i) {
        compute::find_visibility(form_, tile(arguments, first_heads_[i / tiles()], i % tiles()),
                                 &visibility_[i * blocks_]);
      }
    });
  }
  const Visibility* visibility(int64_t head, int64_t tile) const {
    return &visibility_[(head_masks_[head] * tiles() + tile) * blocks_];
  }
  const Visibility* nothing_hidden() const { return all_mixed_.data(); }

 private:
  AttentionForm form_;
  std::vector<Offsets> heads_;
  std::vector<compute::AttentionRow> rows_;
  // Heads that read the same part of the mask share what is found there.
  std::vector<int64_t> head_masks_, first_heads_;
  int64_t blocks_;
  std::vector<Visibility> visibility_, all_mixed_;
  int64_t tile_rows_;
};

class ManyRowsStep final : public AttentionStep {
 public:
  ManyRowsStep(const ir::Op& op, std::span<const Axis> heads, std::span<const Axis> rows, int threads)
      : AttentionStep(op, heads, rows, compute::most_tile_rows()),
        threads_(threads),
        thread_bytes_(round_up(compute::tile_scratch_bytes(form()), kAlignment)),
        outgrows_cache_(bytes_of(op.input(Operand::kKeys)) + bytes_of(op.input(Operand::kValues)) >
                        compute::cpu().l2_bytes) {}

  size_t scratch_bytes() const override { return threads_ * thread_bytes_; }

  void run(const ir::Arguments& arguments) override {
    read_mask(arguments);
    const auto attend = [&](int64_t task, int thread) {
      AttentionTile rows = tile(arguments, task / tiles(), task % tiles());
      rows.is_cold = outgrows_cache_ && task % tiles() == 0;
      auto* scratch = reinterpret_cast<float*>(arguments.scratch + thread * thread_bytes_);
      if (compute::attend_tile(form(), rows, visibility(task / tiles(), task % tiles()), scratch)) return;
      compute::attend_tile(form(), rows, nothing_hidden(), scratch);
    };
    // Tiles differ in how much they see, so threads take them one at a time.
    if (heads() * rows() * form().positions > 2 * kTileGrain / (form().depth + form().value_depth)) {
      return arguments.pool.run(heads() * tiles(), attend);
    }
    for (int64_t task = 0; task < heads() * tiles(); ++task) attend(task, 0);
  }

 private:
  int threads_;
  size_t thread_bytes_;
  bool outgrows_cache_;
};

class FewRowsStep final : public AttentionStep {
 public:
  FewRowsStep(const ir::Op& op, std::span<const Axis> heads, std::span<const Axis> rows, int threads)
      : AttentionStep(op, heads, rows, compute::kFewRows),
        threads_(threads),
        thread_bytes_(round_up(compute::piece_scratch_bytes(form()), kAlignment)),
        piece_floats_(this->rows() * compute::piece_sum_floats(form())),
        pieces_(this->heads() * divide_up(form().positions, compute::kPieceKeys)),
        first_pieces_(this->heads() + 1) {}

  size_t scratch_bytes() const override {
    return threads_ * thread_bytes_ + pieces_.size() * piece_floats_ * sizeof(float);
  }

  void run(const ir::Arguments& arguments) override {
    read_mask(arguments);
    if (!attend(arguments, true)) attend(arguments, false);
  }

 private:
  // Returns how many keys the pieces hold.
  int64_t cut_pieces(const ir::Arguments& arguments, bool skips) {
    int64_t count = 0;
    int64_t seen = 0;
    for (int64_t head = 0; head < heads(); ++head) {
      const AttentionTile rows = tile(arguments, head, 0);
      for (int first = 0; first < form().positions; first += compute::kPieceKeys) {
        const Span all{first, std::min(first + compute::kPieceKeys, form().positions)};
        const Span keys = skips ? compute::trim_hidden(all, visibility(head, 0)) : all;
        if (keys.size() > 0) pieces_[count++] = {rows, keys};
        seen += keys.size();
      }
      first_pieces_[head + 1] = count;
    }
    return seen;
  }

  // False if the keys that it skipped count after all.
  bool attend(const ir::Arguments& arguments, bool skips) {
    const int64_t seen = cut_pieces(arguments, skips);
    const int64_t count = first_pieces_.back();
    if (count == 0) return false;
    auto* sums = reinterpret_cast<float*>(arguments.scratch + threads_ * thread_bytes_);
    const int64_t grain = divide_up(kPieceGrain * count, seen * (form().depth + form().value_depth));
    arguments.pool.split(count, grain, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t i = begin; i < end; ++i) {
        compute::attend_piece(form(), pieces_[i], i + 1 < end ? &pieces_[i + 1] : nullptr, sums + i * piece_floats_,
                              reinterpret_cast<float*>(arguments.scratch + thread * thread_bytes_));
      }
    });
    bool settled = true;
    for (int64_t head = 0; head < heads(); ++head) {
      const int64_t first = first_pieces_[head];
      settled &= compute::merge_pieces(form(), tile(arguments, head, 0), sums + first * piece_floats_,
                                       static_cast<int>(first_pieces_[head + 1] - first));
    }
    return settled || seen == heads() * form().positions;
  }

  int threads_;
  size_t thread_bytes_;
  size_t piece_floats_;
  std::vector<AttentionPiece> pieces_;
  std::vector<int64_t> first_pieces_;  // of each head
};

std::unique_ptr<Step> compile_attention(const ir::Op& op, const Setup& setup) {
  std::vector<Axis> heads, rows;
  int64_t row_count = 1;
  for (const Axis& axis : op.as<ir::Attention>()->rows) {
    const bool shares_keys = axis.strides[Operand::kKeys] == 0 && axis.strides[Operand::kValues] == 0;
    (shares_keys ? rows : heads).push_back(axis);
    if (shares_keys) row_count *= axis.size;
  }
  // Rows with the same mask come together, so that a tile spans few positions and much is hidden from all of it.
  std::ranges::stable_sort(rows, std::greater(), [](const Axis& axis) { return axis.strides[Operand::kMask]; });
  if (row_count <= compute::kFewRows) return std::make_unique<FewRowsStep>(op, heads, rows, setup.threads);
  return std::make_unique<ManyRowsStep>(op, heads, rows, setup.threads);
}

const bool kRegistered = register_step<ir::Attention>(compile_attention);

}  // namespace
}  // namespace fastlite::steps
