#include "model/file.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "model/verifier.h"

namespace fastlite::model {

File::File(std::shared_ptr<Storage> storage) : storage_(std::move(storage)), root_(verify(storage_->bytes())) {
  for (const Record& buffer : root_.records("buffers")) buffers_.push_back(locate(buffer, "data", "offset", "size"));

  std::vector<Extent> extents = buffers_;
  const bool disjoint = sort_disjoint(extents);

  bool reads_again = false;
  blocks_.reserve(extents.size());
  for (const Extent extent : extents) {
    const bool releasable = disjoint && storage_->can_release(extent);
    reads_again |= releasable;
    blocks_.push_back({extent, extent.offset == 0 ? nullptr : storage_->constant(extent, releasable), nullptr});
  }
  if (!reads_again) storage_->close();
}

Extent File::locate(const Record& record, std::string_view inside, std::string_view offset,
                    std::string_view size) const {
  const auto start = static_cast<uint64_t>(record.integer(offset));
  const auto length = static_cast<uint64_t>(record.integer(size));
  // Offset 1 is the writer's placeholder.
  if (start > 1) {
    if (start > this->size() || length > this->size() - start) {
      reject("the file is cut short or damaged: it has ", this->size(), " bytes, and a ", record.schema()->name,
             " needs ", length, " at offset ", start);
    }
    return {static_cast<size_t>(start), static_cast<size_t>(length)};
  }
  if (!record.has(inside)) return {};
  const auto bytes = std::as_bytes(record.bytes(inside));
  return {static_cast<size_t>(bytes.data() - storage_->bytes().data()), bytes.size()};
}

std::shared_ptr<const Constant> File::buffer(int64_t index, size_t alignment) {
  if (index == 0 && buffers_.empty()) return nullptr;
  if (index < 0 || index >= std::ssize(buffers_)) {
    reject("buffer ", index, " does not exist; the file has ", buffers_.size());
  }
  Block& block = *std::ranges::lower_bound(blocks_, buffers_[index], {}, &Block::extent);
  if (block.extent.offset % alignment == 0) return block.in_place;
  if (!block.aligned_copy) {
    block.aligned_copy = std::make_shared<Constant>(Buffer(block.in_place->bytes().get(), block.extent.size));
    block.in_place->release();
  }
  return block.aligned_copy;
}

std::span<const uint8_t> File::custom_options(const Record& op) const {
  const Extent extent = locate(op, "custom_options", "large_custom_options_offset", "large_custom_options_size");
  return {reinterpret_cast<const uint8_t*>(storage_->bytes().data()) + extent.offset, extent.size};
}

Buffer File::content() const {
  Buffer content(storage_->bytes().data(), size());
  for (const Block& block : blocks_) {
    if (!storage_->can_release(block.extent)) continue;
    std::memcpy(content.data() + block.extent.offset, block.in_place->bytes().get(), block.extent.size);
  }
  return content;
}

}  // namespace fastlite::model
