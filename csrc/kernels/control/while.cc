#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "base/interrupt.h"
#include "kernels/control/bounds.h"
#include "kernels/control/callee.h"
#include "kernels/support/checks.h"
#include "rewrite/lstm_loop.h"

namespace fastlite::kernels {
namespace {

// From this size up, a value passes to the next iteration by exchanging memory rather than by a copy.
constexpr size_t kSmallestExchange = 1024;

// The file's nodes that a plan runs, by themselves or in a partition.
std::vector<int> running_nodes(const Plan& plan) {
  std::vector<int> nodes;
  for (const int node : plan.order) {
    if (node < std::ssize(plan.graph.nodes)) nodes.push_back(node);
  }
  for (const DelegateNode& each : plan.delegate_nodes)
    std::ranges::copy(each.partition.nodes, std::back_inserter(nodes));
  return nodes;
}

void copy_inputs(Node& node) {
  for (int i = 0; i < node.output_count(); ++i) node.output(i).assign(node.input(i));
}

// The loop's values live in the body's inputs, or in the node's outputs where the body updates them in place. The body
// is planned for their first shapes; a value that then changes its shape becomes a dynamic input, so that only the
// nodes that depend on it are inferred again.
class While final : public Kernel {
 public:
  explicit While(const Node& node)
      : condition_(node.context().subgraph(called_subgraphs(node.source())[0])),
        body_(node.context().subgraph(called_subgraphs(node.source())[1])),
        bounds_(condition_.subgraph()) {}

  void infer(Node& node) override {
    node.expect_counts(node.output_count(), node.output_count());
    FL_CHECK(&condition_.subgraph() != &body(), "subgraph ", body().index(), " is both its condition and its body");
    condition_.expect_arguments(node.inputs());
    body_.expect_arguments(node.inputs());
    body_.expect_results(node.inputs());
    body_.expect_results(node.outputs());
    FL_CHECK(condition_.subgraph().source().outputs.size() == 1, "its condition has ",
             condition_.subgraph().source().outputs.size(), " outputs; expected one");
    expect_type(condition_.subgraph().output(0), {DType::kBool}, "the condition");

    condition_.fit(node.inputs());
    body_.fit(node.inputs());
    for (int i = 0; i < node.output_count(); ++i) {
      const Shape& shape = node.output(i).shape = node.input(i).shape;
      const Tensor& next = body().output(i);
      if (next.storage == Storage::kDynamic || next.shape != shape) node.set_outputs_dynamic();
    }
  }

  void prepare(Node& node) override {
    const model::Subgraph& source = body().source();
    carried_.clear();
    shuffles_ = false;
    next_.resize(source.outputs.size());
    staged_.resize(source.outputs.size());
    for (int i = 0; i < node.input_count(); ++i) {
      staged_[i].type = node.input(i).type;
      staged_[i].storage = Storage::kDynamic;
      const int next = source.outputs[i];
      if (next == source.inputs[i]) continue;
      carried_.push_back({i, std::ranges::count(source.outputs, next) == 1 && !source.tensors[next].is_variable});
      shuffles_ = shuffles_ || std::ranges::count(source.inputs, next) > 0;
    }
    prepare_lstm(node);
  }

  // The loop has read all its inputs before it writes any output but those that it updates in place.
  std::optional<size_t> updated_input(const Node& /*node*/, size_t output) const override { return output; }

  void eval(Node& node) override {
    if (!holds(node.inputs())) return copy_inputs(node);
    if (lstm_ && run_lstm(node)) return;
    Tensors values = node.inputs();
    while (!iterate(node, values)) {
      values = node.outputs();
      for (const Carried& value : carried_) {
        if (!outgrows(value.position, *values[value.position])) continue;
        if (condition_.reads(value.position)) condition_.subgraph().make_dynamic(value.position);
        body().make_dynamic(value.position);
      }
      if (!holds(values)) return;
    }
  }

 private:
  struct Carried {
    int position;
    bool exchangeable;  // nothing else needs the memory of the body's output
  };

  Subgraph& body() const { return body_.subgraph(); }

  bool outgrows(int position, const Tensor& value) const {
    const Tensor& input = body().input(position);
    return input.shape != value.shape && input.storage != Storage::kDynamic && body_.reads(position);
  }

  // Only where the default delegates are in use, since it rounds as they do.
  void prepare_lstm(Node& node) {
    const std::optional<steps::LstmRunner> previous = std::exchange(lstm_, {});  // it holds packed weights
    if (node.context().settings.default_delegates.empty()) return;
    body_.fit(node.inputs());
    const Plan& plan = body().plan();
    if (plan.dynamic) return;
    for (int i = 0; i < node.input_count(); ++i) {
      if (body().output(i).shape != node.input(i).shape || outgrows(i, node.input(i))) return;
    }
    rewrite::Graph graph(plan.graph, {running_nodes(plan), {}, body().source().outputs});
    const std::optional<steps::LstmLoop> loop = rewrite::match_lstm_loop(graph);
    if (!loop || !bounds_.count_passes(*loop)) return;
    lstm_.emplace(*loop, steps::Setup{.rounding = steps::Rounding::kXnnpack, .threads = node.pool().threads()});
    node.request_scratch(lstm_->scratch_bytes());
    lstm_values_.resize(node.output_count());
  }

  bool run_lstm(Node& node) {
    const std::optional<int64_t> passes = bounds_.headroom(node.inputs());
    copy_inputs(node);
    std::ranges::transform(node.outputs(), lstm_values_.begin(), &Tensor::data);
    return passes && lstm_->run(lstm_values_, *passes, node.scratch(), node.pool());
  }

  bool holds(Tensors values) {
    if (const std::optional<int64_t> headroom = bounds_.headroom(values)) return *headroom > 0;
    condition_.call(values, {});
    const Tensor& answer = condition_.subgraph().output(0);
    FL_CHECK(answer.elements() == 1, "the condition has shape ", answer.shape, "; expected a single value");
    return *answer.as<uint8_t>() != 0;
  }

  // Runs the body at least once, and leaves the values in the node's outputs. Returns true if the loop is over, and
  // false if a value no longer fits the body's plan.
  bool iterate(Node& node, Tensors values) {
    body_.fit(values);
    Borrower borrower(body());
    for (int i = 0; i < std::ssize(values); ++i) {
      Tensor& input = body().input(i);
      next_[i] = &body().output(i);
      const bool borrows = borrower.can_borrow(input) && input.bytes == values[i]->bytes;
      if (borrows && next_[i] == &input) {
        borrower.borrow(input, values[i]->data);
      } else if (borrows && body_.updated_argument(i) == static_cast<size_t>(i)) {
        node.output(i).assign(*values[i]);
        borrower.borrow(input, node.output(i).data);
        borrower.borrow(*next_[i], node.output(i).data);
      } else if (body_.reads(i)) {
        input.assign(*values[i]);
      }
    }
    const auto outgrown = [this](const Carried& value) { return outgrows(value.position, *next_[value.position]); };
    bool over = false;
    bool shapes_hold = false;  // a body without dynamic tensors gives the same shapes every time
    do {
      check_interrupt();
      body().invoke();
      if (!shapes_hold && std::ranges::any_of(carried_, outgrown)) break;
      shapes_hold = !body().plan().dynamic;
      over = !holds(next_);
      if (!over) carry();
    } while (!over);
    for (int i = 0; i < node.output_count(); ++i) node.output(i).assign(*next_[i]);
    return over;
  }

  // Moves the body's outputs to its inputs.
  void carry() {
    const auto moves = [this](int position) {
      return body_.reads(position) && next_[position]->data != body().input(position).data;
    };
    for (const Carried& value : carried_) {
      if (shuffles_ && moves(value.position)) staged_[value.position].assign(*next_[value.position]);
    }
    for (const auto& [position, exchangeable] : carried_) {
      if (!moves(position)) continue;
      Tensor& input = body().input(position);
      Tensor& next = shuffles_ ? staged_[position] : *next_[position];
      if (exchangeable && next.bytes >= kSmallestExchange && next.bytes == input.bytes && next.shape == input.shape &&
          next.owner) {
        std::swap(input.owner, next.owner);
        std::swap(input.data, next.data);
      } else {
        input.assign(next);
      }
    }
  }

  Callee condition_;
  Callee body_;
  Bounds bounds_;
  std::vector<Carried> carried_;  // the values that the body changes
  bool shuffles_ = false;         // one of them is another's previous value, so they pass through `staged_`
  std::vector<Tensor> staged_;
  std::vector<Tensor*> next_;  // where each value is after an iteration
  std::optional<steps::LstmRunner> lstm_;
  std::vector<std::byte*> lstm_values_;
};

const bool kRegistered = register_kernel<While>("WHILE", {.types = "any", .stateful = true});

}  // namespace
}  // namespace fastlite::kernels
