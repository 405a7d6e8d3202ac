#include "bindings/gil.h"

#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <utility>

#include "bindings/bindings.h"

namespace fastlite::bindings {
namespace {

// Each poll may wait 5 ms for the GIL.
constexpr int64_t kPollMilliseconds = 200;

struct Released {
  PyThreadState* thread;
  int64_t next_poll = 0;
};

thread_local Released* released = nullptr;

int64_t milliseconds() {
#ifdef CLOCK_MONOTONIC_COARSE
  constexpr clockid_t kClock = CLOCK_MONOTONIC_COARSE;  // several times cheaper to read
#else
  constexpr clockid_t kClock = CLOCK_MONOTONIC;
#endif
  timespec now{};
  clock_gettime(kClock, &now);
  return (int64_t{now.tv_sec} * 1000) + (now.tv_nsec / 1'000'000);
}

// When Python is exiting, it ends a daemon thread here by unwinding its stack. That would run our destructors without
// the GIL, so the thread sleeps instead.
void take_gil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true) pause();
  }
}

}  // namespace

void without_gil(FunctionRef<void()> body) {
  Released mine{PyEval_SaveThread()};
  Released* const outer = std::exchange(released, &mine);
  std::exception_ptr failure;
  try {
    body();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  released = outer;
  take_gil(mine.thread);
  if (failure) std::rethrow_exception(failure);
}

void poll_signals() {
  Released* const current = released;
  if (current == nullptr) return;
  const int64_t now = milliseconds();
  if (now < current->next_poll) return;
  if (std::exchange(current->next_poll, now + kPollMilliseconds) == 0) return;
  take_gil(current->thread);
  const auto failure = PyErr_CheckSignals() == 0 ? nullptr : std::make_exception_ptr(py::error_already_set());
  PyEval_SaveThread();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fastlite::bindings
