#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/constant.h"
#include "model/record.h"
#include "model/storage.h"

namespace fastlite::model {

// A file whose tables and buffers lie within it. What they mean is the reader's to check.
class File {
 public:
  // Throws ValueError.
  explicit File(std::shared_ptr<Storage> storage);

  const Record& root() const { return root_; }
  size_t size() const { return storage_->bytes().size(); }
  // Null for a buffer with no data at all. Buffers that hold the same range share a constant.
  std::shared_ptr<const Constant> buffer(int64_t index, size_t alignment = 1);
  std::span<const uint8_t> custom_options(const Record& op) const;
  // Makes a string live as long as the file.
  std::string_view keep(std::string string) { return strings_.emplace_back(std::move(string)); }
  Buffer content() const;

 private:
  struct Block {
    Extent extent;
    std::shared_ptr<const Constant> in_place;
    std::shared_ptr<const Constant> aligned_copy;
  };

  // Bytes that are stored in the field `inside`, or past the flatbuffer where the two other fields say.
  Extent locate(const Record& record, std::string_view inside, std::string_view offset, std::string_view size) const;

  std::shared_ptr<Storage> storage_;
  Record root_;
  std::vector<Extent> buffers_;  // at offset 0 where there is no data
  std::vector<Block> blocks_;    // sorted and distinct
  std::deque<std::string> strings_;
};

}  // namespace fastlite::model
