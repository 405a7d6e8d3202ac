// Save and Restore, the only operators that reach files.

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "core/subgraph.h"
#include "flex/checkpoint/checkpoint.h"
#include "flex/expansion.h"
#include "flex/rule.h"
#include "kernels/control/callee.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"
#include "platform/platform.h"
#include "platform/replace_file.h"

namespace fastlite::flex {
namespace {

std::string_view one_string(const Tensor& tensor, const char* role) {
  kernels::expect_type(tensor, {DType::kString}, role);
  FL_CHECK(tensor.elements() == 1, role, " has shape ", tensor.shape, "; expected one string");
  return tensor.strings()[0];
}

// Whether the model can set a tensor's value, in place of the user.
bool model_can_set(const model::Model& model, int subgraph, int tensor) {
  const auto calls_it = [&](const model::Operator& op) {
    return std::ranges::count(kernels::called_subgraphs(op), subgraph) > 0;
  };
  const auto writes_it = [&](const model::Operator& op) { return std::ranges::count(op.outputs, tensor) > 0; };
  const auto has_call = [&](const model::Subgraph& graph) { return std::ranges::any_of(graph.operators, calls_it); };
  const model::Subgraph& own = model.subgraphs[subgraph];
  return own.tensors[tensor].constant || std::ranges::any_of(own.operators, writes_it) ||
         std::ranges::any_of(model.subgraphs, has_call);
}

// A node's first input, which must be one of the strings that the user passed to the running call.
std::string permitted_path(const Node& node) {
  const std::string_view path = one_string(node.input(0), "the path");
  Context& context = node.context();
  const Subgraph& entry = context.subgraph(context.entry);
  const auto gives_it = [&](int index) {
    const Tensor& input = entry.tensor(index);
    return input.type == DType::kString && std::ranges::count(input.strings(), path) > 0 &&
           !model_can_set(*context.model, entry.index(), index);
  };
  FL_CHECK(std::ranges::any_of(entry.source().inputs, gives_it), "the model asks for the file \"", path,
           "\", but it may use only a path that is passed to it as an input");
  FL_CHECK(path.find('\0') == std::string_view::npos, "the path has a zero byte");
  return std::string(path);
}

// Runs `action`, and names the file in its error.
template <typename Action>
auto on_file(const char* verb, const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const std::runtime_error& error) {
    fail("cannot ", verb, " \"", path, "\": ", error.what());
  }
}

// From a path, the tensors' names, and the tensors.
class Save final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, std::max(node.input_count(), 2), 0);
    kernels::expect_type(node.input(1), {DType::kString}, "the list of names");
  }

  void eval(Node& node) override {
    const std::string path = permitted_path(node);
    const std::vector<std::string_view> names = node.input(1).strings();
    const std::span<Tensor* const> tensors = node.inputs().subspan(2);
    on_file("save to", path, [&] {
      FL_CHECK(names.size() == tensors.size(), "there are ", names.size(), " names for ", tensors.size(), " tensors");
      platform::replace_file(path, write_checkpoint(names, tensors));
    });
  }
};

struct OpenFile final : Object {
  explicit OpenFile(std::string name)
      : path(std::move(name)),
        content(read_whole(path)),
        checkpoint({reinterpret_cast<const char*>(content.data()), content.size()}) {}

  static Buffer read_whole(const std::string& path) {
    const platform::File file(path);
    FL_CHECK(std::in_range<size_t>(file.size()), "it is too large");
    Buffer bytes(static_cast<size_t>(file.size()));
    FL_CHECK(file.read(0, {bytes.data(), bytes.size()}), "it was cut short while it was read");
    return bytes;
  }

  std::string path;
  Buffer content;
  Checkpoint checkpoint;
};

// Reads and verifies a file once, and gives it to each output.
class Open final : public Kernel {
 public:
  void infer(Node& node) override { node.expect_counts(1, node.output_count()); }

  void eval(Node& node) override {
    const std::string path = permitted_path(node);
    const auto file = on_file("restore from", path, [&] { return std::make_shared<const OpenFile>(path); });
    for (Tensor* output : node.outputs()) output->object = file;
  }
};

// From an open file and a tensor's name.
class Restore final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const model::Tensor& declared = *node.output().source;
    node.output().shape = declared.shape;
    fixed_shape_ = all_known(declared_sizes(declared));
    if (!fixed_shape_) node.set_outputs_dynamic();
  }

  void eval(Node& node) override {
    // The last reader frees the file.
    const auto file = std::dynamic_pointer_cast<const OpenFile>(std::exchange(node.input(0).object, nullptr));
    FL_CHECK(file != nullptr, "no checkpoint is open");
    const std::string_view name = one_string(node.input(1), "the tensor's name");
    on_file("restore from", file->path, [&] { file->checkpoint.read(name, fixed_shape_, node.output()); });
  }

 private:
  bool fixed_shape_ = false;
};

// `restore_first` later puts the open file in place of the path.
void restore(Expansion& node) {
  node.expect_inputs(2);
  node.attributes().ignore("preferred_shard");
  node.add_kernel("FlexRestore", node.inputs(), {node.output()});
}

constexpr KernelTraits kTraits{.types = kernels::kAnyType, .custom = true, .stateful = true};
const bool kRegistered = register_kernel<Save>("FlexSave", kTraits) &&
                         register_kernel<Open>("FlexOpenCheckpoint", kTraits) &&
                         register_kernel<Restore>("FlexRestore", kTraits) &&
                         add_rules("Checkpoints", {{"Restore", restore}, {"Save", own_kernel}});

}  // namespace
}  // namespace fastlite::flex
