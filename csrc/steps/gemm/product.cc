#include "steps/gemm/product.h"

#include <algorithm>
#include <new>
#include <utility>

#include "compute/gemm/gemm_operands.h"
#include "compute/simd/cpu.h"
#include "steps/gemm/channel_terms.h"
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
    : packing_(std::move(filter), operands_for(epilogue, runs), pixels == 1, op.input(1).constant && pixels >= 8),
      runs_(std::move(runs)),
      slice_offsets_(packing_.slice_offsets(runs_.offsets)),
      streams_weights_(packing_.bytes() > 2 * compute::cpu().l2_bytes),
      operands_{.epilogue = epilogue} {
  if (const auto& [pack, group, bytes] = packing_.kernel().packed_inputs; pack != nullptr) {
    const ptrdiff_t kc = packing_.kc();
    for (ptrdiff_t slice = 0; slice < kc; ++slice) slice_offsets_[slice] = slice * group * bytes;
    packed_pixel_offsets_.resize(std::min<int64_t>(pixels, kLargestChunk));
    for (int pixel = 0; ptrdiff_t& offset : packed_pixel_offsets_) offset = pixel++ / group * group * kc * bytes;
  }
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
      packing_.pack(*weights.constant, packed->data());
      return packed;
    });
  }
  if (packing_.kernel().skips_zeros) {
    finite_weights_ = weights.constant->derived<bool>(packing_.key(), [&] {
      return std::make_shared<bool>(compute::are_finite(packed_->as<float>(), packing_.bytes() / sizeof(float)));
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
    std::vector<ptrdiff_t>& slices = long_slices_.emplace_back();
    if (!panel.repeated.empty()) slices = slice_offsets_;
    for (const int slice : panel.repeated) slices.push_back(slice_offsets_[slice]);
  }
}

void Product::use_centered_panel(size_t index, compute::Gemm& gemm) const {
  const CenteredFilter::LongPanel& panel = centered_->panels[index];
  gemm.lone_slices = static_cast<int>(panel.repeated.size());
  gemm.kc = packing_.kc() + gemm.lone_slices;
  gemm.slice_offsets = (gemm.lone_slices > 0 ? long_slices_[index] : slice_offsets_).data();
  if (gemm.lone_slices > 0) gemm.weights = panel.weights.data();
}

size_t Product::terms_bytes() const { return ChannelTerms::bytes(packing_.channels(), operands_.epilogue); }

Product::Operands Product::bind(const std::byte* packed, const std::byte* bias, std::byte* terms) const {
  Operands operands{packed, terms, operands_.epilogue};
  const int32_t* sums = operands.epilogue.rule == Rule::kFloat ? nullptr : packing_.sums(packed);
  ChannelTerms{packing_.channels(),      bias, bias_type_, sums, runs_.zero_point, weight_zero_point_,
               packing_.filter().depth()}
      .write(operands.epilogue, terms);
  return operands;
}

void Product::prepare(const ir::Arguments& arguments, std::byte* prepared) const {
  std::byte* terms = prepared + round_up(sizeof(Operands), kAlignment);
  std::byte* packed = packed_ ? packed_->data() : terms + terms_bytes();
  if (!packed_) packing_.pack(arguments.input<std::byte>(1), packed, packed + packing_.bytes());
  new (prepared) Operands(bind(packed, reads_bias_ ? arguments.input<std::byte>(2) : nullptr, terms));
}

size_t Product::pixel_terms_bytes(int64_t pixels) const {
  return needs_pixel_terms() ? round_up<size_t>(pixels * sizeof(int32_t), kAlignment) : 0;
}

size_t Product::packed_input_bytes(int64_t pixels) const {
  const auto& [pack, group, bytes] = packing_.kernel().packed_inputs;
  return pack != nullptr ? round_up<size_t>(round_up(pixels, group) * packing_.kc() * bytes + kReadSlack, kAlignment)
                         : 0;
}

size_t Product::live_slices_bytes(int64_t pixels) const {
  return skips_zeros() ? round_up(no_live_slices().bytes(pixels), kAlignment) : 0;
}

// Sums or packs the inputs that all of a group's panels are about to read.
void Product::prepare_chunk(const Block& block, Span pixels, int group) const {
  for (int line = 0; line < block.lines; ++line) {
    const compute::PixelRuns inputs{block.input + line * block.input_line_bytes + group * runs_.group_stride,
                                    block.pixel_offsets.subspan(pixels.begin, pixels.size()), runs_.offsets,
                                    packing_.filter().run_length};
    std::byte* scratch = block.scratch + line * scratch_bytes(pixels.size());
    if (skips_zeros()) new (scratch) compute::LiveSlices(no_live_slices());
    if (needs_pixel_terms()) compute::sum_windows(inputs, -weight_zero_point_, reinterpret_cast<int32_t*>(scratch));
    if (const auto pack = packing_.kernel().packed_inputs.pack)
      pack(inputs, scratch + pixel_terms_bytes(pixels.size()));
  }
}

// Field by field, since GCC starts a braced list with `rep stos`, which takes as long as a small product.
inline void Product::describe(const Operands& operands, compute::Gemm& gemm) const {
  packing_.kernel().id.note_run();
  gemm.slice_offsets = slice_offsets_.data();
  gemm.kc = packing_.kc();
  gemm.run_slices = packing_.run_slices();
  gemm.streams_weights = streams_weights_;
  gemm.pairs_overflow = packing_.pairs_overflow(operands.weights);
  gemm.channel_terms = operands.channel_terms;
  gemm.epilogue = &operands.epilogue;
}

void Product::run_directly(const std::byte* input, std::span<const ptrdiff_t> pixel_offsets,
                           const compute::Destination& to, bool backward) const {
  compute::Gemm gemm;
  describe(operands_, gemm);
  gemm.pixel_offsets = pixel_offsets.data();
  gemm.pixels = static_cast<int>(pixel_offsets.size());
  gemm.to = to;
  const std::span<const Panel> panels = packing_.panels();
  const ptrdiff_t step = backward ? -1 : 1;
  const Panel* panel = backward ? &panels.back() : &panels.front();
  gemm.next_weights = operands_.weights + panel->offset;
  for (size_t left = panels.size(); left-- > 0;) {
    const Panel& own = *panel;
    if (left > 0) panel += step;
    gemm.input = input + own.group * runs_.group_stride;
    gemm.weights = std::exchange(gemm.next_weights, operands_.weights + panel->offset);
    gemm.channel = own.channel;
    gemm.channels = own.channels;
    own.kernel(gemm);
  }
}

void Product::run(const Block& block, Share share, const std::byte* prepared) const {
  const Operands& operands = prepared_bytes_ == 0 ? operands_ : *reinterpret_cast<const Operands*>(prepared);
  const std::span<const Panel> panels = share.of(std::span(packing_.panels()));
  const auto pixels = static_cast<int>(block.pixel_offsets.size());
  const bool packs = !packed_pixel_offsets_.empty();
  const auto weights_of = [&](const Panel& panel) {
    return unpacked_ ? block.stored_weights + panel.channel * sizeof(float) : operands.weights + panel.offset;
  };
  compute::Gemm gemm;
  describe(operands, gemm);
  gemm.streams_weights |= block.streams_weights;
  for (int first = 0; first < pixels; first += block.chunk) {
    gemm.pixels = std::min(pixels - first, block.chunk);
    gemm.pixel_offsets = packs ? packed_pixel_offsets_.data() : block.pixel_offsets.data() + first;
    const size_t line_bytes = scratch_bytes(gemm.pixels);
    const size_t terms_bytes = pixel_terms_bytes(gemm.pixels);
    int prepared_group = -1;
    const auto enter_line = [&](int line) {
      std::byte* scratch = block.scratch + line * line_bytes;
      if (skips_zeros()) gemm.live_slices = reinterpret_cast<compute::LiveSlices*>(scratch);
      gemm.input = packs ? scratch + terms_bytes
                         : block.input + line * block.input_line_bytes + prepared_group * runs_.group_stride;
      gemm.pixel_terms = terms_bytes > 0 ? reinterpret_cast<const int32_t*>(scratch) : nullptr;
      gemm.to = block.to.from_pixel(line * block.output_line_step + first * block.output_pixel_step)
                    .at_every(block.output_pixel_step);
    };
    for (size_t i = 0; i < panels.size(); ++i) {
      const Panel& panel = panels[share.backward ? panels.size() - 1 - i : i];
      if (panel.group != prepared_group) {
        prepared_group = panel.group;
        if (line_bytes > 0) prepare_chunk(block, {first, first + gemm.pixels}, panel.group);
        enter_line(0);
      }
      gemm.weights = weights_of(panel);
      gemm.next_weights = weights_of(&panel == &panels.back() ? panels.front() : (&panel)[1]);
      gemm.channel = panel.channel;
      gemm.channels = panel.channels;
      if (unpacked_) gemm.weight_gap = packing_.channels() - panel.vectors * packing_.lanes();
      if (!long_slices_.empty()) use_centered_panel(&panel - packing_.panels().data(), gemm);
      for (int line = 0; line < block.lines; ++line) {
        if (block.lines > 1) enter_line(line);
        panel.kernel(gemm);
      }
    }
  }
}

}  // namespace fastlite::steps::gemm
