#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace fastlite {

class Team;

// An interpreter's threads, shared by its kernels and delegates. They start on first use, and again after fork. If
// the system will not start them all, the tasks run on fewer.
class ThreadPool {
 public:
  explicit ThreadPool(int threads = 1) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls body(task, thread) for each task in [0, tasks), with `thread` below threads(). Each thread starts on a
  // contiguous share of the tasks and then steals. The body must not throw or use the pool.
  void run(int64_t tasks, FunctionRef<void(int64_t task, int thread)> body);

  // Calls body(begin, end, thread) on ranges that cover [0, count), none much shorter than `grain`: choose it so that
  // a range is worth a few microseconds. Small counts run on the caller.
  void split(int64_t count, int64_t grain, FunctionRef<void(int64_t begin, int64_t end, int thread)> body) {
    if (threads_ > 1) {
      split_among_threads(count, grain, body);
    } else if (count > 0) {
      body(0, count, 0);
    }
  }

  // Calls `work`, which is one invoke, on this thread. The others stay awake between its calls of `run` and `split`,
  // and go to sleep soon after it.
  void with_threads_ready(FunctionRef<void()> work);

 private:
  Team* live_team();
  void split_among_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body);

  int threads_;
  int fork_generation_ = 0;
  Team* team_ = nullptr;  // owned; a plain pointer keeps pools of one thread free to make
  bool invoking_ = false;
  bool invoke_has_spread_ = false;
  bool last_was_spread_ = false;
};

}  // namespace fastlite
