#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/profiler.h"
#include "base/thread_pool.h"

namespace fastlite::ir {

// The memory of one run. Addresses may differ from run to run, and are aligned only for their element type.
struct Arguments {
  std::span<const void* const> inputs;  // null where absent or not read
  std::span<void* const> outputs;
  std::byte* scratch;  // aligned to kAlignment; its contents do not last
  ThreadPool& pool;
  Profiler* profiler = nullptr;

  template <typename T>
  const T* input(size_t i = 0) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <typename T>
  T* output(size_t i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
};

// An operator or a partition, compiled for fixed shapes. It allocates nothing when it runs.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual size_t scratch_bytes() const { return 0; }
  // False for a constant input that was packed when compiling, so that its source need not stay in memory.
  virtual bool reads(size_t /*input*/) const { return true; }
  // The input that this output is an update of. The two may then be the same memory, which spares a copy; no other
  // arguments overlap an output.
  virtual std::optional<size_t> updated_input(size_t /*output*/) const { return std::nullopt; }
  virtual void run(const Arguments& arguments) = 0;
};

}  // namespace fastlite::ir
