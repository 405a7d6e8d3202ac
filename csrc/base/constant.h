#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/buffer.h"
#include "base/function_ref.h"

namespace fastlite {

// Immutable bytes, shared between plans, clones and threads. They can be dropped once packed, and got again on demand.
class Constant {
 public:
  // Aligned for the element type, with kReadSlack behind them, and valid while the pointer is held.
  using Bytes = std::shared_ptr<const std::byte>;

  // Where the bytes come from when they are not in memory: the model's file, or a computation.
  class Source {
   public:
    virtual ~Source() = default;
    virtual Bytes read() = 0;
    // Called once, before the bytes in memory (null if never read) are dropped; false keeps them.
    virtual bool retire(const std::byte* bytes) = 0;
  };

  explicit Constant(Buffer bytes);
  // `resident` may be null where there is a source.
  Constant(size_t size, Bytes resident, std::unique_ptr<Source> source = nullptr);
  ~Constant();

  static Bytes share(Buffer bytes);

  size_t size() const { return size_; }
  // Never reused within a process.
  uint64_t id() const { return id_; }
  Bytes bytes() const;
  // Says that the bytes are packed elsewhere. They go once nobody holds them.
  void release() const;

  // Something computed from this constant, such as packed weights: made once for each key, and kept while anyone holds
  // it. The key must cover the type and all else that `make` reads.
  template <typename T, typename Make>
  std::shared_ptr<const T> derived(const std::string& key, const Make& make) const {
    return std::static_pointer_cast<const T>(derive(key, [&]() -> std::shared_ptr<const void> { return make(); }));
  }

 private:
  struct State;
  std::shared_ptr<const void> derive(const std::string& key, FunctionRef<std::shared_ptr<const void>()> make) const;

  size_t size_;
  uint64_t id_;
  std::unique_ptr<State> state_;
};

}  // namespace fastlite
