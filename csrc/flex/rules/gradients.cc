// Activations' gradients, losses and batch normalization, as builtin arithmetic that the delegates fuse.

#include "flex/expansion.h"
#include "flex/rule.h"
#include "flex/rules/formulas.h"

namespace fastlite::flex {
namespace {

Value where_positive(Value x, Value then, Value otherwise) { return select(compare("GREATER", x, 0), then, otherwise); }

Value relu6_gradient(Value gradient, Value x) {
  const Value inside = x.owner->op("LOGICAL_AND", {compare("GREATER", x, 0), compare("LESS", x, 6)});
  return select(inside, gradient, like(x, 0));
}

Value leaky_relu_gradient(Value gradient, Value x) {
  return where_positive(x, gradient, gradient * x.owner->attributes().real("alpha", 0.2F));
}

Value selu_gradient(Value gradient, Value y) {
  return gradient * select(compare("LESS", y, 0), y + kSeluScale * kSeluAlpha, like(y, kSeluScale));
}

Value reciprocal_gradient(Value y, Value gradient) { return -gradient * y * y; }

void bias_gradient(Expansion& node) {
  const std::string_view format = node.attributes().choice("data_format", {"NHWC", "NCHW"});
  const Value rank = rank_of(node.input(0));
  const Value axes =
      format == "NHWC" ? range(node.scalar(0), rank - 1) : join({node.vector({0}), range(node.scalar(2), rank)});
  node.give({sum(node.input(0), axes)});
}

void slice_gradient(Expansion& node) {
  node.give({sum_by_place(node.input(4), strided_slice(node, numbered(node.input(0))), node.input(0))});
}

void mirror_gradient(Expansion& node) {
  const Value sizes = shape_of(node.input(0)) - sum(cast(node.input(1), DType::kInt32), node.scalar(1));
  const Value places =
      node.op("MIRROR_PAD", {numbered(sizes), node.input(1)}, {{"mode", node.attributes().string("mode")}});
  node.give({sum_by_place(node.input(0), places, sizes)});
}

void concatenation_offsets(Expansion& node) {
  const Value first = node.input(1);
  const Value rank = size_of(first, 0);
  const Value axis = node.op("FLOOR_MOD", {node.input(0), rank});
  const Value along = cast(node.op(DType::kBool, "EQUAL", {range(node.scalar(0), rank), axis}), first.type());
  Values offsets{apply("ZEROS_LIKE", first)};
  const Values shapes = node.inputs(1);
  for (size_t i = 0; i + 1 < shapes.size(); ++i) offsets.push_back(offsets.back() + shapes[i] * along);
  node.give(offsets);
}

Value softmax(Value logits) { return logits.owner->op("SOFTMAX", {logits}, {{"beta", 1.0F}}); }

void cross_entropy(Expansion& node) {
  const Value labels = node.input(1);
  const Value both = node.op("BROADCAST_ARGS", {shape_of(node.input(0)), shape_of(labels)});
  const Value logits = node.op("BROADCAST_TO", {node.input(0), both});
  node.give({-sum(labels * apply("LOG_SOFTMAX", logits), node.scalar(1)), softmax(logits) - labels});
}

void sparse_cross_entropy(Expansion& node) {
  const Value logits = widened(node.input(0));
  const Value labels = node.input(1);
  const Value chosen =
      node.op("GATHER", {apply("LOG_SOFTMAX", logits), labels}, {{"axis", int64_t{1}}, {"batch_dims", int64_t{1}}});
  const Value wanted = one_hot(labels, size_of(logits, 1), logits.type());
  node.give({cast(-chosen, node.input(0).type()), cast(softmax(logits) - wanted, node.input(0).type())});
}

// What batch normalization and its gradient share.
class Normalization {
 public:
  explicit Normalization(Expansion& node)
      : training(node.attributes().boolean("is_training", true)),
        epsilon(node.attributes().real("epsilon", 1e-4F)),
        node_(node) {
    const std::string_view format = node.attributes().choice("data_format", {"NHWC", "NCHW", "NDHWC", "NCDHW"});
    const size_t channels = format.find('C');
    for (size_t axis = 0; axis < format.size(); ++axis) {
      if (axis != channels) others_.push_back(static_cast<int64_t>(axis));
    }
    if (channels == 1) broadcast_.assign(format.size() - 2, 1);
    broadcast_.insert(broadcast_.begin(), -1);
  }

  // A value for each channel, shaped to broadcast.
  Value spread(Value each) const { return broadcast_.size() == 1 ? each : reshape(each, node_.vector(broadcast_)); }
  Value total(Value x) const { return sum(x, node_.vector(others_)); }
  Value mean(Value x) const { return node_.op("MEAN", {x, node_.vector(others_)}); }
  Value count(Value x) const { return cast(product_of(sizes_of(x, others_)), x.type()); }

  bool training;
  float epsilon;

 private:
  Expansion& node_;
  std::vector<int64_t> others_;
  std::vector<int64_t> broadcast_;
};

void normalize(Expansion& node) {
  const Normalization batch(node);
  const float weight = node.attributes().real("exponential_avg_factor", 1);
  const Value x = widened(node.input(0));
  const Value mean = batch.training ? batch.mean(x) : node.input(3);
  const Value centered = x - batch.spread(mean);
  const Value variance = batch.training ? batch.mean(centered * centered) : node.input(4);
  const Value factor = apply("RSQRT", variance + batch.epsilon) * node.input(1);
  const Value y = centered * batch.spread(factor) + batch.spread(node.input(2));

  // The running statistics, then those of this batch for the gradient, and a value that only GPUs use.
  Values results{cast(y, node.input(0).type()), mean, variance, mean, variance};
  if (batch.training) {
    const Value count = batch.count(x);
    results[2] = variance * (count / node.op("MAXIMUM", {count - 1, like(count, 1)}));
    for (int i = 1; i <= 2 && weight != 1; ++i) results[i] = node.input(2 + i) * (1 - weight) + results[i] * weight;
  }
  if (node.outputs().size() > results.size()) results.push_back(like(mean, 0));
  node.give(results);
}

void normalization_gradient(Expansion& node) {
  const Normalization batch(node);
  const Value gradient = widened(node.input(0));
  const Value centered = widened(node.input(1)) - batch.spread(node.input(3));
  const Value inverse = apply("RSQRT", node.input(4) + batch.epsilon);
  const Value of_offset = batch.total(gradient);
  const Value of_scale = batch.total(gradient * centered) * inverse;
  Value of_x = gradient;
  if (batch.training) {
    const Value count = batch.count(gradient);
    of_x = gradient - batch.spread(of_offset / count) - centered * batch.spread(of_scale * inverse / count);
  }
  const Value nothing = cast(node.vector({}), inverse.type());
  node.give({cast(of_x * batch.spread(node.input(2) * inverse), node.input(0).type()), of_scale, of_offset, nothing,
             nothing});
}

const bool kRegistered =
    add_rules("Gradients",
              {{"BiasAddGrad", bias_gradient},
               {"BroadcastGradientArgs", own_kernel},
               {"ConcatOffset", concatenation_offsets},
               {"EluGrad", of_two([](Value dy, Value y) { return select(compare("LESS", y, 0), dy * (y + 1), dy); })},
               {"FusedBatchNormGrad", normalization_gradient},
               {"FusedBatchNormGradV2", normalization_gradient},
               {"FusedBatchNormGradV3", normalization_gradient},
               {"InvGrad", of_two(reciprocal_gradient)},
               {"LeakyReluGrad", of_two(leaky_relu_gradient)},
               {"MirrorPadGrad", mirror_gradient},
               {"ReciprocalGrad", of_two(reciprocal_gradient)},
               {"Relu6Grad", of_two(relu6_gradient)},
               {"ReluGrad", of_two([](Value dy, Value x) { return where_positive(x, dy, like(x, 0)); })},
               {"RsqrtGrad", of_two([](Value y, Value dy) { return dy * y * (y * y * -0.5); })},
               {"SeluGrad", of_two(selu_gradient)},
               {"SigmoidGrad", of_two([](Value y, Value dy) { return dy * y * (1 - y); })},
               {"SoftplusGrad", of_two([](Value dy, Value x) { return dy * apply("LOGISTIC", x); })},
               {"SoftsignGrad", of_two([](Value dy, Value x) { return dy / apply("SQUARE", apply("ABS", x) + 1); })},
               {"SqrtGrad", of_two([](Value y, Value dy) { return dy * 0.5 / y; })},
               {"StridedSliceGrad", slice_gradient},
               {"TanhGrad", of_two([](Value y, Value dy) { return dy * (1 - y * y); })}}) &&
    add_rules("Layers and losses", {{"FusedBatchNorm", normalize},
                                    {"FusedBatchNormV2", normalize},
                                    {"FusedBatchNormV3", normalize},
                                    {"SoftmaxCrossEntropyWithLogits", cross_entropy},
                                    {"SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy}});

}  // namespace
}  // namespace fastlite::flex
