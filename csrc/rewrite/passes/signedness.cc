#include <algorithm>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compute/simd/cpu.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace fastlite::rewrite {
namespace {

constexpr bool kDotIsSigned = std::is_signed_v<compute::DotByte>;
constexpr DType kWanted = kDotIsSigned ? DType::kInt8 : DType::kUInt8;
constexpr DType kUnwanted = kDotIsSigned ? DType::kUInt8 : DType::kInt8;
constexpr uint8_t kSignBit = 0x80;

// Each of its activations may be signed or not, whatever the others are.
bool takes_any_mix(const Stage& stage) {
  return std::holds_alternative<steps::ByteTable>(stage.work) ||
         (has_epilogue(stage) && is_8bit(stage.input().type) && stage.input(1).constant);
}

// It gives the same real values if all its 8-bit tensors change signedness together.
bool takes_either(const Stage& stage) {
  if (const auto* binary = stage.as<ir::Binary>()) {
    return binary->kind == ir::Binary::Kind::kAdd || binary->kind == ir::Binary::Kind::kMul;
  }
  if (const auto* reduce = stage.as<ir::Reduce>()) return reduce->kind == ir::Reduce::Kind::kMean;
  if (const auto* pool = stage.as<ir::Pool>()) return pool->kind == ir::Pool::Kind::kMax;
  const bool moves = is<ir::Reshape, ir::Concat, ir::Split, ir::Slice, ir::Pad, ir::Resize>(&stage);
  return moves && std::ranges::all_of(stage.inputs, [&](const Tensor* input) {
           return input == nullptr || same_encoding(*input, stage.output());
         });
}

class Retyping {
 public:
  explicit Retyping(Graph& graph) : graph_(graph) {}

  // Flips the tensor with all that must flip with it, if they all can.
  void try_flip(const Tensor& start) {
    if (start.type != kUnwanted || !seen_.insert(&start).second) return;
    Tensors family{&start};
    bool possible = true;
    for (size_t next = 0; next < family.size(); ++next) {
      const Tensor& tensor = *family[next];
      Stage* writer = graph_.writer(tensor);
      possible = possible && writer != nullptr && !graph_.is_output(tensor) && tensor.quantization->per_tensor();
      if (writer != nullptr) possible = follow(*writer, family) && possible;
      for (const Stage* reader : graph_.readers(tensor)) possible = follow(*reader, family) && possible;
    }
    if (!possible) return;
    for (const Tensor* tensor : family) {
      Quantization shifted = *tensor->quantization;
      shifted.zero_points = {shifted.zero_point() + (kDotIsSigned ? -kSignBit : kSignBit)};
      flipped_[tensor] =
          graph_.make_tensor({-1, kWanted, tensor->shape, graph_.make_quantization(std::move(shifted)), nullptr});
    }
  }

  void rewrite(Stage& old) {
    const auto flips = [this](const Tensor* tensor) { return flipped_.contains(tensor); };
    if (std::ranges::none_of(old.inputs, flips) && std::ranges::none_of(old.outputs, flips)) return;
    Stage stage = old;
    ir::Op* op = std::get_if<ir::Op>(&stage.work);
    if (auto* table = std::get_if<steps::ByteTable>(&stage.work)) {
      flip_table(*table, flips(stage.inputs[0]), flips(stage.outputs[0]));
    } else if (auto* fused = std::get_if<Fused>(&stage.work)) {
      steps::Fusion& fusion = fused->fusion;
      if (fusion.table) flip_table(*fusion.table, false, flips(stage.outputs[0]));
      for (const Tensor** tensor : {&fusion.residual, &fusion.sum}) update(*tensor);
      op = &fused->op;
    }
    update(stage.inputs, stage.outputs);
    if (op != nullptr) update(op->inputs, op->outputs);
    const int position = old.position;
    graph_.replace({&old}, std::move(stage)).position = position;
  }

 private:
  bool follow(const Stage& stage, Tensors& family) {
    if (takes_any_mix(stage)) return true;
    const auto is_constant = [](const Tensor* input) { return input != nullptr && input->constant; };
    if (!takes_either(stage) || std::ranges::any_of(stage.inputs, is_constant)) return false;
    if (!followed_.insert(&stage).second) return true;
    for (const Tensors* tensors : {&stage.inputs, &stage.outputs}) {
      for (const Tensor* tensor : *tensors) {
        if (tensor != nullptr && seen_.insert(tensor).second) family.push_back(tensor);
      }
    }
    return true;
  }

  static void flip_table(steps::ByteTable& table, bool flips_input, bool flips_output) {
    if (flips_input) std::ranges::rotate(table, table.begin() + kSignBit);
    for (uint8_t& value : table) value ^= flips_output ? kSignBit : 0;
  }

  void update(const Tensor*& tensor) const {
    if (const auto found = flipped_.find(tensor); found != flipped_.end()) tensor = found->second;
  }

  void update(Tensors& inputs, Tensors& outputs) const {
    for (Tensors* tensors : {&inputs, &outputs}) {
      for (const Tensor*& tensor : *tensors) update(tensor);
    }
  }

  Graph& graph_;
  std::unordered_set<const Tensor*> seen_;
  std::unordered_set<const Stage*> followed_;
  std::unordered_map<const Tensor*, const Tensor*> flipped_;
};

}  // namespace

void match_dot_signedness(Graph& graph) {
  Retyping retyping(graph);
  graph.visit([&](Stage& stage) {
    if (has_epilogue(stage)) retyping.try_flip(stage.input());
  });
  graph.visit([&](Stage& stage) { retyping.rewrite(stage); });
}

}  // namespace fastlite::rewrite
