#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

// What the processor can do, and which of its instruction sets the compute layer uses.
namespace fastlite::compute {

// Within one architecture, from the least capable up.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvxVnni, kAvx512, kAvx512Vnni, kNeon, kNeonDot, kNeonI8mm };

struct Cpu {
  Isa isa = Isa::kBaseline;  // the one in use: the best that FASTLITE_MAX_ISA allows
  int vector_bytes = 16;
  bool byte_dot = false;       // one instruction sums four products of bytes
  bool byte_permutes = false;  // AVX-512 VBMI
  bool bfloat16_dot = false;   // AVX-512 BF16
  bool i8mm = false;           // one instruction multiplies two matrices of bytes
  bool fp16 = false;           // ARM's arithmetic in half precision
  bool amx = false;            // only XNNPACK uses it; false under FASTLITE_MAX_ISA
  size_t l1_bytes = 0;         // of data, for one core
  size_t l2_bytes = 0;
};

// Throws ValueError if FASTLITE_MAX_ISA names no instruction set of this architecture.
const Cpu& cpu();
// Those that the processor has, whatever the limit, from the least capable up.
std::vector<Isa> available_isas();
// As FASTLITE_MAX_ISA spells it: "avx512_vnni".
std::string_view isa_name(Isa isa);

// Dot instructions take signed weights. They want unsigned activations on x86, and signed ones elsewhere.
#ifdef __x86_64__
using DotByte = uint8_t;
#else
using DotByte = int8_t;
#endif

}  // namespace fastlite::compute
