#include "base/crew.h"

#include <cfenv>

#include "base/denormals.h"

namespace fastlite {
namespace {

// A few microseconds: about what it costs to move a task's data to another core.
constexpr int kSpinsBeforeStealing = 256;
constexpr int kSpinsPerClockReading = 32;
// Lets the others run where there are more threads than cores.
constexpr int64_t kYieldAfterNs = 30'000;
// Bridges the gap between back-to-back calls from Python, and costs little at a video's frame rate.
constexpr int64_t kSleepAfterNs = 80'000;
// Bridges the operators of one invoke that run on a single thread.
constexpr int64_t kSleepWithinInvokeAfterNs = 1'000'000;
// Where address space is limited, stacks must leave some for the program.
constexpr size_t kHeadroomBytes = size_t{16} << 20;

// False if `done` is not true within that many spins.
bool spin(int spins, const auto& done) {
  for (; spins > 0; --spins) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#elif defined(__arm__)
    asm volatile("yield");
#endif
  }
  return false;
}

// Spins until `done`, and calls `steal` once if that takes long. False if it stopped because `is_too_long(ns)`.
bool wait(const auto& done, const auto& steal, const auto& is_too_long) {
  if (spin(kSpinsBeforeStealing, done)) return true;
  steal();
  for (const int64_t start = platform::now_ns(); !spin(kSpinsPerClockReading, done);) {
    const int64_t waited = platform::now_ns() - start;
    if (is_too_long(waited)) return false;
    if (waited > kYieldAfterNs) platform::yield_thread();
  }
  return true;
}

}  // namespace

Crew::Crew(int threads) : members_(threads) {
  workers_.reserve(threads);
  void* const headroom = platform::map_pages(kHeadroomBytes, false);
  if (headroom == nullptr) return;
  for (; size_ < threads; ++size_) {
    auto worker = platform::Thread::start([this, thread = size_] { serve(thread); }, threads);
    if (!worker) break;
    workers_.push_back(std::move(worker));
  }
  platform::unmap_pages(headroom, kHeadroomBytes);
}

Crew::~Crew() {
  round_.store({kDismissed, 0});
  wake();
  workers_.clear();
}

// Whoever takes a task holds the round open, so the body is still that round's.
bool Crew::run_task(Stamp round, int owner, int thread) {
  // Rounding up gives the leader a share of the smallest round.
  const auto first_of = [&](int member) { return (int64_t{round.count} * member + size_ - 1) / size_; };
  std::atomic<Stamp>& taken = members_[owner].taken;
  Stamp seen = taken.load(std::memory_order_relaxed);
  uint32_t next = 0;
  do {
    next = seen.round == round.round ? seen.count : 0;
    if (seen.round > round.round || first_of(owner) + next >= first_of(owner + 1)) return false;
  } while (!taken.compare_exchange_weak(seen, {round.round, next + 1}, std::memory_order_relaxed));
  {
    // Workers round as the leader does, so that results do not depend on who ran a task.
    std::optional<FlushDenormals> flush;
    if (thread != 0 && flushes_denormals_) flush.emplace();
    (*body_)(first_of(owner) + next, thread);
  }
  std::atomic<uint32_t>& count = members_[thread].finished;
  count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  return true;
}

void Crew::run_leftovers(Stamp round, int thread) {
  for (int owner = 0; round.count > 0 && owner < size_; ++owner) {
    while (run_task(round, owner, thread)) {
    }
  }
}

uint32_t Crew::finished() const {
  uint32_t total = 0;
  for (const Member& member : members_) total += member.finished.load(std::memory_order_acquire);
  return total;
}

void Crew::serve(int thread) {
  std::fesetenv(FE_DFL_ENV);  // a thread inherits its starter's treatment of denormals
  const auto is_too_long = [this](int64_t waited) {
    return waited > kSleepAfterNs &&
           (waited > kSleepWithinInvokeAfterNs || !expects_rounds_.load(std::memory_order_relaxed));
  };
  for (Stamp round{};;) {
    const Stamp last = round;
    const auto is_new = [&] { return (round = round_.load(std::memory_order_acquire)) != last; };
    while (!wait(is_new, [&] { run_leftovers(last, thread); }, is_too_long)) sleep_after(last);
    if (round.round == kDismissed) return;
    while (run_task(round, thread, thread)) {
    }
  }
}

// The leader stores the round and then reads `sleepers_`, and this does the opposite, so one of them sees the other.
void Crew::sleep_after(Stamp round) {
  std::unique_lock lock(mutex_);
  sleepers_.fetch_add(1);
  if (round_.load() == round) woken_.wait(lock);
}

void Crew::wake() {
  if (sleepers_.load() == 0) return;
  {
    const std::scoped_lock lock(mutex_);
    sleepers_.store(0);
  }
  woken_.notify_all();
}

void Crew::lead(int64_t tasks, Body body) {
  const Stamp round{++rounds_, static_cast<uint32_t>(tasks)};
  issued_ += round.count;
  body_ = body;
  flushes_denormals_ = FlushDenormals::active();
  round_.store(round);
  wake();
  while (run_task(round, 0, 0)) {
  }
  wait([&] { return finished() == issued_; }, [&] { run_leftovers(round, 0); }, [](int64_t) { return false; });
}

}  // namespace fastlite
