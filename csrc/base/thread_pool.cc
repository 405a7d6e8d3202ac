#include "base/thread_pool.h"

#include <algorithm>
#include <utility>

#include "base/team.h"

namespace fastlite {
namespace {

constexpr int64_t kRangesPerThread = 4;
constexpr int64_t kGrainsPerRange = 8;
constexpr int64_t kSpreadDiscount = 4;

}  // namespace

ThreadPool::~ThreadPool() {
  if (team_ != nullptr) delete live_team();
}

// A team inherited through fork is abandoned: its threads do not exist here, so they cannot be joined.
Team* ThreadPool::live_team() {
  if (fork_generation_ != platform::fork_generation()) team_ = nullptr;
  return team_;
}

void ThreadPool::run(int64_t tasks, FunctionRef<void(int64_t, int)> body) {
  last_was_spread_ = threads_ > 1 && tasks > 1;
  if (!last_was_spread_) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  if (live_team() == nullptr) {
    fork_generation_ = platform::fork_generation();
    team_ = new Team(threads_);
  }
  Crew& crew = team_->engage();
  if (invoking_ && !std::exchange(invoke_has_spread_, true)) crew.expect_rounds(true);
  crew.lead(tasks, body);
  if (!invoking_) team_->release();
}

void ThreadPool::split_among_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body) {
  // After a spread call the data is in several caches, and gathering it in one costs more than a small task does.
  const int64_t shortest = std::max<int64_t>(last_was_spread_ ? grain / kSpreadDiscount : grain, 1);
  if (count < 2 * shortest) {
    last_was_spread_ = false;
    if (count > 0) body(0, count, 0);
    return;
  }
  int64_t ranges = std::min<int64_t>(count / shortest, threads_);
  if (ranges == threads_)
    ranges *= std::clamp<int64_t>(count / shortest / (threads_ * kGrainsPerRange), 1, kRangesPerThread);
  run(ranges, [body, count, ranges](int64_t range, int thread) {
    body(count * range / ranges, count * (range + 1) / ranges, thread);
  });
}

void ThreadPool::with_threads_ready(FunctionRef<void()> work) {
  if (threads_ == 1 || invoking_) return work();
  // Waking takes tens of microseconds, so it starts now if the last invoke had use for the threads.
  if (std::exchange(invoke_has_spread_, false) && live_team() != nullptr) team_->engage().wake();
  const auto finish = [this] {
    invoking_ = false;
    if (team_ != nullptr && live_team() != nullptr) team_->release();
  };
  invoking_ = true;
  try {
    work();
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

}  // namespace fastlite
