#include "base/thread_pool.h"

#include <pthread.h>
#include <pthreadpool.h>

#include <algorithm>
#include <new>

#include "base/denormals.h"

namespace fastlite {
namespace {

constexpr int64_t kRangesPerThread = 4;

int fork_generation() {
  static int generation = 0;
  static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  static_cast<void>(registered);
  return generation;
}

}  // namespace

// A pool inherited through fork is abandoned: its threads do not exist here, so it cannot be joined.
ThreadPool::~ThreadPool() {
  if (pool_ != nullptr && fork_generation_ == fork_generation()) pthreadpool_destroy(pool_);
}

pthreadpool* ThreadPool::handle() {
  if (threads_ > 1 && (pool_ == nullptr || fork_generation_ != fork_generation())) {
    fork_generation_ = fork_generation();
    pool_ = pthreadpool_create(static_cast<size_t>(threads_));
    if (pool_ == nullptr) throw std::bad_alloc();
  }
  return pool_;
}

void ThreadPool::run(int64_t tasks, FunctionRef<void(int64_t, int)> body) {
  if (threads_ == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const auto call = [](void* context, size_t thread, size_t task) {
    (*static_cast<decltype(body)*>(context))(static_cast<int64_t>(task), static_cast<int>(thread));
  };
  // Workers round as the caller does, so that results do not depend on who ran a task.
  pthreadpool_parallelize_1d_with_thread(handle(), call, &body, static_cast<size_t>(tasks),
                                         FlushDenormals::active() ? PTHREADPOOL_FLAG_DISABLE_DENORMALS : 0);
}

void ThreadPool::split_among_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body) {
  int64_t ranges = std::min(count / std::max<int64_t>(grain, 1), threads_ * kRangesPerThread);
  if (ranges > threads_) ranges -= ranges % threads_;
  run(ranges, [&](int64_t range, int thread) { body(count * range / ranges, count * (range + 1) / ranges, thread); });
}

}  // namespace fastlite
