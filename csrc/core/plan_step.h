#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace fastlite {

// One entry of an execution plan: a builtin kernel or a delegate's partition.
class PlanStep {
 public:
  virtual ~PlanStep() = default;
  virtual void run() = 0;

  virtual std::string_view name() const = 0;
  virtual std::string_view backend() const = 0;
  // The file's nodes that it covers.
  virtual std::vector<int> nodes() const = 0;
  // For errors: "node 3 (CONV_2D)".
  virtual std::string describe() const = 0;

  // What the allocator needs.
  virtual std::span<Tensor* const> inputs() const = 0;  // null where absent
  virtual std::span<Tensor* const> outputs() const = 0;
  virtual bool is_view() const { return false; }
  virtual size_t scratch_bytes() const = 0;
  virtual void set_scratch(std::byte* scratch) = 0;
};

// Call in a handler for Error: throws it again, of the same class, saying where it happened.
[[noreturn]] void rethrow_at(const PlanStep& step, int subgraph);

}  // namespace fastlite
