#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "model/file.h"
#include "model/large_buffers.h"
#include "model/model.h"
#include "model/quantization.h"
#include "model/sparsity.h"

namespace fastlite::model {
namespace {

// Tensors may share scales and sparse indices, which each of them copies. This bounds the copies by the file's size.
constexpr uint64_t kMaxCopiesPerByte = 16;

// Calls `read(index)` for each of `count` items, and says in any error which one it was.
template <typename Read>
void for_each(std::string_view what, size_t count, const Read& read) {
  size_t index = 0;
  try {
    for (; index < count; ++index) read(index);
  } catch (const Error& error) {
    reject(what, " ", index, ": ", error.what());
  }
}

int checked_index(int64_t index, size_t count, std::string_view what) {
  FL_CHECK(index >= 0 && std::cmp_less(index, count), what, " ", index, " does not exist; there are ", count);
  return static_cast<int>(index);
}

std::vector<int> tensor_indices(const Record& record, std::string_view field, const Subgraph& graph,
                                bool optional = false) {
  const auto stored = record.integers(field);
  std::vector<int> indices(stored.size());
  std::ranges::transform(stored, indices.begin(), [&](int64_t index) {
    return optional && index == kAbsent ? kAbsent : checked_index(index, graph.tensors.size(), "tensor");
  });
  return indices;
}

void mark_unwritten(Subgraph& graph) {
  for (Tensor& tensor : graph.tensors) {
    tensor.is_unwritten = !tensor.constant && !tensor.is_variable && tensor.shape.elements() > 0;
  }
  for (const int input : graph.inputs) graph.tensors[input].is_unwritten = false;
  for (const Operator& op : graph.operators) {
    for (const int output : op.outputs) graph.tensors[output].is_unwritten = false;
  }
}

void expect_flexbuffers(const Options& table, std::string_view field) {
  FL_CHECK(!table.has(field) || table.integer(field) == 0, "its ", field, " is ", table.integer(field),
           ", and only FlexBuffers are supported");
}

size_t alignment_of(DType type) { return std::clamp(element_bits(type) / 8, 1, 8); }

class Reader {
 public:
  explicit Reader(std::shared_ptr<Storage> storage) : file_(std::make_shared<File>(std::move(storage))) {}

  Model read() {
    const Record& root = file_->root();
    if (root.integer("version") != kFormatVersion) {
      reject("the model has schema version ", root.integer("version"), ", and only ", kFormatVersion, " is supported");
    }
    codes_ = read_all("operator code", root.records("operator_codes"), &Reader::read_code);
    model_.subgraphs = read_all("subgraph", root.records("subgraphs"), &Reader::read_subgraph);
    if (model_.subgraphs.empty()) reject("the model has no subgraph");
    model_.signatures = read_all("signature", root.records("signature_defs"), &Reader::read_signature);
    model_.metadata = read_all("metadata", root.records("metadata"), &Reader::read_metadata);
    model_.file = file_;
    read_large_weights(model_);
    return std::move(model_);
  }

 private:
  template <typename Item>
  std::vector<Item> read_all(std::string_view what, const std::vector<Record>& stored,
                             Item (Reader::*read_one)(const Record&)) {
    std::vector<Item> items;
    items.reserve(stored.size());
    for_each(what, stored.size(), [&](size_t index) { items.push_back((this->*read_one)(stored[index])); });
    return items;
  }

  // An operator with no operands yet. One that we do not know survives, because a delegate may claim it.
  Operator read_code(const Record& stored) {
    const auto builtins = builtin_operators();
    const int64_t code = std::max(stored.integer("builtin_code"), stored.integer("deprecated_builtin_code"));
    FL_CHECK(code >= 0, "the builtin code cannot be ", code);
    Operator op;
    op.builtin_code = static_cast<int>(code);
    op.version = static_cast<int>(stored.integer("version"));
    if (code >= std::ssize(builtins)) {
      op.name = file_->keep(text("BUILTIN_", code));
      return op;
    }
    op.is_custom = builtins[code].name == "CUSTOM";
    op.name = op.is_custom ? stored.string("custom_code") : builtins[code].name;
    op.options = Options(builtins[code].options, nullptr);
    return op;
  }

  Subgraph read_subgraph(const Record& stored) {
    Subgraph graph;
    graph.name = stored.string("name");
    const auto tensors = stored.records("tensors");
    graph.tensors = read_all("tensor", tensors, &Reader::read_tensor);
    for_each("tensor", tensors.size(), [&](size_t index) {
      const Record parameters = tensors[index].record("quantization");
      if (!parameters.present()) return;
      Tensor& tensor = graph.tensors[index];
      tensor.quantization = read_quantization(parameters, tensor, graph.tensors);
      count_copies(tensor.quantization.scales.size());
    });
    const auto operators = stored.records("operators");
    graph.operators.reserve(operators.size());
    for_each("operator", operators.size(),
             [&](size_t index) { graph.operators.push_back(read_operator(operators[index], graph)); });
    graph.order.resize(operators.size());
    std::iota(graph.order.begin(), graph.order.end(), 0);
    graph.inputs = tensor_indices(stored, "inputs", graph);
    graph.outputs = tensor_indices(stored, "outputs", graph);
    for (const int input : graph.inputs) forget_empty_data(graph.tensors[input]);
    mark_unwritten(graph);
    return graph;
  }

  Tensor read_tensor(const Record& stored) {
    Tensor tensor;
    tensor.name = stored.string("name");
    const int64_t type = stored.integer("type");
    FL_CHECK(type >= 0 && type < kDTypeCount, "its type ", type, " is unknown");
    tensor.type = static_cast<DType>(type);
    tensor.shape = Shape(stored.integers("shape"));
    // Tools that edit shapes leave stale signatures behind; one of another rank says nothing.
    if (const auto signature = stored.integers("shape_signature"); std::ssize(signature) == tensor.shape.rank()) {
      tensor.shape_signature.assign(signature.begin(), signature.end());
    }
    tensor.has_rank = stored.boolean("has_rank");
    tensor.is_variable = stored.boolean("is_variable");
    FL_CHECK(stored.integer("external_buffer") == 0, "its data is in a separate file, which is not supported");
    read_data(stored, tensor);
    return tensor;
  }

  void read_data(const Record& stored, Tensor& tensor) {
    const size_t needed = byte_size(tensor.type, tensor.shape);
    const int64_t buffer = stored.integer("buffer");
    auto data = file_->buffer(buffer, alignment_of(tensor.type));
    tensor.buffer = static_cast<int>(buffer);
    // Buffer 0 stands for no data, and so does an empty one unless the tensor is empty too.
    if (buffer != 0 && data && (data->size() > 0 || tensor.shape.elements() == 0)) tensor.constant = std::move(data);
    if (tensor.is_variable) forget_empty_data(tensor);

    if (const Record sparsity = stored.record("sparsity"); sparsity.present()) {
      read_sparsity(sparsity, tensor);
      for (const auto& dimension : tensor.sparsity->dimensions) {
        count_copies(dimension.segments.size() + dimension.indices.size());
      }
    }
    if (!tensor.constant) return;
    FL_CHECK(!tensor.is_variable, "it is both a variable and a constant");
    FL_CHECK(!is_one_of(tensor.type, DType::kResource, DType::kVariant), "a ", tensor.type, " cannot be a constant");
    FL_CHECK(tensor.constant->size() >= needed, tensor.type, " of shape ", tensor.shape, " needs ", needed,
             " bytes, but buffer ", buffer, " has ", tensor.constant->size());
    if (tensor.type == DType::kString) check_strings(tensor);
  }

  void check_strings(const Tensor& tensor) {
    const size_t count = decode_strings({tensor.constant->bytes().get(), tensor.constant->size()}).size();
    FL_CHECK(std::cmp_equal(count, tensor.shape.elements()), "it has ", count, " strings for shape ", tensor.shape);
    count_copies(count);
  }

  Operator read_operator(const Record& stored, Subgraph& graph) const {
    Operator op = codes_[checked_index(stored.integer("opcode_index"), codes_.size(), "operator code")];
    op.inputs = tensor_indices(stored, "inputs", graph, /*optional=*/true);
    op.outputs = tensor_indices(stored, "outputs", graph);
    op.intermediates = tensor_indices(stored, "intermediates", graph);
    for (const int output : op.outputs) {
      forget_empty_data(graph.tensors[output]);
      FL_CHECK(!graph.tensors[output].constant, "it writes to tensor ", output, ", which is a constant");
    }
    for (const std::string_view field : {"builtin_options", "builtin_options_2"}) {
      const Record options = stored.record(field);
      if (options.present() && options.schema() == op.options.schema()) op.options = Options(options);
    }
    expect_flexbuffers(stored, "custom_options_format");
    expect_flexbuffers(op.options, "composite_attributes_format");
    op.custom_options = file_->custom_options(stored);
    return op;
  }

  Signature read_signature(const Record& stored) {
    Signature signature;
    signature.key = stored.string("signature_key");
    signature.subgraph = checked_index(stored.integer("subgraph_index"), model_.subgraphs.size(), "subgraph");
    const size_t tensor_count = model_.subgraphs[signature.subgraph].tensors.size();
    const auto named_tensors = [&](std::string_view field) {
      Signature::NamedTensors tensors;
      for (const Record& entry : stored.records(field)) {
        tensors.emplace_back(entry.string("name"),
                             checked_index(entry.integer("tensor_index"), tensor_count, "tensor"));
      }
      return tensors;
    };
    signature.inputs = named_tensors("inputs");
    signature.outputs = named_tensors("outputs");
    return signature;
  }

  std::pair<std::string_view, std::shared_ptr<const Constant>> read_metadata(const Record& stored) {
    const auto data = file_->buffer(stored.integer("buffer"));
    return {stored.string("name"), data ? data : std::make_shared<Constant>(Buffer(0))};
  }

  // An empty buffer does not make a constant of a tensor that is written.
  static void forget_empty_data(Tensor& tensor) {
    if (tensor.constant && tensor.constant->size() == 0 && !tensor.sparsity) tensor.constant = nullptr;
  }

  void count_copies(size_t elements) {
    copies_ += elements;
    FL_CHECK(copies_ <= kMaxCopiesPerByte * file_->size(), "the file's tensors overlap again and again");
  }

  std::shared_ptr<File> file_;
  Model model_;
  std::vector<Operator> codes_;
  uint64_t copies_ = 0;
};

}  // namespace

std::shared_ptr<const Model> load_file(const std::string& path) {
  const auto storage = std::make_shared<Storage>(path);
  try {
    return std::make_shared<Model>(Reader(storage).read());
  } catch (const ValueError& error) {
    reject("Could not load '", path, "': ", error.what());
  }
}

std::shared_ptr<const Model> load_content(std::span<const std::byte> content) {
  return std::make_shared<Model>(Reader(std::make_shared<Storage>(content)).read());
}

Buffer file_content(const Model& model) { return model.file->content(); }

}  // namespace fastlite::model
