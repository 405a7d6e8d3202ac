#include "model/storage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/shape.h"

namespace fastlite::model {
namespace {

constexpr size_t kMinReleasedBytes = size_t{32} << 10;
constexpr size_t kHugePage = size_t{2} << 20;

std::string last_error() { return std::generic_category().message(errno); }

timespec modified(const struct stat& status) {
#ifdef __APPLE__
  return status.st_mtimespec;
#else
  return status.st_mtim;
#endif
}

// Applies to the pages that lie wholly inside the bytes. Advice may be declined without harm.
void advise(std::span<const std::byte> bytes, int advice) {
  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = round_up(address, page);
  const uintptr_t last = (address + bytes.size()) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, advice);
}

// Room for a file with its pages present: taking them one fault at a time costs more than reading the file.
std::span<std::byte> reserve(size_t size, Buffer& memory) {
  const size_t alignment = size >= kHugePage ? kHugePage : 1;
  memory = Buffer(size + alignment - 1);
  const auto address = reinterpret_cast<uintptr_t>(memory.data());
  const std::span bytes(memory.data() + (round_up(address, alignment) - address), size);
#ifdef MADV_POPULATE_WRITE
  advise(bytes, MADV_HUGEPAGE);
  advise(bytes, MADV_POPULATE_WRITE);
  // Or the system would fill released pages again, to make huge ones of them.
  advise(bytes, MADV_NOHUGEPAGE);
#endif
  return bytes;
}

// Notices a rewritten file. Independent lanes let it run at the speed of memory.
uint64_t fingerprint(const std::byte* bytes, size_t size) {
  const auto mix = [](uint64_t state, uint64_t word) { return std::rotl(state ^ word, 29) * 0x9E3779B97F4A7C15U; };
  constexpr size_t kLanes = 8;
  std::array<uint64_t, kLanes> lanes{};
  size_t position = 0;
  for (; position + sizeof lanes <= size; position += sizeof lanes) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kLanes; ++lane) {
      uint64_t word = 0;
      std::memcpy(&word, bytes + position + lane * sizeof word, sizeof word);
      lanes[lane] = mix(lanes[lane], word);
    }
  }
  uint64_t result = 0;
  for (; position < size; ++position) result = mix(result, static_cast<uint64_t>(bytes[position]));
  for (const uint64_t lane : lanes) result = mix(result, lane);
  return result;
}

// A constant's place in the storage, held by all who read it there.
struct Lease {
  ~Lease() {
    if (retired) advise(bytes, MADV_DONTNEED);
  }
  std::shared_ptr<const Storage> storage;
  std::span<const std::byte> bytes;
  bool retired = false;
};

}  // namespace

class Storage::Source final : public Constant::Source {
 public:
  Source(const std::shared_ptr<Lease>& lease, Extent extent)
      : storage_(lease->storage), lease_(lease), extent_(extent) {}

  Constant::Bytes read() override {
    Buffer bytes(extent_.size);
    FL_CHECK(storage_->read(extent_, bytes.data()) && fingerprint(bytes.data(), extent_.size) == fingerprint_, "'",
             storage_->path_, "' has changed since it was loaded, and this call needs weights from it; load it again");
    return Constant::share(std::move(bytes));
  }

  bool retire(const std::byte* bytes) override {
    if (!storage_->unchanged()) return false;
    fingerprint_ = fingerprint(bytes, extent_.size);
    lease_.lock()->retired = true;
    return true;
  }

 private:
  std::shared_ptr<const Storage> storage_;
  std::weak_ptr<Lease> lease_;
  Extent extent_;
  uint64_t fingerprint_ = 0;
};

void Storage::Descriptor::close() {
  if (number >= 0) ::close(std::exchange(number, -1));
}

Storage::Storage(const std::string& path) : path_(path) {
  // Opening a pipe would otherwise wait for its writer.
  descriptor_.number = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_.number < 0 || fstat(descriptor_.number, &status_) != 0) {
    reject("Could not open '", path, "': ", last_error());
  }
  if (!S_ISREG(status_.st_mode)) {
    reject("Could not open '", path, "': it is ", S_ISDIR(status_.st_mode) ? "a directory" : "not a regular file");
  }
  bytes_ = reserve(static_cast<size_t>(status_.st_size), memory_);
  if (!read({0, bytes_.size()}, bytes_.data())) reject("Could not read all ", bytes_.size(), " bytes of '", path, "'");
}

Storage::Storage(std::span<const std::byte> content) {
  bytes_ = reserve(content.size(), memory_);
  std::ranges::copy(content, bytes_.begin());
}

bool Storage::read(Extent extent, std::byte* out) const {
  // Some systems refuse a read of 2 GiB.
  constexpr size_t kMaxRead = size_t{1} << 30;
  for (size_t done = 0; done < extent.size;) {
    const ssize_t count = pread(descriptor_.number, out + done, std::min(extent.size - done, kMaxRead),
                                static_cast<off_t>(extent.offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += static_cast<size_t>(count);
  }
  return true;
}

bool Storage::unchanged() const {
  struct stat now{};
  return fstat(descriptor_.number, &now) == 0 && now.st_size == status_.st_size &&
         modified(now).tv_sec == modified(status_).tv_sec && modified(now).tv_nsec == modified(status_).tv_nsec;
}

bool Storage::can_release(Extent extent) const { return descriptor_.number >= 0 && extent.size >= kMinReleasedBytes; }

std::shared_ptr<const Constant> Storage::constant(Extent extent, bool releasable) {
  const auto bytes = bytes_.subspan(extent.offset, extent.size);
  if (!releasable) return std::make_shared<Constant>(extent.size, Constant::Bytes(shared_from_this(), bytes.data()));
  const auto lease = std::make_shared<Lease>();
  lease->storage = shared_from_this();
  lease->bytes = bytes;
  return std::make_shared<Constant>(extent.size, Constant::Bytes(lease, bytes.data()),
                                    std::make_unique<Source>(lease, extent));
}

}  // namespace fastlite::model
