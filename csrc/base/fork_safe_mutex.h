#pragma once

#include <atomic>
#include <mutex>
#include <new>

#include "platform/platform.h"

namespace fastlite {

// A mutex that is free in the child of a fork, even if a thread that the child lacks was holding it.
class ForkSafeMutex {
 public:
  void lock() {
    const int now = platform::fork_generation();
    for (int seen = generation_.load(); seen != now; seen = generation_.load()) {
      if (seen == kRenewing || !generation_.compare_exchange_strong(seen, kRenewing)) continue;
      new (&mutex_) std::mutex;
      generation_.store(now);
    }
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  static constexpr int kRenewing = -1;

  std::mutex mutex_;
  std::atomic<int> generation_{platform::fork_generation()};
};

}  // namespace fastlite
