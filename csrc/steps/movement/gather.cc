#include <memory>
#include <optional>

#include "compute/movement/copy.h"
#include "steps/general/decoder.h"
#include "steps/movement/indices.h"
#include "steps/movement/movement.h"
#include "steps/movement/table_rows.h"
#include "steps/step.h"

namespace fastlite::steps {

void gather(const std::byte* from, const int64_t* indices, std::byte* to, const GatherSizes& sizes, ThreadPool& pool) {
  const int64_t from_pitch = sizes.choices * sizes.run;
  const int64_t to_pitch = sizes.picks * sizes.run;
  const auto gather_part = [&](int64_t row, int64_t rows, int64_t pick, int64_t picks) {
    compute::gather_runs(from + row * from_pitch, to + row * to_pitch + pick * sizes.run, {rows, from_pitch, to_pitch},
                         indices + pick, picks, sizes.run);
  };
  if (pool.threads() == 1) {
    gather_part(0, sizes.rows, 0, sizes.picks);
  } else if (sizes.rows >= 4 * pool.threads()) {
    pool.split(sizes.rows, copy_grain(to_pitch),
               [&](int64_t begin, int64_t end, int) { gather_part(begin, end - begin, 0, sizes.picks); });
  } else {
    pool.split(sizes.picks, copy_grain(sizes.rows * sizes.run),
               [&](int64_t begin, int64_t end, int) { gather_part(0, sizes.rows, begin, end - begin); });
  }
}

namespace {

class GatherStep final : public Step {
 public:
  explicit GatherStep(const ir::Op& op) : index_type_(op.input(1).type) {
    const auto [axis, batch_dims] = *op.as<ir::Gather>();
    const Shape& values = op.input().shape;
    batches_ = values.elements(0, batch_dims);
    sizes_ = {.rows = values.elements(batch_dims, axis),
              .choices = values[axis],
              .picks = op.input(1).elements() / batches_,
              .run = values.elements(axis + 1, values.rank()) * element_bits(op.input().type) / 8};
    if (batches_ * sizes_.rows != 1) return;
    table_ = TableRows::make(op.input(), sizes_.run, sizes_.picks);
    // A table that DEQUANTIZE widens is widened a row at a time.
    const ir::Tensor* narrow = op.input().type == DType::kFloat32 ? op.input().narrow.get() : nullptr;
    const int64_t row_bits = narrow != nullptr ? row_length() * element_bits(narrow->type) : 0;
    if (row_bits == 0 || row_bits % 8 != 0) return;
    table_ = TableRows::make(*narrow, row_bits / 8, sizes_.picks);
    if (table_) widen_.emplace(*narrow, Decoder::Unit::kReal);
  }

  bool reads(size_t input) const override { return input != 0 || !table_; }
  size_t scratch_bytes() const override { return batches_ * sizes_.picks * sizeof(int64_t); }

  void run(const ir::Arguments& arguments) override {
    auto* indices = reinterpret_cast<int64_t*>(arguments.scratch);
    Indices(index_type_, arguments.inputs[1], batches_ * sizes_.picks).widen_below(sizes_.choices, indices);
    if (widen_) {
      for (int64_t i = 0; i < sizes_.picks; ++i) {
        widen_->read_part(table_->row(indices[i]), indices[i] * row_length(), row_length(),
                          arguments.output<float>() + i * row_length());
      }
      return;
    }
    if (table_) return table_->gather(indices, sizes_.picks, arguments.output<std::byte>());
    const int64_t slab = sizes_.rows * sizes_.run;
    for (int64_t batch = 0; batch < batches_; ++batch) {
      gather(arguments.input<std::byte>() + batch * sizes_.choices * slab, indices + batch * sizes_.picks,
             arguments.output<std::byte>() + batch * sizes_.picks * slab, sizes_, arguments.pool);
    }
  }

 private:
  int64_t row_length() const { return sizes_.run / static_cast<int64_t>(sizeof(float)); }

  GatherSizes sizes_;
  int64_t batches_ = 0;
  DType index_type_;
  std::unique_ptr<TableRows> table_;
  std::optional<Decoder> widen_;
};

const bool kRegistered = register_step<ir::Gather>(
    [](const ir::Op& op, const Setup& /*setup*/) -> std::unique_ptr<Step> { return std::make_unique<GatherStep>(op); });

}  // namespace
}  // namespace fastlite::steps
