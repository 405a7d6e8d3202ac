#include "steps/gemm/mixed_filters.h"

#include "base/error.h"
#include "steps/step.h"
#include "steps/stored_weights.h"

namespace fastlite::steps::gemm {
namespace {

constexpr compute::Epilogue kPlainSums{.tiles_in_registers = true, .in_registers = true, .floats = {}, .integers = {}};

size_t channel_bytes(const Filter& filter) { return sizeof(float) * (filter.channels + compute::kEpilogueSlack); }

}  // namespace

MixedFilters::MixedFilters(const ir::Op& op, const Filter& part, std::span<const std::vector<int64_t>> parts,
                           std::span<const compute::MixingWeights> mixing, const std::vector<ptrdiff_t>& run_offsets)
    : packing_(part, compute::Operands::kFloat),
      slice_offsets_(packing_.slice_offsets(run_offsets)),
      bias_(channel_bytes(part)),
      zeros_(channel_bytes(part)) {
  if (const ir::Tensor* bias = optional_bias(op)) {
    read_weights(bias->type, bias->constant->bytes().get(), {0, part.channels}, bias_.as<float>());
  }
  // Packing only moves weights, so the parts can be mixed afterwards, a whole vector at a time.
  const size_t bytes = packing_.bytes();
  packed_ = packed<Buffer>(op, 1, text("mixed ", mixing.size(), " ", parts.size(), packing_.key()), [&] {
    const Constant::Bytes weights = op.input(1).constant->bytes();
    const Buffer packed_parts(parts.size() * bytes);
    std::array<const float*, compute::kMaxMixedRows> rows{};
    for (size_t i = 0; i < parts.size(); ++i) {
      Filter filter = part;
      filter.runs = parts[i];
      const Packing packing(std::move(filter), compute::Operands::kFloat);
      packing.pack(weights.get(), packed_parts.data() + i * bytes, Buffer(packing.scratch_bytes()).data());
      rows[i] = reinterpret_cast<const float*>(packed_parts.data() + i * bytes);
    }
    auto mixed = std::make_shared<Buffer>(mixing.size() * bytes);
    const size_t length = bytes / sizeof(float);
    compute::mix_rows(rows, mixing, length, mixed->as<float>(), static_cast<ptrdiff_t>(length));
    return mixed;
  });
}

void MixedFilters::multiply(int position, const float* input, std::span<const ptrdiff_t> pixel_offsets, float* sums,
                            ptrdiff_t pitch) const {
  packing_.kernel().id.note_run();
  compute::Gemm gemm;
  gemm.input = reinterpret_cast<const std::byte*>(input);
  gemm.pixel_offsets = pixel_offsets.data();
  gemm.slice_offsets = slice_offsets_.data();
  gemm.pixels = static_cast<int>(pixel_offsets.size());
  gemm.kc = static_cast<int>(slice_offsets_.size());
  gemm.run_slices = packing_.run_slices();
  gemm.channel_terms = zeros_.data();
  gemm.epilogue = &kPlainSums;
  gemm.to = {reinterpret_cast<std::byte*>(sums), pitch * static_cast<ptrdiff_t>(sizeof(float))};
  for (const Panel& panel : packing_.panels()) {
    gemm.weights = packed_->data() + position * packing_.bytes() + panel.offset;
    const std::byte* end = gemm.weights + sizeof(float) * gemm.kc * panel.vectors * packing_.lanes();
    gemm.next_weights = end < packed_->data() + packed_->size() ? end : packed_->data();
    gemm.channel = panel.channel;
    gemm.channels = panel.channels;
    panel.kernel(gemm);
  }
}

}  // namespace fastlite::steps::gemm
