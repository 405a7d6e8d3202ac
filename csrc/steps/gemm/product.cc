#include "steps/gemm/product.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "compute/gemm/gemm_operands.h"
#include "compute/simd/cpu.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

using Rule = compute::Epilogue::Rule;

compute::Operands operands_for(const compute::Epilogue& epilogue, const InputRuns& runs) {
  if (runs.bfloat16) return compute::Operands::kBFloat16;
  return epilogue.rule == Rule::kFloat ? compute::Operands::kFloat : compute::Operands::kBytes;
}

}  // namespace

Product::Product(const ir::Op& op, Filter filter, InputRuns runs, const compute::Epilogue& epilogue, int64_t pixels)
    : packing_(std::move(filter), operands_for(epilogue, runs)),
      runs_(std::move(runs)),
      step_offsets_(packing_.step_offsets(runs_.offsets)),
      streams_weights_(packing_.bytes() > 2 * compute::cpu().l2_bytes),
      operands_{.epilogue = epilogue} {
  const ir::Tensor& weights = op.input(1);
  if (op.input().type != DType::kFloat32) {
    weight_zero_point_ = weights.zero_point() - (weights.type == DType::kUInt8 ? 128 : 0);
  }
  const ir::Tensor* bias = optional_bias(op);
  const bool constant = weights.constant && (bias == nullptr || bias->constant);
  if (weights.constant && weight_zero_point_ != 0) center(*weights.constant);
  if (weights.constant && !packed_) {
    packed_ = weights.constant->derived<Buffer>(packing_.key(), [&] {
      auto packed = std::make_shared<Buffer>(packing_.bytes());
      packing_.pack(weights.constant->bytes().get(), packed->data(), Buffer(packing_.scratch_bytes()).data());
      return packed;
    });
  }
  if (bias != nullptr) bias_type_ = bias->type;
  // Packing a float matrix only copies it. That pays where its rows are far apart, and many pixels read them.
  unpacked_ = !weights.constant && bias == nullptr && packing_.runs_along_channels() &&
              packing_.filter().type == DType::kFloat32 && (pixels <= 16 || packing_.channels() <= 128);
  if (constant || unpacked_) {
    terms_ = Buffer(terms_bytes());
    operands_ = bind(packed_ ? packed_->data() : nullptr, bias != nullptr ? bias->constant->bytes().get() : nullptr,
                     terms_.data());
    return;
  }
  reads_bias_ = bias != nullptr;
  prepared_bytes_ = round_up(sizeof(Operands), kAlignment) + terms_bytes();
  if (!packed_) prepared_bytes_ += packing_.bytes() + packing_.scratch_bytes();
}

void Product::center(const Constant& weights) {
  centered_ = CenteredFilter::make(packing_, weights, weight_zero_point_);
  if (centered_->panels.empty()) return;
  packed_ = {centered_, &centered_->packed};
  for (const CenteredFilter::LongPanel& panel : centered_->panels) {
    std::vector<ptrdiff_t>& steps = long_steps_.emplace_back();
    if (!panel.repeated.empty()) steps = step_offsets_;
    for (const int step : panel.repeated) steps.push_back(step_offsets_[step]);
  }
}

// A hybrid product's sums start from zeros, and its bias follows them.
size_t Product::terms_bytes() const {
  const size_t arrays = operands_.epilogue.rule == Rule::kHybrid ? 2 : 1;
  return round_up(sizeof(float) * (arrays * packing_.channels() + compute::kEpilogueSlack), kAlignment);
}

Product::Operands Product::bind(const std::byte* packed, const std::byte* bias, std::byte* terms) const {
  Operands operands{packed, terms, operands_.epilogue};
  const Rule rule = operands.epilogue.rule;
  const int channels = packing_.channels();
  std::memset(terms, 0, terms_bytes());
  if (rule == Rule::kFloat || rule == Rule::kHybrid) {
    float* values = reinterpret_cast<float*>(terms) + (rule == Rule::kHybrid ? channels : 0);
    if (bias != nullptr) read_weights(bias_type_, bias, {0, channels}, values);
    operands.epilogue.bias = values;
    if (rule == Rule::kHybrid) operands.epilogue.weight_sums = packing_.sums(packed);
    return operands;
  }
  // The sum of (x - zx) * (w - zw), less the terms in x. It wraps, as the kernels' sums do.
  const auto offset = static_cast<uint32_t>(packing_.filter().depth() * weight_zero_point_);
  const int32_t* weight_sums = packing_.sums(packed);
  auto* values = reinterpret_cast<uint32_t*>(terms);
  for (int c = 0; c < channels; ++c) values[c] = (offset - weight_sums[c]) * runs_.zero_point;
  if (bias == nullptr) return operands;
  for (int c = 0; c < channels; ++c) {
    values[c] += bias_type_ == DType::kInt64 ? reinterpret_cast<const int64_t*>(bias)[c]
                                             : reinterpret_cast<const int32_t*>(bias)[c];
  }
  return operands;
}

void Product::prepare(const ir::Arguments& arguments, std::byte* prepared) const {
  std::byte* terms = prepared + round_up(sizeof(Operands), kAlignment);
  std::byte* packed = packed_ ? packed_->data() : terms + terms_bytes();
  if (!packed_) packing_.pack(arguments.input<std::byte>(1), packed, packed + packing_.bytes());
  new (prepared) Operands(bind(packed, reads_bias_ ? arguments.input<std::byte>(2) : nullptr, terms));
}

size_t Product::scratch_bytes(int64_t pixels) const {
  return needs_pixel_terms() ? round_up<size_t>(pixels * sizeof(int32_t), kAlignment) : 0;
}

void Product::sum_pixels(const Block& block, int group) const {
  for (int line = 0; line < block.lines; ++line) {
    compute::sum_windows(block.input + line * block.input_line_bytes + group * runs_.group_stride, block.pixel_offsets,
                         runs_.offsets, packing_.filter().run_length, -weight_zero_point_,
                         reinterpret_cast<int32_t*>(block.scratch) + line * block.pixel_offsets.size());
  }
}

void Product::run(const Block& block, Share share, const std::byte* prepared) const {
  const Operands& operands = prepared_bytes_ == 0 ? operands_ : *reinterpret_cast<const Operands*>(prepared);
  const std::span<const Panel> panels = share.of(std::span(packing_.panels()));
  const auto pixels = static_cast<int>(block.pixel_offsets.size());
  const auto weights_of = [&](const Panel& panel) {
    return unpacked_ ? block.stored_weights + panel.channel * sizeof(float) : operands.weights + panel.offset;
  };
  // Every field is given: clearing the structure first would take longer than a small product does.
  const auto describe = [&](const Panel& panel, const Panel& next, int line, int first, int count) {
    return compute::Gemm{.input = block.input + line * block.input_line_bytes + panel.group * runs_.group_stride,
                         .pixel_offsets = block.pixel_offsets.data() + first,
                         .step_offsets = step_offsets_.data(),
                         .pixels = count,
                         .steps = static_cast<int>(step_offsets_.size()),
                         .weights = weights_of(panel),
                         .weight_gap = unpacked_ ? packing_.channels() - panel.vectors * packing_.lanes() : 0,
                         .next_weights = weights_of(next),
                         .streams_weights = streams_weights_,
                         .channel = panel.channel,
                         .channels = panel.channels,
                         .channel_terms = operands.channel_terms,
                         .pixel_terms = needs_pixel_terms()
                                            ? reinterpret_cast<int32_t*>(block.scratch) + line * pixels + first
                                            : nullptr,
                         .epilogue = &operands.epilogue,
                         .to = block.to.from_pixel(line * block.output_line_step + first * block.output_pixel_step)
                                   .at_every(block.output_pixel_step)};
  };
  const int chunk = packing_.filter().groups > 1 && needs_pixel_terms() ? pixels : block.chunk;
  int summed_group = -1;
  for (int first = 0; first < pixels; first += chunk) {
    for (size_t i = 0; i < panels.size(); ++i) {
      const Panel& panel = panels[share.backward ? panels.size() - 1 - i : i];
      const Panel& next = &panel == &panels.back() ? panels.front() : (&panel)[1];
      if (needs_pixel_terms() && summed_group != panel.group) sum_pixels(block, summed_group = panel.group);
      for (int line = 0; line < block.lines; ++line) {
        compute::Gemm gemm = describe(panel, next, line, first, std::min(pixels - first, chunk));
        if (const size_t index = &panel - packing_.panels().data();
            !long_steps_.empty() && !long_steps_[index].empty()) {
          gemm.step_offsets = long_steps_[index].data();
          gemm.steps = static_cast<int>(long_steps_[index].size());
          gemm.weights = centered_->panels[index].weights.data();
        }
        panel.kernel(gemm);
      }
    }
  }
}

}  // namespace fastlite::steps::gemm
