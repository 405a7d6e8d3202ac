#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "delegates/xnnpack/library.h"
#include "ir/executable.h"

namespace fastlite::xnnpack {

// An address that is known only at run time. The default is a null pointer.
struct Place {
  enum class Base : uint8_t { kNowhere, kInput, kOutput, kScratch } base = Base::kNowhere;
  size_t index = 0;
  size_t offset = 0;

  Place operator+(size_t bytes) const { return {base, index, offset + bytes}; }
};

// The XNNPACK operators that do one lowered operator's work. XNNPACK's own graph runtime is not used, because it holds
// on to one thread pool and an arena of its own.
class Program final : public ir::Executable {
 public:
  // `op` must last while operators are added.
  Program(const ir::Op& op, ThreadPool& pool);

  // The threads that it will run on, for the xnn_reshape_* functions.
  pthreadpool_t threads() const { return threads_.get(); }
  // Of one of the lowered operator's tensors.
  Place place(const ir::Tensor& tensor);
  Place temporary(size_t bytes);

  // Appends a reshaped operator, with its xnn_setup_* function and a place for each of that function's pointers.
  template <typename... Pointers>
  void add(Operator op, xnn_status (*setup)(xnn_operator_t, Pointers...),
           const std::array<Place, sizeof...(Pointers)>& places) {
    const auto call_setup = [setup](xnn_operator_t handle, void* const* addresses) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return setup(handle, static_cast<Pointers>(addresses[I])...);
      }(std::index_sequence_for<Pointers...>{});
    };
    members_.push_back({std::move(op), {places.begin(), places.end()}, call_setup, {}});
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }
  bool reads(size_t input) const override { return reads_[input]; }
  void run(const ir::Arguments& arguments) override;

 private:
  struct Member {
    Operator op;
    std::vector<Place> places;
    std::function<xnn_status(xnn_operator_t, void* const*)> setup;
    std::vector<void*> addresses;  // that it is set up for
  };

  const ir::Op* op_;
  std::shared_ptr<pthreadpool> threads_;  // XNNPACK's view of the interpreter's pool; null for one thread
  std::vector<bool> reads_;
  std::vector<Member> members_;
  size_t scratch_bytes_ = 0;
};

}  // namespace fastlite::xnnpack
