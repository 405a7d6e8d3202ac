// Complex numbers, Fourier transforms and the decoding of sequences.

#include "flex/expansion.h"
#include "flex/rule.h"
#include "flex/rules/formulas.h"

namespace fastlite::flex {
namespace {

bool is_wide(Value x) { return is_one_of(x.type(), DType::kFloat64, DType::kComplex128); }

// `name` is "REAL" or "IMAG".
Value part(std::string_view name, Value z) {
  return z.owner->op(is_wide(z) ? DType::kFloat64 : DType::kFloat32, name, {z});
}

Value complex(Value real, Value imaginary) {
  Expansion& node = *real.owner;
  const Value sizes = node.op("BROADCAST_ARGS", {shape_of(real), shape_of(imaginary)});
  const Value pairs =
      node.op("PACK", {node.op("BROADCAST_TO", {real, sizes}), node.op("BROADCAST_TO", {imaginary, sizes})},
              {{"values_count", int64_t{2}}, {"axis", int64_t{-1}}});
  return node.op(is_wide(real) ? DType::kComplex128 : DType::kComplex64, "BITCAST", {pairs});
}

const bool kRegistered = add_rules(
    "Signals", {{"Angle", of_one([](Value z) { return z.owner->op("ATAN2", {part("IMAG", z), part("REAL", z)}); })},
                {"CTCGreedyDecoder", own_kernel_with({"merge_repeated", "blank_index"})},
                {"Complex", of_two(complex)},
                {"Conj", of_one([](Value z) { return complex(part("REAL", z), -part("IMAG", z)); })},
                {"FFT", own_kernel},
                {"IFFT", own_kernel},
                {"IRFFT", own_kernel},
                {"RFFT", own_kernel}});

}  // namespace
}  // namespace fastlite::flex
