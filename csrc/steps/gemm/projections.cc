#include "steps/gemm/projections.h"

#include <algorithm>
#include <array>

#include "steps/cost.h"

namespace fastlite::steps::gemm {
namespace {

constexpr size_t kLayerInputs = 3;
// The weights are read once for each band of rows.
constexpr int kMostBandRows = 8 * compute::kTilePixelsMultiple;
// With this many rows each, threads hide the wait for all of the weights, and keep their rows in their own caches.
constexpr int kFewestThreadRows = 2 * compute::kTilePixelsMultiple;
// So many values of a gated pair are made at a time, which stay in the cache until they are multiplied.
constexpr int kGatedValues = 1 << 15;

class ProjectionsStep final : public Step {
 public:
  ProjectionsStep(const Projections& projections, const Geometry& geometry, const Setup& setup)
      : rows_(geometry.y.outputs), staging_(projections.layers[0].op, geometry, setup), gate_(projections.gate) {
    double time = 0;
    for (const Layer& layer : projections.layers) time += product_time(layer.op);
    threads_ = threads_for(time, setup);
    const bool by_rows = rows_ >= int64_t{kFewestThreadRows} * threads_;
    const int64_t bands = round_up(divide_up<int64_t>(rows_, kMostBandRows), by_rows ? threads_ : 1);
    band_rows_ = static_cast<int>(divide_up(rows_, bands));
    shares_ = by_rows ? 1 : threads_;

    for (const Layer& layer : projections.layers) {
      const MatrixForm& form = *select_matrix(layer.op, setup);
      members_.push_back({&form.id, form.make(layer, {setup, staging_, band_rows_, projections.streams})});
      const Matrix& matrix = *members_.back().matrix;
      if (!gate_ || members_.size() == 1) panels_ += matrix.panels();
      matrix_bytes_ = std::max(matrix_bytes_, round_up(matrix.scratch_bytes(), kAlignment));
    }
    staged_bytes_ = staging_.scratch_bytes(band_rows_);
    thread_bytes_ = matrix_bytes_ + staged_bytes_;
    if (!gate_) return;
    const int width = members_[0].matrix->channels({0, 1}).size();
    gated_panels_ = std::min(divide_up(kGatedValues, band_rows_ * width), panels_);
    thread_bytes_ += round_up(sizeof(float) * band_rows_ * gated_panels_ * width + kReadSlack, kAlignment);
  }

  size_t scratch_bytes() const override { return threads_ * thread_bytes_; }
  bool reads(size_t input) const override {
    return input == 0 || members_[(input - 1) / kLayerInputs].matrix->reads((input - 1) % kLayerInputs + 1);
  }

  void run(const ir::Arguments& arguments) override {
    for (const Member& member : members_) member.id->note_run();
    const int64_t tasks = divide_up<int64_t>(rows_, band_rows_) * shares_;
    const auto run_task = [&](int64_t task, int thread) {
      const int64_t share = task % shares_;
      const Span panels{static_cast<int>(panels_ * share / shares_), static_cast<int>(panels_ * (share + 1) / shares_)};
      run_band(arguments, task / shares_ * band_rows_, panels, arguments.scratch + thread * thread_bytes_);
    };
    if (threads_ > 1) return arguments.pool.run(tasks, run_task);
    for (int64_t task = 0; task < tasks; ++task) run_task(task, 0);
  }

 private:
  struct Member {
    const compute::KernelId* id;
    std::unique_ptr<Matrix> matrix;
  };

  // Panels are counted through all of the layers.
  void run_band(const ir::Arguments& arguments, int64_t first_row, Span panels, std::byte* scratch) const {
    const Interval rows{first_row, std::min(first_row + band_rows_, rows_)};
    // Clearing it would take longer than quantizing a row does.
    alignas(compute::DynamicQuantization) std::array<std::byte, kMostBandRows * sizeof(compute::DynamicQuantization)>
        room;
    auto* quantizations = reinterpret_cast<compute::DynamicQuantization*>(room.data());
    const StagedRows staged{
        staging_.present(arguments.input<std::byte>(), rows, scratch + matrix_bytes_, quantizations),
        static_cast<int>(rows.size()), quantizations};
    const auto own_arguments = [&](size_t layer) {
      return ir::Arguments{arguments.inputs.subspan(layer * kLayerInputs), arguments.outputs.subspan(gate_ ? 0 : layer),
                           scratch, arguments.pool};
    };
    if (gate_) return run_gated(staged, first_row, panels, own_arguments(0), own_arguments(1));
    for (size_t layer = 0; layer < members_.size(); ++layer) {
      const Matrix& matrix = *members_[layer].matrix;
      const int count = matrix.panels();
      const Span own{std::max(panels.begin, 0), std::min(panels.end, count)};
      panels = {panels.begin - count, panels.end - count};
      if (own.size() <= 0) continue;
      const ir::Arguments layer_arguments = own_arguments(layer);
      matrix.multiply(staged, own, layer_arguments,
                      matrix.epilogue().destination(layer_arguments).from_pixel(first_row));
    }
  }

  void run_gated(const StagedRows& staged, int64_t first_row, Span panels, const ir::Arguments& of_gates,
                 const ir::Arguments& of_values) const {
    constexpr ptrdiff_t kSize = sizeof(float);
    const Matrix& gates = *members_[0].matrix;
    const compute::Destination to = gates.epilogue().destination(of_gates).from_pixel(first_row);
    std::byte* values = of_gates.scratch + matrix_bytes_ + staged_bytes_;
    for (int first = panels.begin; first < panels.end; first += gated_panels_) {
      const Span own{first, std::min(first + gated_panels_, panels.end)};
      const Span channels = gates.channels(own);
      gates.multiply(staged, own, of_gates, to);
      members_[1].matrix->multiply(staged, own, of_values, {values - channels.begin * kSize, channels.size() * kSize});
      compute::apply_gate(gate_.value_or(compute::Gate{}),
                          {reinterpret_cast<float*>(to.output) + channels.begin, to.pitch / kSize},
                          {reinterpret_cast<float*>(values), channels.size()}, staged.count, channels.size());
    }
  }

  int64_t rows_;
  Staging staging_;
  std::optional<compute::Gate> gate_;
  std::vector<Member> members_;
  int threads_ = 1;
  int band_rows_ = 0;
  int shares_ = 1;
  int panels_ = 0;
  int gated_panels_ = 0;
  // A thread's scratch holds what a matrix needs, the staged rows, and then the values of a gated pair.
  size_t matrix_bytes_ = 0;
  size_t staged_bytes_ = 0;
  size_t thread_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> compile_projections(const Projections& projections, const Setup& setup) {
  return std::make_unique<ProjectionsStep>(projections, Geometry::of_matrix(projections.layers[0].op), setup);
}

std::unique_ptr<Step> make_matrix_step(const Layer& layer, const Setup& setup) {
  const MatrixForm* form = select_matrix(layer.op, setup);
  return form == nullptr || form->is_plain ? nullptr : compile_projections({{layer}, std::nullopt}, setup);
}

}  // namespace fastlite::steps::gemm
