#pragma once

#include <compare>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/constant.h"
#include "platform/platform.h"

namespace fastlite::model {

// A range of a file's bytes.
struct Extent {
  size_t offset = 0;
  size_t size = 0;
  auto operator<=>(const Extent&) const = default;
};

// Sorts extents and drops repeats. False if any of the rest overlap.
bool sort_disjoint(std::vector<Extent>& extents);

// A private copy of a file. A mapping would change, or fault, when the file's owner overwrites it.
class Storage : public std::enable_shared_from_this<Storage> {
 public:
  // Leaves out the large buffers, which may be tables that need never be read whole.
  explicit Storage(const std::string& path);
  explicit Storage(std::span<const std::byte> content);

  // With zeros for the buffers that are left out.
  std::span<const std::byte> bytes() const { return bytes_; }
  // Whether the extent is worth releasing, and could be read again.
  bool can_release(Extent extent) const;
  // The bytes in place. Those of a releasable constant go back to the system, so nothing else may overlap them.
  std::shared_ptr<const Constant> constant(Extent extent, bool releasable);
  // For when no constant is releasable.
  void close() { file_.reset(); }

 private:
  class Source;

  std::string path_;
  std::unique_ptr<platform::File> file_;
  std::vector<Extent> left_out_;  // sorted
  Buffer memory_;
  std::span<std::byte> bytes_;
  std::shared_ptr<WeightStore> weights_ = std::make_shared<WeightStore>();
};

}  // namespace fastlite::model
