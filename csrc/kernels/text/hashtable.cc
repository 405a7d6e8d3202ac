#include <cstring>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "kernels/control/resource.h"
#include "kernels/support/elements.h"

// A table is two slots of the State: the keys, which its handle names, and the values.
namespace fastlite::kernels {
namespace {

State::Slot& keys_of(const Node& node) { return node.context().state.slot(*node.input(0).as<int32_t>()); }
State::Slot& values_of(const Node& node) { return node.context().state.slot(keys_of(node).name + ":values"); }

void expect_entry_type(const Tensor& tensor, std::string_view role) {
  expect_type(tensor, {DType::kInt64, DType::kString}, role);
}

// The bytes of each element, so that one map serves both types.
std::vector<std::string_view> entries(const Tensor& tensor) {
  if (tensor.type == DType::kString) return tensor.strings();
  expect_entry_type(tensor, "the table");
  std::vector<std::string_view> views;
  views.reserve(static_cast<size_t>(tensor.elements()));
  for (const int64_t& value : tensor.values<int64_t>()) views.emplace_back(reinterpret_cast<const char*>(&value), 8);
  return views;
}

// Eight bytes, as all numbers have, need no mixing: the table's size is a prime.
struct EntryHash {
  size_t operator()(std::string_view entry) const {
    uint64_t number = 0;
    if (entry.size() != sizeof number) return std::hash<std::string_view>()(entry);
    std::memcpy(&number, entry.data(), sizeof number);
    return static_cast<size_t>(number ^ (number >> 32));
  }
};
using Index = std::unordered_map<std::string_view, std::string_view, EntryHash>;

void store(Tensor& tensor, const Shape& shape, std::span<const std::string_view> views) {
  if (tensor.type == DType::kString) return tensor.assign_strings(shape, views);
  give_shape(tensor, shape);
  for (size_t i = 0; i < views.size(); ++i) std::memcpy(tensor.as<int64_t>() + i, views[i].data(), sizeof(int64_t));
}

class Hashtable final : public HandleKernel {
 public:
  explicit Hashtable(const Node& node) : HandleKernel(node, text("table:", node.options().integer("table_id")), {1}) {}
};

// Only the first import counts, and within it the first of equal keys.
class Import final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 0);
    expect_handle(node.input(0));
    expect_entry_type(node.input(1), "the key tensor");
    expect_entry_type(node.input(2), "the value tensor");
    expect_shape(node.input(2), node.input(1).shape, "the value tensor");
  }

  void eval(Node& node) override {
    if (keys_of(node).assigned) return;
    std::vector<std::string_view> keys = entries(node.input(1));
    std::vector<std::string_view> values = entries(node.input(2));
    Index seen(keys.size());
    size_t count = 0;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (!seen.emplace(keys[i], values[i]).second) continue;
      keys[count] = keys[i];
      values[count++] = values[i];
    }
    const Shape shape{static_cast<int64_t>(count)};
    store(values_of(node).write(node.input(2).type), shape, {values.data(), count});
    store(keys_of(node).write(node.input(1).type), shape, {keys.data(), count});
  }
};

class Find final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(3, 1);
    expect_handle(node.input(0));
    expect_entry_type(node.input(1), "the key tensor");
    expect_entry_type(node.output(), "the output");
    expect_same_type(node.input(2), node.output());
    FL_CHECK(node.input(2).elements() > 0, "the default value has shape ", node.input(2).shape);
    node.output().shape = node.input(1).shape;
  }

  void eval(Node& node) override {
    refresh_index(node);
    const std::string_view fallback = entries(node.input(2))[0];
    std::vector<std::string_view> found = entries(node.input(1));
    for (std::string_view& entry : found) {
      const auto match = index_.find(entry);
      entry = match != index_.end() ? match->second : fallback;
    }
    store(node.output(), node.input(1).shape, found);
  }

 private:
  void refresh_index(const Node& node) {
    const State::Slot& keys = keys_of(node);
    if (&keys == keys_ && keys.version + values_->version == version_) return;
    keys_ = nullptr;
    values_ = &values_of(node);
    FL_CHECK(keys.assigned && values_->assigned, "\"", keys.name, "\" is searched before it is filled");
    FL_CHECK(keys.value.type == node.input(1).type && values_->value.type == node.output().type, "\"", keys.name,
             "\" maps ", keys.value.type, " to ", values_->value.type, ", not ", node.input(1).type, " to ",
             node.output().type);
    expect_shape(values_->value, keys.value.shape, "the table's value tensor");
    const std::vector<std::string_view> values = entries(values_->value);
    index_.clear();
    index_.reserve(values.size());
    size_t i = 0;
    for (const std::string_view key : entries(keys.value)) index_.emplace(key, values[i++]);
    keys_ = &keys;
    version_ = keys.version + values_->version;
  }

  // Views into these slots, as they were when their versions had this sum.
  Index index_;
  const State::Slot* keys_ = nullptr;
  const State::Slot* values_ = nullptr;
  uint64_t version_ = 0;
};

class Size final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_handle(node.input());
    expect_type(node.output(), {DType::kInt64}, "the output");
    node.output().shape = {1};
  }

  void eval(Node& node) override {
    const State::Slot& keys = keys_of(node);
    *node.output().as<int64_t>() = keys.assigned ? keys.value.elements() : 0;
  }
};

constexpr KernelTraits kTraits{.types = "int64 string", .stateful = true};
const bool kRegistered =
    register_kernel<Hashtable>("HASHTABLE", kTraits) && register_kernel<Import>("HASHTABLE_IMPORT", kTraits) &&
    register_kernel<Find>("HASHTABLE_FIND", kTraits) && register_kernel<Size>("HASHTABLE_SIZE", kTraits);

}  // namespace
}  // namespace fastlite::kernels
