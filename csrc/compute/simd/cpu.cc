#include "compute/simd/cpu.h"

#include <array>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "compute/simd/machine.h"
#include "platform/platform.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

// The processor is asked directly: the cpuinfo library first reads the whole topology, which takes milliseconds.
namespace fastlite::compute {
namespace {

struct Host {
  std::vector<Isa> isas;
  Cpu traits;
};

#ifdef __x86_64__

constexpr std::array kKnownIsas{Isa::kBaseline, Isa::kAvx2, Isa::kAvxVnni, Isa::kAvx512, Isa::kAvx512Vnni};

struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
  Leaf(uint32_t leaf, uint32_t subleaf) { __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx); }
};

template <int... kBits>
bool has_bits(uint32_t word) {
  return (((word >> kBits) & 1) && ...);
}

// The registers that the operating system saves.
uint32_t saved_state() {
  uint32_t low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

Host detect_host() {
  Host host{{Isa::kBaseline}, {}};
  // FMA, OSXSAVE, AVX and F16C. Every processor that has them also has leaf 7.
  if (!has_bits<12, 27, 28, 29>(Leaf(1, 0).ecx)) return host;
  const uint32_t state = saved_state();
  const Leaf features(7, 0);
  // BMI1, AVX2 and BMI2.
  if (!has_bits<1, 2>(state) || !has_bits<3, 5, 8>(features.ebx)) return host;
  host.isas.push_back(Isa::kAvx2);
  const uint32_t later_features = features.eax >= 1 ? Leaf(7, 1).eax : 0;
  if (has_bits<4>(later_features)) host.isas.push_back(Isa::kAvxVnni);
  // AVX-512 F, DQ, CD, BW and VL.
  if (!has_bits<5, 6, 7>(state) || !has_bits<16, 17, 28, 30, 31>(features.ebx)) return host;
  host.isas.push_back(Isa::kAvx512);
  if (has_bits<11>(features.ecx)) host.isas.push_back(Isa::kAvx512Vnni);
  host.traits.byte_permutes = has_bits<1>(features.ecx);
  host.traits.bfloat16_dot = has_bits<5>(later_features);
  host.traits.amx = has_bits<24, 25>(features.edx);
  return host;
}

#elif defined(__aarch64__)

constexpr std::array kKnownIsas{Isa::kBaseline, Isa::kNeon, Isa::kNeonDot, Isa::kNeonI8mm};

Host detect_host() {
  Host host{{Isa::kNeon}, {}};
  using enum platform::ArmFeature;
  if (platform::has_feature(kDotProduct)) host.isas.push_back(Isa::kNeonDot);
  if (platform::has_feature(kInt8MatrixMultiply)) host.isas.push_back(Isa::kNeonI8mm);
  host.traits.fp16 = platform::has_feature(kFloat16);
  return host;
}

#elif defined(__ARM_NEON)

constexpr std::array kKnownIsas{Isa::kBaseline, Isa::kNeon};

Host detect_host() { return {{Isa::kNeon}, {}}; }

#else

constexpr std::array kKnownIsas{Isa::kBaseline};

Host detect_host() { return {{Isa::kBaseline}, {}}; }

#endif

Isa parse_limit(std::string_view name) {
  std::string names;
  for (const Isa isa : kKnownIsas) {
    if (isa_name(isa) == name) return isa;
    names += text(names.empty() ? "" : ", ", isa_name(isa));
  }
  reject("FASTLITE_MAX_ISA is '", name, "'; on this architecture it can be: ", names);
}

void read_cache_sizes(Cpu& traits) {
  traits.l1_bytes = machine().l1_bytes;
  traits.l2_bytes = machine().l2_bytes;
  if (const size_t bytes = platform::cache_bytes(1); bytes > 0) traits.l1_bytes = bytes;
  if (const size_t bytes = platform::cache_bytes(2); bytes > 0) traits.l2_bytes = bytes;
}

Cpu choose() {
  const Host host = detect_host();
  const char* setting = std::getenv("FASTLITE_MAX_ISA");
  const bool limited = setting != nullptr && *setting != '\0';
  const Isa limit = limited ? parse_limit(setting) : kKnownIsas.back();

  Cpu chosen = host.traits;
  chosen.isa = host.isas.front();
  for (const Isa isa : host.isas) {
    if (isa <= limit) chosen.isa = isa;
  }
  if (chosen.isa == Isa::kAvx2 || chosen.isa == Isa::kAvxVnni) chosen.vector_bytes = 32;
  if (chosen.isa == Isa::kAvx512 || chosen.isa == Isa::kAvx512Vnni) chosen.vector_bytes = 64;
  chosen.byte_dot = chosen.isa == Isa::kAvxVnni || chosen.isa == Isa::kAvx512Vnni || chosen.isa >= Isa::kNeonDot;
  chosen.i8mm = chosen.isa == Isa::kNeonI8mm;
  if (chosen.isa < Isa::kNeonDot) chosen.fp16 = false;
  if (chosen.isa != Isa::kAvx512Vnni) chosen.byte_permutes = chosen.bfloat16_dot = false;
  if (limited) chosen.amx = false;
  read_cache_sizes(chosen);
  return chosen;
}

}  // namespace

const Cpu& cpu() {
  static const Cpu chosen = choose();
  return chosen;
}

std::vector<Isa> available_isas() { return detect_host().isas; }

std::string_view isa_name(Isa isa) {
  constexpr std::array<std::string_view, 8> kNames{"baseline",    "avx2", "avx_vnni", "avx512",
                                                   "avx512_vnni", "neon", "neon_dot", "neon_i8mm"};
  return kNames[static_cast<size_t>(isa)];
}

}  // namespace fastlite::compute
