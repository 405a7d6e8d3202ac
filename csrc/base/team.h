#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/function_ref.h"

namespace fastlite {

// Hands rounds of tasks from a leader to threads that spin in `serve`. Cores may be hundreds of nanoseconds apart, so a
// round touches few shared cache lines, and each thread keeps to its own share of the tasks, and so of the data,
// unless another falls behind.
class Team {
 public:
  using Body = FunctionRef<void(int64_t task, int thread)>;

  explicit Team(int threads) : members_(threads) {}

  // Only while nobody serves.
  void reset();
  // For the threads from 1 on; returns after `dismiss`.
  void serve(int thread);
  // These two are for thread 0. It does the tasks, fewer than 2^32, itself if nobody else comes.
  void lead(int64_t tasks, Body body);
  void dismiss();

 private:
  // Two lines, since CPUs fetch them in pairs.
  static constexpr size_t kApart = 128;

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

  bool run_task(Stamp round, int owner, int thread);
  void run_leftovers(Stamp round, int thread);
  uint32_t finished() const;

  std::vector<Member> members_;
  alignas(kApart) std::atomic<Stamp> round_{};  // counts its tasks
  std::optional<Body> body_;
  alignas(kApart) uint32_t rounds_ = 0;
  uint32_t issued_ = 0;  // tasks, in all rounds
};

}  // namespace fastlite
