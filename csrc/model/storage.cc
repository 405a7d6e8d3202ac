#include "model/storage.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/shape.h"
#include "model/large_buffers.h"

namespace fastlite::model {
namespace {

constexpr size_t kMinReleasedBytes = size_t{32} << 10;
constexpr size_t kHugePage = size_t{2} << 20;

// Room for a file or a part of one, placed so that it can take huge pages.
std::span<std::byte> reserve(size_t size, Buffer& memory) {
  const size_t alignment = size >= kHugePage ? kHugePage : 1;
  memory = Buffer::untouched(size + alignment - 1);
  const auto address = reinterpret_cast<uintptr_t>(memory.data());
  return {memory.data() + (round_up(address, alignment) - address), size};
}

bool read_into(const platform::File& file, size_t offset, std::span<std::byte> untouched) {
  platform::populate_pages(untouched);
  return file.read(offset, untouched);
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
    if (retired) platform::discard_pages(bytes);
  }
  std::shared_ptr<const Storage> storage;
  std::span<const std::byte> bytes;
  bool retired = false;
};

}  // namespace

bool sort_disjoint(std::vector<Extent>& extents) {
  std::ranges::sort(extents);
  extents.erase(std::unique(extents.begin(), extents.end()), extents.end());
  const auto overlap = [](Extent first, Extent second) { return first.offset + first.size > second.offset; };
  return std::ranges::adjacent_find(extents, overlap) == extents.end();
}

class Storage::Source final : public Constant::Source {
 public:
  // `lease` is null for a buffer that the storage left out.
  Source(std::shared_ptr<const Storage> storage, const std::shared_ptr<Lease>& lease, Extent extent)
      : storage_(std::move(storage)), lease_(lease), extent_(extent) {}

  Constant::Bytes read() override {
    const auto memory = std::make_shared<Buffer>();
    const std::span<std::byte> bytes = reserve(extent_.size, *memory);
    expect_same(read_into(file(), extent_.offset, bytes) &&
                (fingerprint_ ? fingerprint(bytes.data(), bytes.size()) == *fingerprint_ : file().unchanged()));
    return {memory, bytes.data()};
  }

  bool retire(const std::byte* bytes) override {
    if (!file().unchanged()) return false;
    is_read_in_parts_ = bytes == nullptr;
    if (bytes != nullptr) fingerprint_ = fingerprint(bytes, extent_.size);
    if (const auto lease = lease_.lock()) lease->retired = true;
    return true;
  }

  bool is_read_in_parts() const override { return is_read_in_parts_; }
  void read_part(size_t offset, std::span<std::byte> part) const override {
    expect_same(file().read(extent_.offset + offset, part) && file().unchanged());
  }

 private:
  const platform::File& file() const { return *storage_->file_; }
  void expect_same(bool same) const {
    FL_CHECK(same, "'", storage_->path_,
             "' has changed since it was loaded, and this call needs weights from it; load it again");
  }

  std::shared_ptr<const Storage> storage_;
  std::weak_ptr<Lease> lease_;
  Extent extent_;
  std::optional<uint64_t> fingerprint_;
  std::atomic<bool> is_read_in_parts_ = false;
};

Storage::Storage(const std::string& path) : path_(path) {
  try {
    file_ = std::make_unique<platform::File>(path);
  } catch (const std::runtime_error& error) {
    reject("Could not open '", path, "': ", error.what());
  }
  if (file_->size() > SIZE_MAX / 2) throw std::bad_alloc();
  bytes_ = reserve(static_cast<size_t>(file_->size()), memory_);
  left_out_ = find_large_buffers(*file_);
  size_t start = 0;
  const auto read_up_to = [&](Extent gap) {
    if (!read_into(*file_, start, bytes_.subspan(start, gap.offset - start))) {
      reject("Could not read all ", bytes_.size(), " bytes of '", path, "'");
    }
    start = gap.offset + gap.size;
  };
  std::ranges::for_each(left_out_, read_up_to);
  read_up_to({bytes_.size(), 0});
}

Storage::Storage(std::span<const std::byte> content) {
  bytes_ = reserve(content.size(), memory_);
  platform::populate_pages(bytes_);
  std::ranges::copy(content, bytes_.begin());
}

bool Storage::can_release(Extent extent) const { return file_ && extent.size >= kMinReleasedBytes; }

std::shared_ptr<const Constant> Storage::constant(Extent extent, bool releasable) {
  const auto bytes = bytes_.subspan(extent.offset, extent.size);
  const auto make = [&](Constant::Bytes resident, std::unique_ptr<Source> source) {
    return std::make_shared<Constant>(extent.size, std::move(resident), std::move(source), weights_);
  };
  if (!releasable) return make({shared_from_this(), bytes.data()}, nullptr);
  if (std::ranges::binary_search(left_out_, extent)) {
    return make(nullptr, std::make_unique<Source>(shared_from_this(), nullptr, extent));
  }
  const auto lease = std::make_shared<Lease>();
  lease->storage = shared_from_this();
  lease->bytes = bytes;
  return make({lease, bytes.data()}, std::make_unique<Source>(shared_from_this(), lease, extent));
}

}  // namespace fastlite::model
