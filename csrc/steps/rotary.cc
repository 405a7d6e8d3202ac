#include "steps/rotary.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "steps/elementwise/map_step.h"

namespace fastlite::steps {
namespace {

class RotaryStep final : public Step {
 public:
  explicit RotaryStep(Rotary rotary) : outer_(std::move(rotary.rows)) {
    std::ranges::sort(outer_, std::greater(), [](const Rotary::Axis& axis) { return axis.strides.output; });
    const Rotary::Axis inner = outer_.empty() ? Rotary::Axis{} : outer_.back();
    if (!outer_.empty()) outer_.pop_back();
    for (const Rotary::Axis& axis : outer_) runs_ *= axis.size;
    run_ = {.count = inner.size,
            .pitches = inner.strides,
            .half = rotary.half,
            .second_angles = rotary.repeats_angles ? rotary.half : 0};
  }

  void run(const ir::Arguments& arguments) override {
    const int64_t grain = divide_up(kCheapGrain / 4, run_.count * run_.half);
    arguments.pool.split(runs_, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t index = begin; index < end; ++index) rotate(arguments, index);
    });
  }

 private:
  void rotate(const ir::Arguments& arguments, int64_t index) const {
    compute::RotaryRows rows = run_;
    rows.input = arguments.input<float>(0);
    rows.cosines = arguments.input<float>(1);
    rows.sines = arguments.input<float>(2);
    rows.output = arguments.output<float>();
    for (const auto& [size, strides] : std::views::reverse(outer_)) {
      const int64_t along = std::exchange(index, index / size) % size;
      rows.input += along * strides.input;
      rows.cosines += along * strides.cosines;
      rows.sines += along * strides.sines;
      rows.output += along * strides.output;
    }
    compute::rotate(rows);
  }

  std::vector<Rotary::Axis> outer_;
  int64_t runs_ = 1;
  compute::RotaryRows run_;
};

}  // namespace

std::unique_ptr<Step> compile_rotary(Rotary rotary) { return std::make_unique<RotaryStep>(std::move(rotary)); }

}  // namespace fastlite::steps
