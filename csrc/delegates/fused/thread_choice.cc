#include "delegates/fused/thread_choice.h"

#include <algorithm>
#include <utility>

namespace fastlite::fused {
namespace {

// Enough to move the data to the right caches, and to wake the threads.
constexpr int kTrialRuns = 4;
// A trial is usually slower, so it is rarer where threads won clearly.
constexpr int kRunsAfterCloseCall = 250;
constexpr int kRunsAfterClearWin = 2000;

class ThreadChoice final : public ir::Executable {
 public:
  ThreadChoice(std::unique_ptr<ir::Executable> threaded, std::unique_ptr<ir::Executable> serial)
      : threaded_(std::move(threaded)), serial_(std::move(serial)) {}

  size_t scratch_bytes() const override { return std::max(threaded_->scratch_bytes(), serial_->scratch_bytes()); }
  bool reads(size_t input) const override { return threaded_->reads(input) || serial_->reads(input); }

  void run(const ir::Arguments& arguments) override {
    // A profile compares the same steps from run to run.
    if (arguments.profiler != nullptr) return run_one(prefers_threads_, arguments);
    if (--runs_left_ >= kTrialRuns) return run_one(prefers_threads_, arguments);
    const int64_t start = Profiler::now_ns();
    run_one(prefers_threads_ != in_trial_, arguments);
    best_ = std::min(best_, Profiler::now_ns() - start);
    if (runs_left_ <= 0) end_phase();
  }

 private:
  void run_one(bool threaded, const ir::Arguments& arguments) {
    if (threaded) return threaded_->run(arguments);
    ThreadPool alone;
    serial_->run({arguments.inputs, arguments.outputs, arguments.scratch, alone, arguments.profiler});
  }

  void end_phase() {
    const int64_t time = std::exchange(best_, INT64_MAX);
    in_trial_ = !in_trial_;
    if (in_trial_) {
      preferred_time_ = time;
      runs_left_ = kTrialRuns;
      return;
    }
    runs_left_ = prefers_threads_ && 2 * time > 3 * preferred_time_ ? kRunsAfterClearWin : kRunsAfterCloseCall;
    if (time < preferred_time_) prefers_threads_ = !prefers_threads_;
  }

  std::unique_ptr<ir::Executable> threaded_;
  std::unique_ptr<ir::Executable> serial_;
  bool prefers_threads_ = true;
  bool in_trial_ = false;  // of the program that is not preferred
  int runs_left_ = 2 * kTrialRuns;
  int64_t best_ = INT64_MAX;  // of this phase's last runs
  int64_t preferred_time_ = 0;
};

}  // namespace

std::unique_ptr<ir::Executable> choose_by_timing(std::unique_ptr<ir::Executable> threaded,
                                                 std::unique_ptr<ir::Executable> serial) {
  return std::make_unique<ThreadChoice>(std::move(threaded), std::move(serial));
}

}  // namespace fastlite::fused
