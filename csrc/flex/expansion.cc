#include "flex/expansion.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "core/registry.h"

namespace fastlite::flex {
namespace {

// Its kernel passes its input on unchanged, without a copy.
constexpr std::string_view kIdentity = "DENSIFY";

// The same arithmetic in more types.
constexpr std::pair<std::string_view, std::string_view> kWiderTwins[] = {{"ADD", "STABLEHLO_ADD"},
                                                                         {"MUL", "STABLEHLO_MULTIPLY"},
                                                                         {"MAXIMUM", "STABLEHLO_MAXIMUM"},
                                                                         {"MINIMUM", "STABLEHLO_MINIMUM"}};

// A type of data that a kernel lacks. Indices and conditions are left to the kernel, whose list does not have them.
std::optional<DType> unlisted_type(std::string_view name, const Values& inputs, const Values& outputs) {
  const std::string listed = text(" ", kernel_registry().at(name).traits.types, " ");
  if (listed.starts_with(" any")) return std::nullopt;
  for (const Value& input : inputs) {
    const DType type = input.type();
    const bool is_data =
        !is_one_of(type, DType::kInt32, DType::kInt64, DType::kBool, DType::kResource) ||
        (inputs.size() < 3 && &input == inputs.data() && !outputs.empty() && outputs[0].type() == type);
    if (is_data && listed.find(text(" ", type, " ")) == std::string::npos) return type;
  }
  return std::nullopt;
}

}  // namespace

DType Value::type() const { return owner->tensor(*this).type; }

Attributes& Expansion::attributes() { return attributes_ ? *attributes_ : attributes_.emplace(source_); }

const model::Tensor& Expansion::tensor(Value value) const {
  return value.tensor < first_new() ? draft_.tensor(value.tensor) : tensors_[value.tensor - first_new()];
}

Value Expansion::input(size_t position) {
  FL_CHECK(position < source_.inputs.size() && source_.inputs[position] != model::kAbsent, "its input ", position,
           " is missing");
  return {this, source_.inputs[position]};
}

Values Expansion::inputs(size_t first) {
  Values values;
  for (size_t position = first; position < source_.inputs.size(); ++position) values.push_back(input(position));
  return values;
}

Value Expansion::output(size_t position) {
  FL_CHECK(position < source_.outputs.size(), "its output ", position, " is missing");
  return {this, source_.outputs[position]};
}

void Expansion::expect_inputs(size_t count) const {
  FL_CHECK(source_.inputs.size() == count, "it has ", source_.inputs.size(), " inputs; expected ", count);
}

void Expansion::append(model::Operator op, const Values& inputs, const Values& outputs) {
  // Refused now, so that the model's one list of problems has it.
  if (const auto type = unlisted_type(op.name, inputs, outputs)) fail("type ", *type, " is not supported");
  for (const Value input : inputs) op.inputs.push_back(input.tensor);
  for (const Value output : outputs) op.outputs.push_back(output.tensor);
  draft_.note_origin(op, node_);
  operators_.push_back(std::move(op));
}

void Expansion::add(std::string_view name, const Values& inputs, const Values& outputs, const Options& options) {
  for (const auto& [usual, wider] : kWiderTwins) {
    if (name == usual && unlisted_type(name, inputs, outputs)) name = wider;
  }
  append(model::make_operator(name, options, draft_.whole().options), inputs, outputs);
}

Value Expansion::op(DType type, std::string_view name, const Values& inputs, const Options& options) {
  const Value result = temporary(type);
  add(name, inputs, {result}, options);
  return result;
}

Value Expansion::op(std::string_view name, const Values& inputs, const Options& options) {
  FL_CHECK(!inputs.empty(), "it has no inputs");
  return op(inputs[0].type(), name, inputs, options);
}

void Expansion::add_kernel(std::string_view name, const Values& inputs, const Values& outputs) {
  model::Operator op = source_;
  op.name = name;
  op.inputs.clear();
  op.outputs.clear();
  append(std::move(op), inputs, outputs);
}

Value Expansion::kernel(DType type, std::string_view name, const Values& inputs) {
  const Value result = temporary(type);
  add_kernel(name, inputs, {result});
  return result;
}

Values Expansion::outputs() {
  Values values;
  for (const int output : source_.outputs) values.push_back({this, output});
  return values;
}

Value Expansion::temporary(DType type, const std::optional<Sizes>& sizes) {
  model::Tensor& added = tensors_.emplace_back();
  added.name = source_.name;
  added.type = type;
  if (sizes) declare_sizes(added, *sizes);
  becomes_.push_back(-1);
  return {this, first_new() + static_cast<int>(tensors_.size()) - 1};
}

Value Expansion::constant(DType type, const Shape& shape, const void* data) {
  const Value result = temporary(type, Sizes(shape.begin(), shape.end()));
  tensors_.back().constant = std::make_shared<Constant>(Buffer(data, byte_size(type, shape)));
  return result;
}

Value Expansion::scalar(double number, DType type) {
  const auto stored = [&](auto narrow) { return constant(type, {}, &narrow); };
  if (type == DType::kFloat32) return stored(static_cast<float>(number));
  if (type == DType::kFloat64) return stored(number);
  if (type == DType::kInt32) return stored(static_cast<int32_t>(std::clamp<double>(number, INT32_MIN, INT32_MAX)));
  return cast(scalar(number, DType::kFloat32), type);
}

Value Expansion::vector(const std::vector<int64_t>& numbers, int columns) {
  std::vector<int32_t> narrow;
  for (const int64_t number : numbers) {
    FL_CHECK(std::in_range<int32_t>(number), "the number ", number, " is too large");
    narrow.push_back(static_cast<int32_t>(number));
  }
  const int64_t count = std::ssize(numbers);
  narrow.push_back(0);  // an empty vector may have no address
  return constant(DType::kInt32, columns > 0 ? Shape{count / columns, columns} : Shape{count}, narrow.data());
}

void Expansion::give(const Values& results) {
  for (size_t position = 0; position < results.size(); ++position) {
    const Value result = results[position];
    const Value target = output(position);
    FL_CHECK(result.type() == target.type(), "its output ", position, " has type ", target.type(), "; expected ",
             result.type());
    const int added = result.tensor - first_new();
    if (added >= 0 && becomes_[added] < 0 && !tensors_[added].has_rank) {
      becomes_[added] = target.tensor;
    } else if (result.type() == DType::kVariant) {
      add_kernel("FlexShareList", {result}, {target});
    } else {
      add(kIdentity, {result}, {target});
    }
  }
}

void Expansion::add_tensors_to_draft() {
  const int first = first_new();
  for (size_t added = 0; added < tensors_.size(); ++added) {
    if (becomes_[added] >= 0) continue;
    becomes_[added] = first_new();
    draft_.graph().tensors.push_back(std::move(tensors_[added]));
  }
  for (model::Operator& op : operators_) {
    for (std::vector<int>* operands : {&op.inputs, &op.outputs}) {
      for (int& tensor : *operands) tensor = tensor < first ? tensor : becomes_[tensor - first];
    }
  }
}

void Expansion::replace_node() {
  if (operators_.empty()) rank_of(scalar(0));  // the node must stay something, and this is folded
  add_tensors_to_draft();
  for (size_t i = 0; i + 1 < operators_.size(); ++i) draft_.insert(std::move(operators_[i]), node_);
  draft_.node(node_) = std::move(operators_.back());
}

void Expansion::precede_node() {
  add_tensors_to_draft();
  for (model::Operator& op : operators_) draft_.insert(std::move(op), node_);
}

Value operator+(Value a, Value b) { return a.owner->op("ADD", {a, b}); }
Value operator-(Value a, Value b) { return a.owner->op("SUB", {a, b}); }
Value operator*(Value a, Value b) { return a.owner->op("MUL", {a, b}); }
Value operator/(Value a, Value b) { return a.owner->op("DIV", {a, b}); }
Value operator-(Value a) { return apply("NEG", a); }
Value like(Value other, double number) { return other.owner->scalar(number, other.type()); }

Value apply(std::string_view name, Value x) { return x.owner->op(name, {x}); }
Value compare(std::string_view name, Value a, double b) { return a.owner->op(DType::kBool, name, {a, like(a, b)}); }
Value select(Value condition, Value a, Value b) { return a.owner->op(a.type(), "SELECT_V2", {condition, a, b}); }
Value cast(Value x, DType type) { return x.type() == type ? x : x.owner->op(type, "CAST", {x}); }

Value widened(Value x) { return is_one_of(x.type(), DType::kFloat16, DType::kBFloat16) ? cast(x, DType::kFloat32) : x; }

Value sum(Value x, Value axes, bool keep_dims) {
  return x.owner->op("SUM", {x, axes}, {{"keep_dims", int64_t{keep_dims}}});
}

Value shape_of(Value x) { return x.owner->op(DType::kInt32, "SHAPE", {x}); }
Value rank_of(Value x) { return x.owner->op(DType::kInt32, "RANK", {x}); }
Value size_of(Value x, int axis) { return x.owner->op("GATHER", {shape_of(x), x.owner->scalar(axis)}); }
Value row_sizes(Value x) { return x.owner->op("SLICE", {shape_of(x), x.owner->vector({1}), x.owner->vector({-1})}); }
Value product_of(Value sizes) { return sizes.owner->op("REDUCE_PROD", {sizes, sizes.owner->scalar(0)}); }
Value range(Value first, Value limit) { return first.owner->op("RANGE", {first, limit, like(first, 1)}); }
Value join(const Values& parts) { return parts[0].owner->op("CONCATENATION", parts); }
Value as_vector(Value scalar) { return reshape(scalar, scalar.owner->vector({1})); }
Value reshape(Value x, Value sizes) { return x.owner->op("RESHAPE", {x, sizes}); }

Value sizes_of(Value x, const std::vector<int64_t>& axes) {
  return x.owner->op("GATHER", {shape_of(x), x.owner->vector(axes)});
}

Value transpose(Value x, const std::vector<int64_t>& permutation) {
  return std::ranges::is_sorted(permutation) ? x : x.owner->op("TRANSPOSE", {x, x.owner->vector(permutation)});
}

}  // namespace fastlite::flex
