#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compute/epilogue/epilogue.h"
#include "compute/simd/kernel_table.h"

// The kernels of every dense product. Depth is counted in 32-bit words: a float, four bytes or two bfloat16s. A kernel
// holds the sums of a tile of `mr` pixels by a panel of up to `nr` channels, and adds `kc` slices of the depth to them,
// each of `kr` words. Two tables say where the slices lie, so convolutions need no copy of their windows.
//
// A vector of packed weights holds one slice of each of lanes / kr channels.
namespace fastlite::compute {

enum class Operands : uint8_t {
  kFloat,
  kBytes,     // DotByte inputs and int8 weights
  kBFloat16,  // only where cpu().bfloat16_dot
};

constexpr int operand_size(Operands operands) {
  return operands == Operands::kBytes ? 1 : operands == Operands::kBFloat16 ? 2 : 4;
}

// Where the panels of some pixels share the lists of their slices that are not zero. The lists lie behind it.
struct LiveSlices {
  LiveSlices(int kc, int runs) : pitch(kc + runs) {}
  // For itself and the lists. A tile has at least four pixels, and its list is written a vector at a time.
  size_t bytes(int64_t pixels) const { return sizeof(*this) + sizeof(int32_t) * (pixels / 4 * pitch + 16); }
  int32_t* list(int tile) { return reinterpret_cast<int32_t*>(this + 1) + tile * pitch; }

  ptrdiff_t pitch;
  int64_t count = 0;    // in all of the lists
  int tile_pixels = 0;  // that the lists were made for
  bool pay = true;      // until too few slices are found to be zero
};

// Some pixels by one panel of channels.
struct Gemm {
  const std::byte* input = nullptr;
  const ptrdiff_t* pixel_offsets = nullptr;  // bytes from `input`
  const ptrdiff_t* slice_offsets = nullptr;  // bytes from a pixel's origin
  int pixels = 0;
  int kc = 0;
  int run_slices = 1;                       // so many at a time are adjacent in the input,
  int lone_slices = 0;                      // but for these last ones
  const std::byte* weights = nullptr;       // for each slice, the panel's vectors
  ptrdiff_t weight_gap = 0;                 // floats between two slices' weights; only for kFloat with a kr of 1
  const std::byte* next_weights = nullptr;  // to fetch meanwhile
  bool streams_weights = false;             // they are far too many for the cache
  bool pairs_overflow = false;              // see GemmKernel::adds_pairs
  LiveSlices* live_slices = nullptr;        // see GemmKernel::skips_zeros
  int channel = 0;
  int channels = 0;
  const void* channel_terms = nullptr;   // where the sums start, from channel 0 on and with kEpilogueSlack
  const int32_t* pixel_terms = nullptr;  // added to integer sums; may be null
  const Epilogue* epilogue = nullptr;
  Destination to;
};

// The inputs of some pixels, each of which reads the same runs of adjacent bytes.
struct PixelRuns {
  const std::byte* input = nullptr;
  std::span<const ptrdiff_t> pixel_offsets;
  std::span<const ptrdiff_t> run_offsets;
  int run_bytes = 0;
};

inline constexpr int kMaxPanelWidth = 4;
// Every kernel's `mr` divides this.
inline constexpr int kTilePixelsMultiple = 24;

// What a product's kernel is chosen for.
struct GemmProblem {
  Operands operands = Operands::kFloat;
  int channels = 0;
  int64_t runs = 0;
  int run_length = 0;            // in operands
  bool needs_kr_of_one = false;  // the weights are stored by depth, or read where they lie
  bool one_pixel = false;
  bool may_skip_zeros = false;  // the weights are constant, and the pixels fill a tile

  int64_t words() const { return runs * ((run_length * operand_size(operands) + 3) / 4); }
};

// One entry of the table of kernels.
struct GemmKernel {
  // For one pixel, in the time of one multiplication of vectors.
  struct Cost {
    double product = 1;  // of a slice by a vector of weights
    double vector = 0;   // of starting and folding the sums of a vector of weights
    double panel = 2;
    double packing = 0;  // of a slice
  };
  // A copy that the kernel reads in place of the input. For each group of `pixels`, it has their slices side by side.
  struct PackedInputs {
    void (*pack)(const PixelRuns& from, std::byte* to) = nullptr;  // may write kReadSlack bytes too many
    int pixels = 1;
    int slice_bytes = 0;  // of one pixel
  };
  using Multiply = void (*)(const Gemm&);

  KernelId id;
  Operands operands = Operands::kFloat;
  int kr = 1;
  int nr = 0;
  int channel_step = 0;  // `multiply[i]` is for a panel of up to i + 1 times that many channels
  std::array<Multiply, kMaxPanelWidth> multiply{};
  Cost cost;
  bool (*suits)(const GemmProblem&) = nullptr;  // null if it suits any
  PackedInputs packed_inputs{};
  // Moves bytes within each vector of packed weights.
  void (*reorder_weights)(std::byte* vectors, size_t bytes) = nullptr;
  // It adds the products of a vector's two halves in 16 bits, unless told that both of some pair of weights are -128.
  bool adds_pairs = false;
  // Given LiveSlices, it leaves out the slices that are zero in a whole tile. That needs finite weights.
  bool skips_zeros = false;
};

const GemmKernel& select_gemm(const GemmProblem& problem);

}  // namespace fastlite::compute
