// Linux and macOS.
#ifndef _WIN32

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <utility>
#include <vector>

#ifdef __APPLE__
#include <pthread/qos.h>
#include <sys/sysctl.h>
#else
#include <malloc.h>
#include <sys/auxv.h>
#endif

#include "platform/platform.h"
#include "platform/replace_file.h"

namespace fastlite::platform {
namespace {

constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;
constexpr size_t kLongestTransfer = size_t{1} << 30;  // some systems refuse to read or write 2 GiB at once

[[noreturn]] void throw_reason(int error) { throw std::runtime_error(std::generic_category().message(error)); }

bool write_all(int file, std::string_view rest) {
  while (!rest.empty()) {
    const ssize_t count = write(file, rest.data(), std::min(rest.size(), kLongestTransfer));
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) rest.remove_prefix(count);
  }
  return true;
}

void advise(std::span<const std::byte> bytes, int advice) {
  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = (address + page - 1) / page * page;
  const uintptr_t last = (address + bytes.size()) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, advice);
}

uint64_t modified_ns(const struct stat& status) {
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  return (static_cast<uint64_t>(time.tv_sec) * kNanosecondsPerSecond) + time.tv_nsec;
}

int64_t read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (now.tv_sec * kNanosecondsPerSecond) + now.tv_nsec;
}

#ifdef __APPLE__
// 0 for a name that the system lacks. The machine is little-endian, so a narrower value fills the low bytes.
uint64_t system_value(const char* name) {
  uint64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}
#endif

#if defined(__linux__) && (defined(__aarch64__) || defined(__arm__))
void keep_off_little_cores(pthread_t thread, int team_size) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) <= team_size) return;
  std::vector<std::pair<int, int>> ranked;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &cores)) continue;
    int speed = 0;  // the scheduler's own measure, where it has one
    std::ifstream("/sys/devices/system/cpu/cpu" + std::to_string(core) + "/cpu_capacity") >> speed;
    ranked.emplace_back(speed, core);
  }
  std::ranges::sort(ranked, std::greater());
  // Clusters of the same core differ a little in clock rate.
  const int enough = ranked[team_size - 1].first * 3 / 4;
  for (const auto& [speed, core] : ranked) {
    if (speed < enough) CPU_CLR(core, &cores);
  }
  pthread_setaffinity_np(thread, sizeof cores, &cores);
}
#else
void keep_off_little_cores(pthread_t /*thread*/, int /*team_size*/) {}
#endif

struct PosixThread final : Thread {
  ~PosixThread() override {
    if (started) pthread_join(handle, nullptr);
  }
  std::function<void()> function;
  pthread_t handle{};
  bool started = false;
};

}  // namespace

void* map_pages(size_t bytes, [[maybe_unused]] bool present) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS;
#ifdef MAP_POPULATE
  if (present) flags |= MAP_POPULATE;
#endif
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

void unmap_pages(void* pages, size_t bytes) { munmap(pages, bytes); }

void populate_pages([[maybe_unused]] std::span<const std::byte> bytes) {
#ifdef MADV_POPULATE_WRITE
  advise(bytes, MADV_HUGEPAGE);
  advise(bytes, MADV_POPULATE_WRITE);
  // Or the system would fill discarded pages again, to make huge ones of them.
  advise(bytes, MADV_NOHUGEPAGE);
#endif
}

void discard_pages(std::span<const std::byte> bytes) { advise(bytes, MADV_DONTNEED); }

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

// Without O_NONBLOCK, opening a pipe would wait for its writer.
File::File(const std::string& path) : handle_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (handle_ < 0) throw_reason(errno);
  struct stat status{};
  if (fstat(static_cast<int>(handle_), &status) != 0 || !S_ISREG(status.st_mode)) {
    close(static_cast<int>(handle_));
    throw std::runtime_error(S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
  }
  version_ = {static_cast<uint64_t>(status.st_size), modified_ns(status)};
}

File::~File() { close(static_cast<int>(handle_)); }

bool File::read(uint64_t offset, std::span<std::byte> out) const {
  for (size_t done = 0; done < out.size();) {
    const ssize_t count = pread(static_cast<int>(handle_), out.data() + done,
                                std::min(out.size() - done, kLongestTransfer), static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += static_cast<size_t>(count);
  }
  return true;
}

bool File::unchanged() const {
  struct stat status{};
  return fstat(static_cast<int>(handle_), &status) == 0 &&
         version_ == Version{static_cast<uint64_t>(status.st_size), modified_ns(status)};
}

void replace_file(const std::string& path, std::string_view content) {
  constexpr mode_t kUsualMode = 0666;
  const std::string temporary = path + "." + std::to_string(getpid()) + "-" + std::to_string(now_ns());
  const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kUsualMode);
  if (file < 0) throw_reason(errno);
  int error = write_all(file, content) ? 0 : errno;
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return;
  unlink(temporary.c_str());
  throw_reason(error);
}

std::unique_ptr<Thread> Thread::start(std::function<void()> function, int team_size) {
  constexpr size_t kStackBytes = size_t{2} << 20;
  const auto run = [](void* self) -> void* {
    static_cast<PosixThread*>(self)->function();
    return nullptr;
  };
  auto thread = std::make_unique<PosixThread>();
  thread->function = std::move(function);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
#ifdef __APPLE__
  // A thread cannot choose its cores there; this class of work gets the performance cores.
  if (std::cmp_less_equal(team_size, system_value("hw.perflevel0.logicalcpu"))) {
    pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0);
  }
#endif
  thread->started = pthread_create(&thread->handle, &attributes, run, thread.get()) == 0;
  pthread_attr_destroy(&attributes);
  if (!thread->started) return nullptr;
  keep_off_little_cores(thread->handle, team_size);
  return thread;
}

void yield_thread() { sched_yield(); }

void sleep_forever() {
  while (true) pause();
}

int fork_generation() {
  static int generation = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

int64_t now_ns() { return read_clock(CLOCK_MONOTONIC); }

int64_t coarse_now_ns() {
#ifdef CLOCK_MONOTONIC_COARSE
  return read_clock(CLOCK_MONOTONIC_COARSE);
#else
  return now_ns();
#endif
}

bool has_feature([[maybe_unused]] ArmFeature feature) {
#ifndef __aarch64__
  return false;
#elif defined(__APPLE__)
  constexpr std::array kNames{"hw.optional.arm.FEAT_DotProd", "hw.optional.arm.FEAT_I8MM", "hw.optional.arm.FEAT_FP16"};
  return system_value(kNames[static_cast<size_t>(feature)]) != 0;
#else
  constexpr std::array<std::pair<int, int>, 3> kBits{{{AT_HWCAP, 20}, {AT_HWCAP2, 13}, {AT_HWCAP, 10}}};
  const auto [word, bit] = kBits[static_cast<size_t>(feature)];
  return ((getauxval(word) >> bit) & 1) != 0;
#endif
}

size_t cache_bytes([[maybe_unused]] int level) {
#ifdef __APPLE__
  constexpr std::array kNames{"hw.perflevel0.l1dcachesize", "hw.perflevel0.l2cachesize", "hw.l3cachesize"};
  // A cluster of cores shares its second level.
  const uint64_t sharers = level == 2 ? std::max<uint64_t>(system_value("hw.perflevel0.cpusperl2"), 1) : 1;
  return system_value(kNames[level - 1]) / sharers;
#elif defined(_SC_LEVEL1_DCACHE_SIZE)
  constexpr std::array<int, 3> kNames{_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
  return static_cast<size_t>(std::max(sysconf(kNames[level - 1]), 0L));
#else
  return 0;
#endif
}

}  // namespace fastlite::platform

#endif
