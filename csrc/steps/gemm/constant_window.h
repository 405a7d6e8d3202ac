#pragma once

#include <cstddef>

#include "base/buffer.h"
#include "base/constant.h"

namespace fastlite::steps::gemm {

// Shows a constant a part at a time. A table that stays in the file, such as a tied embedding, is then packed without
// ever being in memory twice.
class ConstantWindow {
 public:
  explicit ConstantWindow(const Constant& constant)
      : constant_(constant), whole_(constant.is_read_in_parts() ? nullptr : constant.bytes()) {}

  // Valid until the next call, with kReadSlack behind it.
  const std::byte* show(size_t offset, size_t size) {
    if (whole_) return whole_.get() + offset;
    if (part_.size() < size) part_ = Buffer(size);
    constant_.read_part(offset, {part_.data(), size});
    return part_.data();
  }

 private:
  const Constant& constant_;
  Constant::Bytes whole_;
  Buffer part_;
};

}  // namespace fastlite::steps::gemm
