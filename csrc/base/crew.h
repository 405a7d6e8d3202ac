#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "platform/platform.h"

namespace fastlite {

// Worker threads, to which their leader hands rounds of tasks. Cores may be hundreds of nanoseconds apart, so a round
// touches few shared cache lines, and each thread keeps to its own share of the tasks, and so of the data, unless
// another falls behind. The leader never waits for a worker to wake.
class Crew {
 public:
  using Body = FunctionRef<void(int64_t task, int thread)>;

  // Counting the leader. It has fewer if the system will not start them all.
  explicit Crew(int threads);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  // Runs fewer than 2^32 tasks, with the caller as thread 0.
  void lead(int64_t tasks, Body body);
  // Whether more rounds are about to come, so that idle workers should wait longer before they sleep.
  void expect_rounds(bool expected) { expects_rounds_.store(expected, std::memory_order_relaxed); }
  void wake();
  // Whether it has run out of numbers for rounds, and must be replaced.
  bool is_spent() const { return rounds_ == kDismissed - 1; }

 private:
  // Two lines, since CPUs fetch them in pairs.
  static constexpr size_t kApart = 128;
  static constexpr uint32_t kDismissed = UINT32_MAX;

  // A round's number with a count.
  struct alignas(8) Stamp {
    uint32_t round;
    uint32_t count;
    bool operator==(const Stamp&) const = default;
  };
  struct alignas(kApart) Member {
    std::atomic<Stamp> taken{};         // of this member's share
    std::atomic<uint32_t> finished{0};  // by this member, in all rounds
  };

  void serve(int thread);
  void sleep_after(Stamp round);
  bool run_task(Stamp round, int owner, int thread);
  void run_leftovers(Stamp round, int thread);
  uint32_t finished() const;

  std::vector<Member> members_;
  int size_ = 1;                                // of the members that have a thread
  alignas(kApart) std::atomic<Stamp> round_{};  // counts its tasks
  std::optional<Body> body_;
  bool flushes_denormals_ = false;
  alignas(kApart) uint32_t rounds_ = 0;
  uint32_t issued_ = 0;  // tasks, in all rounds
  std::atomic<int> sleepers_{0};
  alignas(kApart) std::atomic<bool> expects_rounds_{false};
  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<std::unique_ptr<platform::Thread>> workers_;
};

}  // namespace fastlite
