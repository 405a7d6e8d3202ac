#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

// All that fastlite asks of the operating system. Each family of systems implements it in one file.
namespace fastlite::platform {

// Zeroed pages, or null if there is no room. Unless `present`, each is taken when it is first touched.
void* map_pages(size_t bytes, bool present);
void unmap_pages(void* pages, size_t bytes);
// These two apply to the pages that lie wholly inside the bytes, and the system may ignore them. The first takes the
// pages at once, which costs less than a fault for each. The second gives them back, and leaves their values undefined.
void populate_pages(std::span<const std::byte> bytes);
void discard_pages(std::span<const std::byte> bytes);
// Gives the heap's free memory back to the system.
void trim_heap();

// A regular file, open for reading by any number of threads. Others may still rename, delete or rewrite it.
class File {
 public:
  // `path` is in the encoding of Python's os.fsencode. Throws std::runtime_error with the reason.
  explicit File(const std::string& path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // When it was opened.
  uint64_t size() const { return version_.size; }
  // False if the file has too few bytes.
  [[nodiscard]] bool read(uint64_t offset, std::span<std::byte> out) const;
  // Whether it has the size and the time of change that it was opened with.
  bool unchanged() const;

 private:
  struct Version {
    uint64_t size = 0;
    uint64_t modified = 0;
    bool operator==(const Version&) const = default;
  };

  intptr_t handle_;
  Version version_;
};

// A running thread. Destroying it waits for its function to return.
class Thread {
 public:
  // Null if the system refuses. The thread keeps off little cores where the others are enough for a team of
  // `team_size`, since one slow member would hold up the rest at the end of every operator.
  static std::unique_ptr<Thread> start(std::function<void()> function, int team_size);
  virtual ~Thread() = default;
};

void yield_thread();
[[noreturn]] void sleep_forever();
// Differs in the child of a fork, which has none of its parent's other threads.
int fork_generation();

// Monotonic clocks. The coarse one is several times cheaper to read, and may lag by some milliseconds.
int64_t now_ns();
int64_t coarse_now_ns();

// What an ARM processor cannot be asked directly. Always false on other architectures.
enum class ArmFeature : uint8_t { kDotProduct, kInt8MatrixMultiply, kFloat16 };
bool has_feature(ArmFeature feature);
// The data cache of level 1, 2 or 3; 0 where the system does not say.
size_t cache_bytes(int level);

}  // namespace fastlite::platform
