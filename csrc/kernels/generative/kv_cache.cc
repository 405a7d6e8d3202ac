// The operators that keep a language model's keys and values, as [1, positions, heads, size].

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string>

#include "compute/movement/strided_copy.h"
#include "core/context.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "model/custom_options.h"

namespace fastlite::kernels {
namespace {

// Inputs `first` to `first + 2` are the positions and their new keys and values.
void expect_entries(const Node& node, int first) {
  const Tensor& keys = node.input(first + 1);
  expect_type(keys, {DType::kFloat32}, "the keys");
  expect_rank(keys, 4, "the keys");
  FL_CHECK(keys.shape[0] == 1, "the keys have shape ", keys.shape, "; expected a batch of 1");
  expect_shape(node.input(first + 2), keys.shape, "the values");
  expect_same_type(keys, node.input(first + 2));
  expect_indices(node.input(first), keys.shape[1], "the positions");
  for (const Tensor* output : node.outputs()) expect_same_type(keys, *output);
}

size_t entry_bytes(const Tensor& entries) { return entries.shape.elements(2, 4) * sizeof(float); }

// The caches are inputs and outputs: {keys, values, positions, new keys, new values}.
class UpdateExternalCache final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(5, 2);
    expect_entries(node, 2);
    expect_rank(node.input(0), 4, "the cache");
    Shape shape = node.input(3).shape;
    shape.set(1, node.input(0).shape[1]);
    for (const int i : {0, 1}) {
      expect_same_type(node.input(i), node.output(i));
      expect_shape(node.input(i), shape, "the cache");
      node.output(i).shape = shape;
    }
  }

  std::optional<size_t> updated_input(const Node& /*node*/, size_t output) const override { return output; }

  void eval(Node& node) override {
    const steps::Indices positions = indices_of(node.input(2));
    const int capacity = node.input(0).shape[1];
    // A position before the previous one starts the padding of a short prompt.
    int64_t count = 0;
    for (int64_t previous = -1; count < positions.size() && positions[count] >= previous; ++count) {
      previous = positions[count];
      FL_CHECK(previous >= 0 && previous < capacity, "position ", previous, " is outside a cache of ", capacity);
    }
    const size_t bytes = entry_bytes(node.input(0));
    for (const int i : {0, 1}) {
      std::byte* const cache = node.output(i).data;
      if (cache != node.input(i).data) compute::copy_bytes(node.input(i).data, cache, capacity * bytes, node.pool());
      for (int64_t k = 0; k < count; ++k) {
        std::memcpy(cache + positions[k] * bytes, node.input(3 + i).data + k * bytes, bytes);
      }
    }
  }
};

// The caches are in the State, where all signatures share a layer's. They hold the latest positions that fit.
class UpdateCache final : public Kernel {
 public:
  explicit UpdateCache(const Node& node) {
    const model::CustomOptions options(node.source().custom_options);
    if (const int64_t stated = options.integer("kv_cache_max", 0); stated > 0) capacity_ = stated;
    name_ = text("kv_cache:", std::max<int64_t>(options.integer("layer_index", 0), 0));
  }

  void infer(Node& node) override {
    node.expect_counts(3, 2);
    expect_entries(node, 0);
    Shape shape = node.input(1).shape;
    FL_CHECK(shape[1] > 0 && shape[1] <= capacity_, shape[1], " positions do not fit a cache of ", capacity_);
    shape.set(1, capacity_);
    node.output(0).shape = node.output(1).shape = shape;
  }

  void prepare(Node& node) override {
    State& state = node.context().state;
    slots_ = {&state.slot(name_ + ":keys"), &state.slot(name_ + ":values"), &state.slot(name_ + ":start")};
  }

  void eval(Node& node) override {
    const Shape& shape = node.output().shape;
    const std::array caches{stored(0, DType::kFloat32, shape), stored(1, DType::kFloat32, shape)};
    int64_t& start = *reinterpret_cast<int64_t*>(stored(2, DType::kInt64, {}));
    const int64_t position = indices_of(node.input(0))[0];
    FL_CHECK(start >= 0 && position >= start, "position ", position, " has left the cache, which starts at ", start);
    const int64_t count = node.input(1).shape[1];
    const int64_t dropped = std::max<int64_t>(position - start - (capacity_ - count), 0);
    const int64_t kept = std::max<int64_t>(capacity_ - dropped, 0);
    start += dropped;

    const size_t bytes = entry_bytes(node.input(1));
    for (const int i : {0, 1}) {
      if (dropped > 0 && kept > 0) std::memmove(caches[i], caches[i] + dropped * bytes, kept * bytes);
      std::memcpy(caches[i] + (position - start) * bytes, node.input(1 + i).data, count * bytes);
      compute::copy_bytes(caches[i], node.output(i).data, capacity_ * bytes, node.pool());
    }
  }

 private:
  // A slot's memory, about to be changed. It starts as zeros.
  std::byte* stored(int index, DType type, const Shape& shape) const {
    State::Slot& slot = *slots_[index];
    const bool is_new = !slot.assigned;
    FL_CHECK(is_new || (slot.value.type == type && slot.value.shape == shape), "the state \"", slot.name, "\" is ",
             slot.value.type, " of shape ", slot.value.shape, "; expected ", type, " of shape ", shape);
    Tensor& value = slot.write(type);
    if (is_new) {
      value.resize(shape);
      std::fill_n(value.data, value.bytes, std::byte{0});
    }
    return value.data;
  }

  int64_t capacity_ = 2048;
  std::string name_;
  std::array<State::Slot*, 3> slots_{};
};

const bool kRegistered =
    register_kernel<UpdateExternalCache>("odml.update_external_kv_cache", {.types = "float32", .custom = true}) &&
    register_kernel<UpdateCache>("odml.update_kv_cache", {.types = "float32", .custom = true, .stateful = true});

}  // namespace
}  // namespace fastlite::kernels
