#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "flex/attributes.h"
#include "flex/draft.h"
#include "model/made_operator.h"

namespace fastlite::flex {

class Expansion;

// A tensor within an expansion.
struct Value {
  Expansion* owner;
  int tensor;

  DType type() const;
};
using Values = std::vector<Value>;
using Options = std::vector<model::Option>;

// The operators that stand for one of the file's. No shapes are known yet, so a rule computes those that it needs with
// operators too, which planning folds. The draft changes only at the end, so a rule may throw at any point.
class Expansion {
 public:
  Expansion(Draft& draft, int node) : draft_(draft), node_(node), source_(draft.node(node)) {}

  const Draft& draft() const { return draft_; }
  const model::Operator& source() const { return source_; }
  Attributes& attributes();
  const model::Tensor& tensor(Value value) const;

  // These throw for operands that the node lacks.
  Value input(size_t position);
  Values inputs(size_t first = 0);
  Value output(size_t position = 0);
  Values outputs();
  void expect_inputs(size_t count) const;

  // Builtin operators. The result has the type of the first input unless one is given.
  Value op(std::string_view name, const Values& inputs, const Options& options = {});
  Value op(DType type, std::string_view name, const Values& inputs, const Options& options = {});
  void add(std::string_view name, const Values& inputs, const Values& outputs, const Options& options = {});
  // A kernel of this folder. It gets the node's attributes.
  void add_kernel(std::string_view name, const Values& inputs, const Values& outputs);
  Value kernel(DType type, std::string_view name, const Values& inputs);

  Value temporary(DType type, const std::optional<Sizes>& sizes = {});
  Value scalar(double number, DType type = DType::kInt32);
  // A vector of int32, or a table of that many columns.
  Value vector(const std::vector<int64_t>& numbers, int columns = 0);

  // Says what the node's outputs are, from the first on. Each must be set once, here or as an operator's output.
  void give(const Values& results);
  // The last operator takes the node's place and index, and the others run ahead of it.
  void replace_node();
  // All operators run ahead of the node, which stays.
  void precede_node();

 private:
  int first_new() const { return static_cast<int>(draft_.graph().tensors.size()); }
  Value constant(DType type, const Shape& shape, const void* data);
  void append(model::Operator op, const Values& inputs, const Values& outputs);
  void add_tensors_to_draft();

  Draft& draft_;
  int node_;
  model::Operator source_;
  std::optional<Attributes> attributes_;
  std::vector<model::Operator> operators_;
  std::vector<model::Tensor> tensors_;  // numbered after the draft's
  std::vector<int> becomes_;            // for each of those, the node's output that it is, or -1
};

// Arithmetic with broadcasting. A number takes the type of the other operand.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator-(Value a);
Value like(Value other, double number);
inline Value operator+(Value a, double b) { return a + like(a, b); }
inline Value operator-(Value a, double b) { return a - like(a, b); }
inline Value operator-(double a, Value b) { return like(b, a) - b; }
inline Value operator*(Value a, double b) { return a * like(a, b); }
inline Value operator/(double a, Value b) { return like(b, a) / b; }

Value apply(std::string_view name, Value x);
// `name` is a comparison, such as "LESS".
Value compare(std::string_view name, Value a, double b);
Value select(Value condition, Value a, Value b);
Value cast(Value x, DType type);
// 16-bit floats as float32.
Value widened(Value x);
Value sum(Value x, Value axes, bool keep_dims = false);

// Sizes are int32.
Value shape_of(Value x);
// The sizes of those axes, as a vector.
Value sizes_of(Value x, const std::vector<int64_t>& axes);
// Those of all axes but the first.
Value row_sizes(Value x);
// One size as a scalar.
Value size_of(Value x, int axis);
Value rank_of(Value x);
Value product_of(Value sizes);
Value range(Value first, Value limit);
// Joins vectors.
Value join(const Values& parts);
Value as_vector(Value scalar);
Value reshape(Value x, Value sizes);
Value transpose(Value x, const std::vector<int64_t>& permutation);

}  // namespace fastlite::flex
