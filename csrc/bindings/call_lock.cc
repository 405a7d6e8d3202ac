#include "bindings/call_lock.h"

#include <set>

#include "base/error.h"
#include "bindings/bindings.h"
#include "bindings/gil.h"

namespace fastlite::bindings {
namespace {

// An endless invoke in another thread must not stop a fork for good.
constexpr PY_TIMEOUT_T kForkPatienceMicroseconds = 10'000'000;
// A signal does not end a wait on Windows, nor anywhere if another thread receives it.
constexpr PY_TIMEOUT_T kPollMicroseconds = 100'000;

std::set<CallLock*>& all_locks() {
  static auto* const locks = new std::set<CallLock*>;  // interpreters may outlive static destructors
  return *locks;
}

thread_local std::vector<std::shared_ptr<CallLock>> held_for_fork;

}  // namespace

CallLock::CallLock() { all_locks().insert(this); }
CallLock::~CallLock() { all_locks().erase(this); }

bool CallLock::wait(PY_TIMEOUT_T microseconds) {
  const Thread me = PyThread_get_thread_ident();
  FL_CHECK(!abandoned_, "Another thread was running this interpreter when the process forked; make a new one");
  FL_CHECK(owner_ != me, "An interpreter cannot be used from inside one of its own calls");
  const std::unique_ptr<void, decltype(&PyThread_free_lock)> turn(PyThread_allocate_lock(), PyThread_free_lock);
  if (!turn) throw std::bad_alloc();
  PyThread_acquire_lock(turn.get(), NOWAIT_LOCK);
  waiters_.push_back({me, turn.get()});

  PyLockStatus status = PY_LOCK_FAILURE;
  bool interrupted = false;
  for (PY_TIMEOUT_T waited = 0;
       status != PY_LOCK_ACQUIRED && !interrupted && (microseconds < 0 || waited < microseconds);) {
    without_gil([&] { status = PyThread_acquire_lock_timed(turn.get(), kPollMicroseconds, 1); });
    if (status == PY_LOCK_FAILURE) waited += kPollMicroseconds;
    interrupted = status != PY_LOCK_ACQUIRED && PyErr_CheckSignals() != 0;
  }
  // The turn may have come after the wait ended.
  const bool mine = std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.turn == turn.get(); }) == 0;
  if (interrupted) {
    if (mine) unlock();
    throw py::error_already_set();
  }
  return mine;
}

void CallLock::hand_over() {
  const Waiter next = waiters_.front();
  waiters_.erase(waiters_.begin());
  owner_ = next.thread;
  PyThread_release_lock(next.turn);
}

void CallLock::before_fork() {
  const Thread me = PyThread_get_thread_ident();
  std::vector<std::shared_ptr<CallLock>> locks;
  for (CallLock* lock : all_locks()) locks.push_back(lock->shared_from_this());
  for (const auto& lock : locks) {
    if (lock->owner_ == me || lock->abandoned_) continue;
    if (lock->owner_ == kNobody) {
      lock->owner_ = me;
    } else if (!lock->wait(kForkPatienceMicroseconds)) {
      continue;
    }
    held_for_fork.push_back(lock);
  }
}

void CallLock::after_fork(bool in_child) {
  if (in_child) {
    for (CallLock* lock : all_locks()) {
      lock->waiters_.clear();
      lock->abandoned_ = lock->owner_ != kNobody && lock->owner_ != PyThread_get_thread_ident();
    }
  }
  for (const auto& lock : held_for_fork) lock->unlock();
  held_for_fork.clear();
}

}  // namespace fastlite::bindings
