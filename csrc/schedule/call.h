#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/executable.h"
#include "ir/op.h"

namespace fastlite::schedule {

using ir::Tensors;

// Declares that a call only copies runs of bytes, so that it is needless where its tensors can lie inside one another.
struct Copy {
  enum class Kind : uint8_t {
    kNone,
    kJoin,  // of whole inputs into the output
    kCut,   // of whole outputs out of the first input
  } kind = Kind::kNone;
  std::vector<size_t> offsets{};  // of each part in the whole
};

Copy describe_copy(const ir::Op& op);

// One entry of a schedule.
struct Call {
  Tensors inputs;  // null where the schedule need not supply memory, as with the outputs
  Tensors outputs;
  std::unique_ptr<ir::Executable> step;
  Copy copy{};

  // For profiles and errors.
  std::string name{};
  std::string backend{};
  std::vector<int> nodes{};  // the file's nodes that it covers
};

}  // namespace fastlite::schedule
