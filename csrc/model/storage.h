#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "base/buffer.h"
#include "base/constant.h"

namespace fastlite::model {

// A range of a file's bytes.
struct Extent {
  size_t offset = 0;
  size_t size = 0;
  auto operator<=>(const Extent&) const = default;
};

// A private copy of a file. A mapping would change, or fault, when the file's owner overwrites it.
class Storage : public std::enable_shared_from_this<Storage> {
 public:
  explicit Storage(const std::string& path);
  explicit Storage(std::span<const std::byte> content);

  std::span<const std::byte> bytes() const { return bytes_; }
  // Whether the extent is worth releasing, and could be read again.
  bool can_release(Extent extent) const;
  // The bytes in place. Those of a releasable constant go back to the system, so nothing else may overlap them.
  std::shared_ptr<const Constant> constant(Extent extent, bool releasable);
  // For when no constant is releasable.
  void close() { descriptor_.close(); }

 private:
  class Source;
  struct Descriptor {
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { close(); }
    void close();
    int number = -1;
  };

  bool read(Extent extent, std::byte* out) const;
  bool unchanged() const;

  std::string path_;
  Descriptor descriptor_;
  struct stat status_{};
  Buffer memory_;
  std::span<std::byte> bytes_;
};

}  // namespace fastlite::model
