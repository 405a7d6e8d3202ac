#include "steps/stored_weights.h"

#include <cstring>

#include "compute/conversion/convert.h"
#include "compute/gemm/gemm_operands.h"

namespace fastlite::steps {
namespace {

template <typename Stored, typename Out, typename Convert>
void convert_run(const std::byte* weights, WeightRun run, Out* out, const Convert& convert) {
  const Stored* first = reinterpret_cast<const Stored*>(weights) + run.first;
  for (int64_t i = 0; i < run.count; ++i) out[i] = convert(first[i * run.stride]);
}

template <int kBits>
void unpack_run(const std::byte* weights, WeightRun run, int8_t* out) {
  constexpr int kPerByte = 8 / kBits;
  for (int64_t i = 0; i < run.count; ++i) {
    const auto index = static_cast<uint64_t>(run.first + i * run.stride);
    const int at_top = static_cast<int>(weights[index / kPerByte]) << (8 - kBits - index % kPerByte * kBits);
    out[i] = static_cast<int8_t>(static_cast<int8_t>(at_top) >> (8 - kBits));
  }
}

}  // namespace

void read_weights(DType type, const std::byte* weights, WeightRun run, float* out) {
  if (type != DType::kFloat32) {
    const compute::Map widen = compute::cast(type, DType::kFloat32);
    const int64_t dense = run.stride == 1 ? run.count : 1;
    for (int64_t i = 0; i < run.count; i += dense)
      widen.apply(weights + 2 * (run.first + i * run.stride), out + i, dense);
    return;
  }
  if (run.stride != 1) return convert_run<float>(weights, run, out, [](float value) { return value; });
  std::memcpy(out, weights + run.first * sizeof(float), run.count * sizeof(float));
}

void read_weights(DType type, const std::byte* weights, WeightRun run, int8_t* out) {
  if (type == DType::kInt4) return unpack_run<4>(weights, run, out);
  if (type == DType::kInt2) return unpack_run<2>(weights, run, out);
  const int sign = type == DType::kUInt8 ? 0x80 : 0;
  if (run.stride != 1) {
    convert_run<uint8_t>(weights, run, out, [sign](uint8_t value) { return static_cast<int8_t>(value ^ sign); });
  } else if (sign != 0) {
    compute::flip_signs(weights + run.first, run.count, reinterpret_cast<std::byte*>(out));
  } else {
    std::memcpy(out, weights + run.first, run.count);
  }
}

}  // namespace fastlite::steps
