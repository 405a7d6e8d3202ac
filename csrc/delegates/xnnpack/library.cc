#include "delegates/xnnpack/library.h"

#include <cpuinfo.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <new>
#include <utility>

#include "base/error.h"
#include "compute/simd/cpu.h"

#ifdef __arm__
extern "C" const void* xnn_init_qs8_qc8w_gemm_config();
#endif

namespace fastlite::xnnpack {

static_assert(kReadSlack >= XNN_EXTRA_BYTES);

namespace {

// XNNPACK chooses its kernels from cpuinfo's flags, so clearing them makes it obey FASTLITE_MAX_ISA.
bool hide_instructions_past([[maybe_unused]] compute::Isa limit) {
  if (limit == compute::available_isas().back() || !cpuinfo_initialize()) return false;
#if defined(__x86_64__)
  if (limit < compute::Isa::kAvx512Vnni) cpuinfo_isa.avx512vnni = cpuinfo_isa.amx_int8 = false;
  if (limit < compute::Isa::kAvx512) cpuinfo_isa.avx512f = cpuinfo_isa.avx512fp16 = false;
  if (limit != compute::Isa::kAvxVnni) cpuinfo_isa.avxvnni = cpuinfo_isa.avx_vnni_int8 = false;
  if (limit < compute::Isa::kAvx2) cpuinfo_isa.avx = cpuinfo_isa.avx2 = cpuinfo_isa.fma3 = cpuinfo_isa.f16c = false;
#elif defined(__aarch64__)
  cpuinfo_isa.i8mm = false;
  if (limit < compute::Isa::kNeonDot) cpuinfo_isa.dot = false;
#endif
  return true;
}

#ifdef __arm__
// For these cores XNNPACK lists a matrix product as its one-row int8 convolution, which crashes. It chooses once, so
// it takes its general int8 kernels if the core is unknown at that moment.
bool avoid_mislisted_kernel() {
  if (!cpuinfo_initialize()) return false;
  constexpr std::array kCores{cpuinfo_uarch_cortex_a5, cpuinfo_uarch_cortex_a7, cpuinfo_uarch_krait,
                              cpuinfo_uarch_kryo};
  cpuinfo_uarch& core = const_cast<cpuinfo_uarch_info*>(cpuinfo_get_uarch(0))->uarch;
  if (std::ranges::count(kCores, core) == 0) return false;
  const cpuinfo_uarch actual = std::exchange(core, cpuinfo_uarch_unknown);
  xnn_init_qs8_qc8w_gemm_config();
  core = actual;
  return true;
}
#endif

}  // namespace

void initialize() {
  [[maybe_unused]] static const bool kLimited = hide_instructions_past(compute::cpu().isa);
#ifdef __arm__
  [[maybe_unused]] static const bool kAvoided = avoid_mislisted_kernel();
#endif
  check(xnn_initialize(nullptr));
}

void check(xnn_status status) {
  if (status == xnn_status_out_of_memory) throw std::bad_alloc();
  FL_CHECK(status != xnn_status_unsupported_hardware, "XNNPACK does not support this CPU");
  FL_CHECK(status == xnn_status_success, "XNNPACK refused an operator with status ", static_cast<int>(status));
}

Dims dims(const Shape& shape) {
  Dims result{};
  std::copy(shape.begin(), shape.end(), result.begin());
  return result;
}

Dims dims(const ir::PerAxis& values) {
  Dims result{};
  std::copy_n(values.begin(), result.size(), result.begin());
  return result;
}

xnn_datatype datatype(const ir::Tensor& tensor) {
  switch (tensor.type) {
    case DType::kFloat16:
      return xnn_datatype_fp16;
    case DType::kInt8:
      return xnn_datatype_qint8;
    case DType::kUInt8:
      return xnn_datatype_quint8;
    default:
      return xnn_datatype_fp32;
  }
}

xnn_quantization_params quantization(const ir::Tensor& tensor) {
  if (!is_8bit(tensor.type)) return {.zero_point = 0, .scale = 1};
  return {.zero_point = tensor.zero_point(), .scale = tensor.scale()};
}

std::string decline_activation(const ir::Tensor& tensor) {
  if (tensor.type == DType::kFloat32) return {};
  if (!is_8bit(tensor.type)) return text("XNNPACK does not take ", tensor.type, " here");
  if (!tensor.quantization->per_tensor()) return text("an ", tensor.type, " tensor does not have exactly one scale");
  if (!std::isnormal(tensor.scale()) || tensor.scale() < 0) return text("a tensor's scale is ", tensor.scale());
  const IntegerRange range = stored_range({}, tensor);
  if (tensor.zero_point() < range.min || tensor.zero_point() > range.max) {
    return text("the zero point ", tensor.zero_point(), " is outside ", tensor.type);
  }
  return {};
}

namespace {

template <typename Decline>
std::string first_reason(const ir::Op& op, size_t inputs, const Decline& decline) {
  for (size_t i = 0; i < inputs + op.outputs.size(); ++i) {
    if (auto reason = decline(i < inputs ? op.input(i) : op.output(i - inputs)); !reason.empty()) return reason;
  }
  return {};
}

}  // namespace

std::string decline_activations(const ir::Op& op, size_t inputs) {
  return first_reason(op, inputs, [&](const ir::Tensor& tensor) {
    if (tensor.type != op.input().type) return text("it mixes ", op.input().type, " and ", tensor.type);
    return decline_activation(tensor);
  });
}

std::string decline_requantization(const ir::Op& op, size_t inputs) {
  if (auto reason = decline_activations(op, inputs); !reason.empty() || !is_8bit(op.input().type)) return reason;
  return first_reason(op, inputs, [&](const ir::Tensor& tensor) -> std::string {
    const bool alike = tensor.scale() == op.input().scale() && tensor.zero_point() == op.input().zero_point();
    return alike ? "" : "its tensors differ in scale or zero point";
  });
}

std::string decline_clamp(const ir::Tensor& output, const FloatRange& clamp) {
  if (is_8bit(output.type)) {
    if (const IntegerRange range = stored_range(clamp, output); range.min < range.max) return {};
  } else if (clamp.min < clamp.max) {
    return {};
  }
  return "its activation leaves a single value";
}

std::string decline_ratio(float ratio, int lowest, int highest) {
  if (ratio >= std::ldexp(1.0F, lowest) && ratio < std::ldexp(1.0F, highest)) return {};
  return text("the ratio of its scales, ", ratio, ", is outside [2^", lowest, ", 2^", highest, ")");
}

}  // namespace fastlite::xnnpack
