#include "base/big_cores.h"

#if defined(__linux__) && (defined(__aarch64__) || defined(__arm__))

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <utility>
#include <vector>

#include "base/error.h"

namespace fastlite {
namespace {

// The scheduler's own measure of a core's speed, or 0 where it has none.
int capacity(int core) {
  int value = 0;
  std::ifstream(text("/sys/devices/system/cpu/cpu", core, "/cpu_capacity")) >> value;
  return value;
}

cpu_set_t without_little_cores(cpu_set_t cores, int threads) {
  if (CPU_COUNT(&cores) <= threads) return cores;
  std::vector<std::pair<int, int>> ranked;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores)) ranked.emplace_back(capacity(core), core);
  }
  std::ranges::sort(ranked, std::greater());
  // Clusters of the same core differ a little in clock rate.
  const int enough = ranked[threads - 1].first * 3 / 4;
  for (const auto& [speed, core] : ranked) {
    if (speed < enough) CPU_CLR(core, &cores);
  }
  return cores;
}

}  // namespace

// A thread inherits its starter's affinity, so the caller's is narrowed for a moment.
void start_on_big_cores(int threads, FunctionRef<void()> start) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return start();
  const cpu_set_t big = without_little_cores(allowed, threads);
  const bool narrowed = !CPU_EQUAL(&big, &allowed) && sched_setaffinity(0, sizeof(big), &big) == 0;
  start();
  if (narrowed) sched_setaffinity(0, sizeof(allowed), &allowed);
}

}  // namespace fastlite

#else

void fastlite::start_on_big_cores(int /*threads*/, FunctionRef<void()> start) { start(); }

#endif
