// Finds the tensor lists that one dense tensor can stand for: those that are only read, and those that a loop fills.

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "flex/expansion.h"
#include "flex/passes.h"
#include "kernels/control/callee.h"

namespace fastlite::flex {
namespace {

using model::Operator;

constexpr std::string_view kReaders[] = {"FlexTensorListGetItem", "FlexTensorListStack", "FlexTensorListGather",
                                         "FlexTensorListLength"};
constexpr std::string_view kElementwise[] = {
    "ABS",       "ADD",     "CAST",        "DENSIFY",      "DIV",
    "ELU",       "EXP",     "GELU",        "HARD_SWISH",   "LEAKY_RELU",
    "LOGISTIC",  "MAXIMUM", "MINIMUM",     "MUL",          "NEG",
    "RELU",      "RELU6",   "RELU_0_TO_1", "RELU_N1_TO_1", "RSQRT",
    "SELECT_V2", "SOFTMAX", "SQRT",        "SQUARE",       "SQUARED_DIFFERENCE",
    "SUB",       "TANH",    "ZEROS_LIKE"};

using Place = std::pair<int, int>;  // a subgraph and a tensor

// A WHILE whose subgraphs have no other caller, and whose lists of values agree in length.
struct Loop {
  Draft& outer;
  int node;
  Draft& condition;
  Draft& body;

  int initial(int position) const { return outer.node(node).inputs[position]; }
  int current(int position) const { return body.graph().inputs[position]; }
  int next(int position) const { return body.graph().outputs[position]; }
  int last(int position) const { return outer.node(node).outputs[position]; }
  int count() const { return static_cast<int>(body.graph().inputs.size()); }
  bool keeps(int position) const { return position >= 0 && next(position) == current(position); }
};

bool is_sum_with_one(const Draft& draft, int tensor, int operand) {
  const Operator* sum = draft.writer(tensor, "ADD", 2);
  return sum != nullptr && !sum->is_custom && sum->inputs[0] == operand && draft.integer(sum->inputs[1]) == 1 &&
         sum->options.integer("fused_activation_function") == 0;
}

// Whether the loop stops before the value at a position reaches `length`, a tensor outside it.
bool stops_below(const Loop& loop, int position, int length) {
  const Draft& condition = loop.condition;
  std::set<int> seen;
  for (std::vector<int> terms = condition.graph().outputs; !terms.empty();) {
    const int term = terms.back();
    terms.pop_back();
    if (!seen.insert(term).second) continue;
    if (const Operator* both = condition.writer(term, "LOGICAL_AND", 2)) {
      terms.insert(terms.end(), both->inputs.begin(), both->inputs.end());
    }
    const Operator* less = condition.writer(term, "LESS", 2);
    if (less == nullptr || condition.input_position(less->inputs[0]) != position) continue;
    const int passed = condition.input_position(less->inputs[1]);
    if (loop.keeps(passed) && loop.initial(passed) == length) return true;
    const auto limit =
        loop.keeps(passed) ? loop.outer.integer(loop.initial(passed)) : condition.integer(less->inputs[1]);
    const auto size = loop.outer.integer(length);
    if (limit && size && *limit <= *size) return true;
  }
  return false;
}

// An update of a dense tensor clamps its index where a list would raise, so the index must be known to fit.
bool always_fits(const Loop& loop, int index, int length) {
  if (const auto fixed = loop.body.integer(index))
    return *fixed >= 0 && *fixed < loop.outer.integer(length).value_or(0);
  const int position = loop.body.input_position(index);
  return position >= 0 && loop.outer.integer(loop.initial(position)).value_or(-1) >= 0 &&
         is_sum_with_one(loop.body, loop.next(position), index) && stops_below(loop, position, length);
}

// Works out a list's open sizes from the values that enter the loop, by what the body does with them.
class SizeTracer {
 public:
  using Sources = std::set<std::pair<int, int>>;  // positions among the loop's values, and their axes

  explicit SizeTracer(const Loop& loop) : loop_(loop), body_(loop.body) {}

  // The sizes that broadcast to that of a tensor's axis; none if that cannot be told.
  Sources trace(int tensor, int axis) const {
    Sources sources;
    std::set<int> seen;
    for (std::vector<int> pending{tensor}; !pending.empty();) {
      const int at = pending.back();
      pending.pop_back();
      if (!seen.insert(at).second) continue;
      if (const int carried = position_of(at); carried >= 0) {
        sources.insert({carried, axis});
      } else if (const int sequence = sequence_of(at); sequence >= 0) {
        sources.insert({sequence, axis + 1});
      } else {
        const std::vector<int> operands = axis == 0 ? batch_operands(at) : std::vector<int>();
        if (operands.empty()) return {};
        pending.insert(pending.end(), operands.begin(), operands.end());
      }
    }
    return sources;
  }

 private:
  Sizes sizes(int tensor) const { return declared_sizes(body_.tensor(tensor)).value_or(Sizes()); }

  // Of a value that is declared alike outside the loop and in it.
  int position_of(int tensor) const {
    for (int position = 0; position < loop_.count(); ++position) {
      if ((loop_.current(position) == tensor || loop_.next(position) == tensor) &&
          declared_sizes(loop_.outer.tensor(loop_.initial(position))) == sizes(tensor)) {
        return position;
      }
    }
    return -1;
  }

  // The position of the sequence that a tensor is an item of.
  int sequence_of(int tensor) const {
    const Operator* read = body_.writer(tensor, "FlexTensorListGetItem", 3);
    if (const Operator* gather = body_.writer(tensor, "GATHER", 2); gather != nullptr && !gather->is_custom) {
      if (gather->options.integer("axis") == 0 && gather->options.integer("batch_dims") == 0) read = gather;
    }
    if (read == nullptr || sizes(read->inputs[0]).size() != sizes(tensor).size() + 1) return -1;
    const int position = body_.input_position(read->inputs[0]);
    return loop_.keeps(position) && body_.tensor(read->inputs[0]).type != DType::kVariant ? position : -1;
  }

  bool keeps_batch(const Operator& op, const Sizes& result) const {
    if (op.is_custom) return false;
    if (std::ranges::count(kElementwise, op.name) > 0) return true;
    if (op.name == "FULLY_CONNECTED" || op.name == "CONV_2D" || op.name == "DEPTHWISE_CONV_2D") return true;
    if (op.name == "CONCATENATION") return op.options.integer("axis") % std::ssize(result) != 0;
    if (op.name == "SPLIT" && op.inputs.size() == 2) {
      return body_.integer(op.inputs[0]).value_or(0) % std::ssize(result) != 0;
    }
    if (op.name != "STRIDED_SLICE" || op.inputs.size() != 4) return false;
    const model::Options& masks = op.options;
    const Sizes strides = body_.integers(op.inputs[3]).value_or(Sizes());
    return (masks.integer("begin_mask") & masks.integer("end_mask") & 1) != 0 && !strides.empty() && strides[0] == 1 &&
           (masks.integer("shrink_axis_mask") | masks.integer("new_axis_mask")) == 0;
  }

  // The operands that give a tensor its open first axis.
  std::vector<int> batch_operands(int tensor) const {
    const Sizes result = sizes(tensor);
    if (body_.writer(tensor) < 0 || result.empty()) return {};
    const Operator& op = body_.node(body_.writer(tensor));
    if (!keeps_batch(op, result)) return {};
    std::vector<int> operands;
    for (const int input : op.inputs) {
      if (input != model::kAbsent && sizes(input).size() == result.size() && sizes(input)[0] < 0) {
        operands.push_back(input);
      }
    }
    return operands;
  }

  const Loop& loop_;
  const Draft& body_;
};

class Densifier {
 public:
  explicit Densifier(std::span<Draft> drafts) : drafts_(drafts), callers_(drafts.size()) {
    const model::Model& model = drafts[0].whole().model;
    ++callers_[0];
    for (const model::Signature& signature : model.signatures) ++callers_[signature.subgraph];
    for (const model::Subgraph& graph : model.subgraphs) {
      for (const Operator& op : graph.operators) {
        for (const int64_t callee : kernels::called_subgraphs(op)) {
          if (exists(callee)) ++callers_[callee];
        }
      }
    }
  }

  void try_read_only(Draft& draft, int node) {
    const Operator& op = draft.node(node);
    if (op.outputs.size() != 1 || draft.writer(op.outputs[0], "FlexTensorListFromTensor", 2) != &op) return;
    const model::Tensor& source = draft.tensor(op.inputs[0]);
    if (const auto places = read_only_places({draft.index(), op.outputs[0]}); places && can_be_dense(source.type)) {
      retype(*places, source.type, declared_sizes(source));
    }
  }

  void try_filled(Draft& draft, int node) {
    const std::optional<Loop> loop = loop_at(draft, node);
    for (int position = 0; loop && position < loop->count(); ++position) try_filled(*loop, position);
  }

 private:
  static bool can_be_dense(DType type) { return element_bits(type) >= 8 && type != DType::kResource; }
  bool exists(int64_t subgraph) const { return subgraph >= 0 && subgraph < std::ssize(drafts_); }

  std::optional<Loop> loop_at(Draft& draft, int node) const {
    const Operator& op = draft.node(node);
    if (op.is_custom || op.name != "WHILE" || std::ranges::count(op.inputs, model::kAbsent) > 0) return std::nullopt;
    const std::vector<int64_t> called = kernels::called_subgraphs(op);
    const auto is_private = [&](int64_t index) {
      return exists(index) && callers_[index] == 1 && index != draft.index() &&
             drafts_[index].graph().inputs.size() == op.inputs.size();
    };
    if (!std::ranges::all_of(called, is_private)) return std::nullopt;
    const Loop loop{draft, node, drafts_[called[0]], drafts_[called[1]]};
    const bool agrees = op.outputs.size() == op.inputs.size() && loop.body.graph().outputs.size() == op.inputs.size();
    return agrees ? std::optional(loop) : std::nullopt;
  }

  // All tensors that a list passes through from there on, if nothing changes it or lets it out.
  std::optional<std::set<Place>> read_only_places(Place start) const {
    std::set<Place> places;
    // With each place, how many of its subgraph's outputs it may be.
    for (std::vector<std::pair<Place, int>> pending{{start, 0}}; !pending.empty();) {
      const auto [place, outputs] = pending.back();
      pending.pop_back();
      Draft& draft = drafts_[place.first];
      const int list = place.second;
      if (!places.insert(place).second) continue;
      if (draft.tensor(list).type != DType::kVariant) return std::nullopt;
      if (std::ranges::count(draft.graph().outputs, list) != outputs) return std::nullopt;
      for (const int reader : draft.readers(list)) {
        if (std::ranges::count(kReaders, draft.node(reader).name) > 0) continue;
        const std::optional<Loop> loop = loop_at(draft, reader);
        if (!loop) return std::nullopt;
        for (int position = 0; position < loop->count(); ++position) {
          if (loop->initial(position) != list) continue;
          if (!loop->keeps(position)) return std::nullopt;
          pending.push_back({{loop->condition.index(), loop->condition.graph().inputs[position]}, 0});
          pending.push_back({{loop->body.index(), loop->current(position)}, 1});
          pending.push_back({{draft.index(), loop->last(position)}, 0});
        }
      }
    }
    return places;
  }

  void retype(const std::set<Place>& places, DType type, const std::optional<Sizes>& sizes) {
    for (const auto& [subgraph, index] : places) {
      model::Tensor& tensor = drafts_[subgraph].tensor(index);
      tensor.type = type;
      tensor.has_rank = false;
      if (sizes) declare_sizes(tensor, *sizes);
    }
  }

  // The item's declared sizes, completed by those that the list was reserved with.
  static std::optional<Sizes> item_sizes(const Loop& loop, const Operator& reserve, int item) {
    std::optional<Sizes> sizes = declared_sizes(loop.body.tensor(item));
    std::optional<Sizes> reserved = loop.outer.integers(reserve.inputs[0]);
    if (!reserved || loop.outer.tensor(reserve.inputs[0]).shape.rank() != 1) return sizes;
    if (!sizes) return reserved;
    if (sizes->size() != reserved->size()) return std::nullopt;
    for (size_t axis = 0; axis < sizes->size(); ++axis) {
      if ((*reserved)[axis] < 0) continue;
      if ((*sizes)[axis] >= 0 && (*sizes)[axis] != (*reserved)[axis]) return std::nullopt;
      (*sizes)[axis] = (*reserved)[axis];
    }
    return sizes;
  }

  // Has the loop start from zeros in place of a reserved list, whose sizes only the loop's other values tell.
  static bool start_from_zeros(const Loop& loop, int position, int length, int item, const Sizes& sizes) {
    Expansion ahead(loop.outer, loop.node);
    Values parts{as_vector(cast({&ahead, length}, DType::kInt32))};
    for (int axis = 0; axis < std::ssize(sizes); ++axis) {
      std::optional<Value> size;
      if (sizes[axis] >= 0) {
        size = ahead.vector({sizes[axis]});
      } else {
        for (const auto& [source, source_axis] : SizeTracer(loop).trace(item, axis)) {
          const Value found = sizes_of(ahead.input(source), {source_axis});
          size = size ? ahead.op("MAXIMUM", {*size, found}) : found;
        }
      }
      if (!size) return false;
      parts.push_back(*size);
    }
    const DType type = loop.body.tensor(item).type;
    const Value zeros = ahead.op(type, "FILL", {join(parts), ahead.scalar(0, type)});
    ahead.precede_node();
    Operator& op = loop.outer.node(loop.node);
    loop.outer.note_origin(op, loop.node);
    op.inputs[position] = zeros.tensor;
    return true;
  }

  void try_filled(const Loop& loop, int position) {
    const int reserved = loop.initial(position);
    const int list = loop.current(position);
    const int tested = loop.condition.graph().inputs[position];
    const Operator* reserve = loop.outer.writer(reserved, "FlexTensorListReserve", 2);
    const Operator* write = loop.body.writer(loop.next(position), "FlexTensorListSetItem", 3);
    if (reserve == nullptr || write == nullptr || write->inputs[0] != list || write->outputs.size() != 1) return;
    const bool only_written = loop.body.readers(list).size() == 1 && !loop.body.is_output(list) &&
                              loop.body.readers(write->outputs[0]).empty() && loop.condition.readers(tested).empty() &&
                              std::ranges::count(loop.body.graph().outputs, write->outputs[0]) == 1;
    const int length = reserve->inputs[1];
    const int item = write->inputs[2];
    const DType type = loop.body.tensor(item).type;
    if (!only_written || !can_be_dense(type) || !always_fits(loop, write->inputs[1], length)) return;
    std::optional<std::set<Place>> places = read_only_places({loop.outer.index(), loop.last(position)});
    std::optional<Sizes> sizes = item_sizes(loop, *reserve, item);
    if (!places || !sizes) return;

    Sizes whole = *sizes;
    whole.insert(whole.begin(), loop.outer.integer(length).value_or(-1));
    places->insert(
        {{loop.body.index(), list}, {loop.body.index(), loop.next(position)}, {loop.condition.index(), tested}});
    try {
      model::Tensor trial;
      trial.type = type;
      declare_sizes(trial, whole);
      if (!start_from_zeros(loop, position, length, item, *sizes)) return;
    } catch (const Error&) {
      return;  // no dense tensor has such a shape or type, so it stays a list
    }
    retype(*places, type, whole);
    loop.outer.settle_order();
  }

  std::span<Draft> drafts_;
  std::vector<int> callers_;
};

}  // namespace

void make_lists_dense(std::span<Draft> drafts) {
  Densifier densifier(drafts);
  for (Draft& draft : drafts) {
    for (const int node : draft.graph().order) densifier.try_read_only(draft, node);
  }
  for (Draft& draft : drafts) {
    for (const int node : std::vector(draft.graph().order)) densifier.try_filled(draft, node);
  }
}

}  // namespace fastlite::flex
