#include "base/team.h"

#include <thread>

namespace fastlite {
namespace {

constexpr uint32_t kDismissed = UINT32_MAX;
// A few microseconds: about what it costs to move a task's data to another core.
constexpr int kSpinsBeforeStealing = 256;
// Lets the others run where there are more threads than cores.
constexpr int kSpinsBeforeYielding = 4096;

// Spins until `done`, and calls `steal` once if that takes long.
void wait(const auto& done, const auto& steal) {
  for (int spins = 0; !done(); spins += spins < kSpinsBeforeYielding ? 1 : 0) {
    if (spins == kSpinsBeforeStealing) steal();
    if (spins == kSpinsBeforeYielding) std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#elif defined(__arm__)
    asm volatile("yield");
#endif
  }
}

}  // namespace

void Team::reset() {
  rounds_ = 0;
  round_.store({}, std::memory_order_relaxed);
  for (Member& member : members_) member.taken.store({}, std::memory_order_relaxed);
}

// Whoever takes a task holds the round open, so the body is still that round's.
bool Team::run_task(Stamp round, int owner, int thread) {
  const auto first_of = [&](int member) { return int64_t{round.count} * member / std::ssize(members_); };
  std::atomic<Stamp>& taken = members_[owner].taken;
  Stamp seen = taken.load(std::memory_order_relaxed);
  uint32_t next = 0;
  do {
    next = seen.round == round.round ? seen.count : 0;
    if (seen.round > round.round || first_of(owner) + next >= first_of(owner + 1)) return false;
  } while (!taken.compare_exchange_weak(seen, {round.round, next + 1}, std::memory_order_relaxed));
  (*body_)(first_of(owner) + next, thread);
  std::atomic<uint32_t>& count = members_[thread].finished;
  count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  return true;
}

void Team::run_leftovers(Stamp round, int thread) {
  for (int owner = 0; owner < std::ssize(members_); ++owner) {
    while (run_task(round, owner, thread)) {
    }
  }
}

uint32_t Team::finished() const {
  uint32_t total = 0;
  for (const Member& member : members_) total += member.finished.load(std::memory_order_acquire);
  return total;
}

void Team::serve(int thread) {
  for (Stamp round{}; round.round != kDismissed;) {
    while (run_task(round, thread, thread)) {
    }
    const Stamp last = round;
    wait([&] { return (round = round_.load(std::memory_order_acquire)) != last; },
         [&] { run_leftovers(last, thread); });
  }
}

void Team::lead(int64_t tasks, Body body) {
  const Stamp round{++rounds_, static_cast<uint32_t>(tasks)};
  issued_ += round.count;
  body_ = body;
  round_.store(round, std::memory_order_release);
  while (run_task(round, 0, 0)) {
  }
  wait([&] { return finished() == issued_; }, [&] { run_leftovers(round, 0); });
}

void Team::dismiss() { round_.store({kDismissed, 0}, std::memory_order_release); }

}  // namespace fastlite
