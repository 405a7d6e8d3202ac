#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <typeinfo>

#include "base/buffer.h"
#include "base/weight_store.h"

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
    // As the Constant's methods of these names.
    virtual bool is_read_in_parts() const { return false; }
    virtual void read_part(size_t /*offset*/, std::span<std::byte> /*part*/) const {}
  };

  explicit Constant(Buffer bytes);
  // `resident` may be null where there is a source. Without the model's store, it starts one of its own.
  Constant(size_t size, Bytes resident, std::unique_ptr<Source> source = nullptr,
           std::shared_ptr<WeightStore> store = nullptr);
  ~Constant();

  static Bytes share(Buffer bytes);

  size_t size() const { return size_; }
  // Never reused within a process.
  uint64_t id() const { return id_; }
  Bytes bytes() const;
  // Says that the bytes are packed elsewhere. They go once nobody holds them.
  void release() const;

  // Whether it is a large table that stays in the model's file. Lookups then use `read_part` and not `bytes`.
  bool is_read_in_parts() const;
  // Throws if the file has changed.
  void read_part(size_t offset, std::span<std::byte> part) const;

  std::shared_ptr<WeightStore> store() const;
  // Something computed from this constant, such as packed weights: made once, and kept while anyone holds it. The
  // lambda `make` returns a std::shared_ptr<T>. Its place in the source names the format, and `key` must cover all that
  // it reads beside this constant.
  template <typename T, typename Make>
  std::shared_ptr<const T> derived(const Key& key, const Make& make) const {
    const auto erased = [&]() -> std::shared_ptr<const void> { return make(); };
    return std::static_pointer_cast<const T>(store()->find_or_make({&typeid(Make), id_, key}, erased));
  }

 private:
  struct State;

  size_t size_;
  uint64_t id_;
  std::unique_ptr<State> state_;
};

}  // namespace fastlite
