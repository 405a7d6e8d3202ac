#include "bindings/gil.h"

#include <cstdint>
#include <utility>

#include "base/denormals.h"
#include "bindings/errors.h"
#include "platform/platform.h"

namespace fastlite::bindings {
namespace {

// Each poll may wait 5 ms for the GIL.
constexpr int64_t kPollNanoseconds = 200'000'000;

struct Released {
  PyThreadState* thread;
  int64_t next_poll = 0;
};

thread_local Released* released = nullptr;

// When Python is exiting, it ends a daemon thread that asks for the GIL by unwinding its stack. That would run our
// destructors without the GIL, so the thread sleeps instead.
void sleep_if_ended(FunctionRef<void()> c_call) {
  try {
    c_call();
  } catch (...) {
    platform::sleep_forever();
  }
}

void take_gil(PyThreadState* thread) {
  sleep_if_ended([&] { PyEval_RestoreThread(thread); });
}

std::exception_ptr attempt(FunctionRef<void()> body) {
  try {
    body();
  } catch (const std::exception&) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

void without_gil(FunctionRef<void()> body) {
  Released mine{PyEval_SaveThread()};
  Released* const outer = std::exchange(released, &mine);
  const std::exception_ptr failure = attempt(body);
  released = outer;
  take_gil(mine.thread);
  if (failure) std::rethrow_exception(failure);
}

void with_gil(FunctionRef<void()> body) {
  Released* const current = std::exchange(released, nullptr);
  if (current == nullptr) {
    body();
    return;
  }
  // An invoke flushes denormals to zero, which Python and NumPy do not expect.
  const FlushDenormals keep(false);
  take_gil(current->thread);
  const std::exception_ptr failure = attempt(body);
  PyEval_SaveThread();
  released = current;
  if (failure) std::rethrow_exception(failure);
}

py::object call_python(py::handle function, const py::tuple& arguments) {
  PyObject* result = nullptr;
  sleep_if_ended([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  return checked(result);
}

void poll_signals() {
  Released* const current = released;
  if (current == nullptr) return;
  const int64_t now = platform::coarse_now_ns();
  if (now < current->next_poll) return;
  if (std::exchange(current->next_poll, now + kPollNanoseconds) == 0) return;
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
}

}  // namespace fastlite::bindings
