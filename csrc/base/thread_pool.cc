#include "base/thread_pool.h"

#include <pthread.h>
#include <pthreadpool.h>

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "base/big_cores.h"
#include "base/denormals.h"
#include "base/team.h"

namespace fastlite {
namespace {

constexpr int64_t kRangesPerThread = 4;
constexpr int64_t kGrainsPerRange = 8;
constexpr int64_t kSpreadDiscount = 4;

// pthreadpool is not instrumented, so ThreadSanitizer is told how it orders tasks against their caller.
#ifdef __SANITIZE_THREAD__
void announce(void* event) { __tsan_release(event); }
void observe(void* event) { __tsan_acquire(event); }
#else
void announce(void* /*event*/) {}
void observe(void* /*event*/) {}
#endif

int fork_generation() {
  static int generation = 0;
  static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  static_cast<void>(registered);
  return generation;
}

void parallelize(pthreadpool* pool, int64_t tasks, Team::Body body) {
  const auto call = [](void* context, size_t thread, size_t task) {
    auto* const started = static_cast<Team::Body*>(context);
    observe(started);
    (*started)(static_cast<int64_t>(task), static_cast<int>(thread));
    announce(started + 1);  // a second address, so that tasks are not ordered among themselves
  };
  announce(&body);
  // Workers round as the caller does, so that results do not depend on who ran a task.
  pthreadpool_parallelize_1d_with_thread(pool, call, &body, static_cast<size_t>(tasks),
                                         FlushDenormals::active() ? PTHREADPOOL_FLAG_DISABLE_DENORMALS : 0);
  observe(&body + 1);
}

}  // namespace

// A pool inherited through fork is abandoned: its threads do not exist here, so it cannot be joined.
ThreadPool::~ThreadPool() {
  delete team_;
  if (pool_ != nullptr && fork_generation_ == fork_generation()) pthreadpool_destroy(pool_);
}

pthreadpool* ThreadPool::handle() {
  if (threads_ > 1 && (pool_ == nullptr || fork_generation_ != fork_generation())) {
    fork_generation_ = fork_generation();
    start_on_big_cores(threads_, [this] { pool_ = pthreadpool_create(static_cast<size_t>(threads_)); });
    if (pool_ == nullptr) throw std::bad_alloc();
  }
  return pool_;
}

void ThreadPool::run(int64_t tasks, FunctionRef<void(int64_t, int)> body) {
  last_was_spread_ = threads_ > 1 && tasks > 1;
  if (!last_was_spread_) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  ++spread_calls_;
  if (team_ready_) {
    team_->lead(tasks, body);
  } else {
    parallelize(handle(), tasks, body);
  }
}

void ThreadPool::split_among_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body) {
  // After a spread call the data is in several caches, and gathering it in one costs more than a small task does.
  const int64_t shortest = std::max<int64_t>(team_ready_ && last_was_spread_ ? grain / kSpreadDiscount : grain, 1);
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
  if (threads_ == 1 || team_ready_) return work();
  if (team_ == nullptr) team_ = new Team(threads_);
  team_->reset();
  std::exception_ptr failure;
  bool started = false;
  // Each other thread stays in its first task until dismissed, so one is always left for the caller.
  parallelize(handle(), threads_, [&](int64_t /*task*/, int thread) {
    if (thread != 0) return team_->serve(thread);
    if (std::exchange(started, true)) return;
    team_ready_ = true;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    team_ready_ = false;
    team_->dismiss();
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fastlite
