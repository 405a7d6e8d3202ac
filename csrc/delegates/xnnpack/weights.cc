#include "delegates/xnnpack/weights.h"

#include <cmath>

#include "base/error.h"

namespace fastlite::xnnpack {
namespace {

// XNNPACK's weights cache, for a single operator: its one entry is at offset 0.
class CacheEntry {
 public:
  CacheEntry() {
    provider_.context = this;
    provider_.look_up = [](void* self, const xnn_weights_cache_look_up_key*) {
      return from(self).packed ? size_t{0} : SIZE_MAX;
    };
    provider_.reserve_space = [](void* self, size_t bytes) { return from(self).reserve(bytes); };
    provider_.look_up_or_insert = [](void* self, const xnn_weights_cache_look_up_key*, void*, size_t) {
      CacheEntry& entry = from(self);
      if (!entry.packed) entry.packed = entry.reserved_;
      entry.reserved_ = nullptr;
      return size_t{0};
    };
    provider_.is_finalized = [](void*) { return true; };
    provider_.offset_to_addr = [](void* self, size_t) -> void* { return from(self).packed->data(); };
  }
  CacheEntry(const CacheEntry&) = delete;
  CacheEntry& operator=(const CacheEntry&) = delete;

  xnn_weights_cache_t provider() { return &provider_; }

  std::shared_ptr<const Buffer> packed;

 private:
  static CacheEntry& from(void* self) { return *static_cast<CacheEntry*>(self); }

  // An exception must not pass through XNNPACK's C frames.
  void* reserve(size_t bytes) noexcept try {
    reserved_ = std::make_shared<Buffer>(bytes);
    return reserved_->data();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

  xnn_weights_cache_provider provider_{};
  std::shared_ptr<const Buffer> reserved_;
};

std::string decline_types(const ir::Op& op) {
  const DType input = op.input().type;
  const DType weights = op.input(1).type;
  const bool is_float = input == DType::kFloat32;
  const bool int4 = weights == DType::kInt4 && op.as<ir::FullyConnected>() != nullptr;
  if (weights != input && !(is_float && (weights == DType::kInt8 || int4))) {
    return text("XNNPACK has no kernel for ", input, " inputs with ", weights, " weights");
  }
  if (optional_bias(op) != nullptr && optional_bias(op)->type != (is_float ? DType::kFloat32 : DType::kInt32)) {
    return text("its bias is ", optional_bias(op)->type);
  }
  return {};
}

std::string decline_weight_scales(const ir::Op& op, int channel_axis) {
  const Quantization& weights = *op.input(1).quantization;
  const auto channels = static_cast<size_t>(op.output().shape.from_end(0));
  if (weights.block_size != 0) return "XNNPACK would round the scales of its blocks to bfloat16";
  if (numerics(op) == Numerics::kUInt8) {
    if (auto reason = decline_activation(op.input(1)); !reason.empty()) return reason;
  } else if (!weights.per_tensor() && (weights.scales.size() != channels || weights.axis != channel_axis)) {
    return "its weights have neither one scale nor one for each output channel";
  }
  for (size_t i = 0; i < weights.scales.size(); ++i) {
    const float scale = weights.scales[i];
    if (!std::isnormal(scale) || scale < 0) return text("a scale of its weights is ", scale);
    if (numerics(op) != Numerics::kUInt8 && weights.zero_points[i] != 0) return "its signed weights are not symmetric";
    if (numerics(op) == Numerics::kHybrid) continue;
    if (auto reason = decline_ratio(op.input().scale() * scale / op.output().scale(), -32, 8); !reason.empty()) {
      return reason;
    }
  }
  return {};
}

}  // namespace

Numerics numerics(const ir::Op& op) {
  if (op.input().type == DType::kInt8) return Numerics::kInt8;
  if (op.input().type == DType::kUInt8) return Numerics::kUInt8;
  return op.input(1).type == DType::kFloat32 ? Numerics::kFloat : Numerics::kHybrid;
}

std::string decline_product(const ir::Op& op, int channel_axis, const FloatRange& clamp) {
  if (auto reason = decline_activations(op); !reason.empty()) return reason;
  if (auto reason = decline_types(op); !reason.empty()) return reason;
  if (auto reason = decline_clamp(op.output(), clamp); !reason.empty()) return reason;
  if (numerics(op) == Numerics::kFloat && op.as<ir::FullyConnected>() != nullptr) return {};
  if (!op.input(1).constant) return "its weights are not constant";
  if (optional_bias(op) != nullptr && !optional_bias(op)->constant) return "its bias is not constant";
  return numerics(op) == Numerics::kFloat ? "" : decline_weight_scales(op, channel_axis);
}

std::vector<float> channel_scales(const ir::Op& op) {
  std::vector<float> scales(numerics(op) == Numerics::kFloat ? 0 : op.output().shape.from_end(0));
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = op.input(1).quantization->scale(static_cast<int64_t>(i));
  return scales;
}

Operator create_packed(const ir::Op& op, const Packing& packing, CreatePacked function) {
  const Constant& source = *op.input(1).constant;
  const auto entry = std::make_shared<CacheEntry>();
  Operator result;
  const Key key{packing.layout, packing.flags, ir::weights_key(op)};
  entry->packed = source.derived<Buffer>(key, [&] {
    result = create(function, source.bytes().get(), entry->provider());
    return entry->packed;
  });
  if (!result.handle) {
    // The weights are packed already, and XNNPACK uses their address only as a key.
    const Constant::Bytes bytes = packing.rereads_source ? source.bytes() : nullptr;
    result = create(function, bytes ? bytes.get() : entry->packed->data(), entry->provider());
  }
  result.backing = entry;
  if (!packing.rereads_source) source.release();
  return result;
}

QuantizedRows emit_quantize_rows(const ir::Tensor& input, size_t rows, Program& program) {
  const auto elements = static_cast<size_t>(input.elements());
  const size_t length = elements / rows;
  const QuantizedRows result{
      .values = program.temporary(elements),
      .parameters = program.temporary((rows + XNN_EXTRA_QUANTIZATION_PARAMS) * sizeof(xnn_quantization_params)),
  };
  Operator convert = create(xnn_create_convert_nc_f32_qd8, 0);
  check(xnn_reshape_convert_nc_f32_qd8(convert, rows, length, length, length, program.threads()));
  program.add(std::move(convert), xnn_setup_convert_nc_f32_qd8,
              {program.place(input), result.values, result.parameters});
  return result;
}

}  // namespace fastlite::xnnpack
