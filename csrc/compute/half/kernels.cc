// This file is compiled for Armv8.2. It uses no inline function that another file could share, since the linker might
// pick this copy for a core without those instructions.

#include "compute/half/kernels.h"

#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
#include <arm_neon.h>

#define FL_UNROLL _Pragma("GCC unroll 32")
#define FL_INLINE [[gnu::always_inline]] inline

namespace fastlite::compute {
namespace {

using Vector = float16x8_t;

constexpr int kTile = 8;    // pixels
constexpr int kChunk = 64;  // pixels that meet every panel before the next ones do

FL_INLINE int least(int a, int b) { return a < b ? a : b; }
FL_INLINE Vector load(const Half* from) { return vreinterpretq_f16_u16(vld1q_u16(from)); }
FL_INLINE Vector load(const float* from) {
  return vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(from)), vld1q_f32(from + 4));
}
FL_INLINE Vector splat(Half bits) { return vreinterpretq_f16_u16(vdupq_n_u16(bits)); }
FL_INLINE void store(Vector values, Half* to) { vst1q_u16(to, vreinterpretq_u16_f16(values)); }
FL_INLINE void store(Vector values, float* to) {
  vst1q_f32(to, vcvt_f32_f16(vget_low_f16(values)));
  vst1q_f32(to + 4, vcvt_high_f32_f16(values));
}

template <int kPixels>
FL_INLINE void clamp(Vector (&sums)[kPixels], const HalfEpilogue::Clamp& range) {
  if (!range.applies) return;
  FL_UNROLL for (Vector& sum : sums) sum = vmaxq_f16(sum, splat(range.min));
  constexpr Half kInfinity = 0x7C00;
  if (range.max == kInfinity) return;
  FL_UNROLL for (Vector& sum : sums) sum = vminq_f16(sum, splat(range.max));
}

template <typename T, int kPixels>
FL_INLINE void add_residual(Vector (&sums)[kPixels], const HalfEpilogue& epilogue, int channel, HalfPixels pixels) {
  const ptrdiff_t pitch = epilogue.residual_channels;
  const T* from = static_cast<const T*>(epilogue.residual) + pixels.first * pitch + channel;
  static constexpr uint16_t kLanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const auto count = static_cast<uint16_t>(least(epilogue.residual_channels - channel, kHalfLanes));
  const uint16x8_t present = vcltq_u16(vld1q_u16(kLanes), vdupq_n_u16(count));
  FL_UNROLL for (int p = 0; p < kPixels; ++p, from += pixels.step * pitch) {
    if (p == pixels.count) break;
    sums[p] = vaddq_f16(sums[p], vreinterpretq_f16_u16(vandq_u16(vreinterpretq_u16_f16(load(from)), present)));
  }
}

template <typename T>
[[gnu::noinline]] void store_narrow(const Vector* sums, T* to, int channels, HalfPixels pixels) {
  for (int p = 0; p < pixels.count; ++p, to += pixels.step * channels) {
    T lanes[kHalfLanes];
    store(sums[p], lanes);
    FL_UNROLL for (int c = 0; c < kHalfLanes - 1; ++c) {
      if (c == channels) break;
      to[c] = lanes[c];
    }
  }
}

template <typename T, int kPixels>
FL_INLINE void store_pixels(const Vector (&sums)[kPixels], const HalfEpilogue& epilogue, int channel,
                            HalfPixels pixels) {
  const ptrdiff_t pitch = epilogue.channels;
  T* to = static_cast<T*>(epilogue.output) + pixels.first * pitch + channel;
  if (pitch < kHalfLanes) {
    // A copy, so that the sums themselves can stay in registers.
    Vector copy[kPixels];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) copy[p] = sums[p];
    return store_narrow(copy, to, epilogue.channels, pixels);
  }
  FL_UNROLL for (int p = 0; p < kPixels; ++p, to += pixels.step * pitch) {
    if (p == pixels.count) break;
    store(sums[p], to);
  }
}

// For one vector of channels of each pixel.
template <int kPixels>
FL_INLINE void finish(Vector (&sums)[kPixels], const HalfEpilogue& epilogue, int channel, HalfPixels pixels) {
  clamp(sums, epilogue.clamp);
  if (channel < epilogue.residual_channels) {
    epilogue.float32_residual ? add_residual<float>(sums, epilogue, channel, pixels)
                              : add_residual<Half>(sums, epilogue, channel, pixels);
  }
  clamp(sums, epilogue.sum_clamp);
  if (epilogue.slopes != nullptr) {
    const Vector slopes = load(epilogue.slopes + channel);
    FL_UNROLL for (Vector& sum : sums) sum = vbslq_f16(vcltzq_f16(sum), vmulq_f16(sum, slopes), sum);
  }
  epilogue.float32_output ? store_pixels<float>(sums, epilogue, channel, pixels)
                          : store_pixels<Half>(sums, epilogue, channel, pixels);
}

template <int kPixels>
FL_INLINE void start(Vector (&sums)[kPixels], const Half* bias) {
  FL_UNROLL for (Vector& sum : sums) {
    // Copying a vector takes a multiplier's turn, and loading it again does not.
    asm volatile("" : "+r"(bias));
    sum = load(bias);
  }
}

// Adds the products of the first `count` lanes of the inputs, from kLane on. The other lanes lie past the run.
template <int kLane, int kVectors, int kPixels>
FL_INLINE void add_lanes(Vector (&sums)[kVectors][kPixels], const Vector (&inputs)[kPixels], const Half* weights,
                         int count) {
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vector column = load(weights + (kLane * kVectors + v) * kHalfLanes);
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      // For the intrinsic, GCC spreads the lane over a vector first.
      asm volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sums[v][p]) : "w"(column), "x"(inputs[p]), "n"(kLane));
    }
  }
  if constexpr (kLane + 1 < kHalfLanes) {
    if (kLane + 1 < count) add_lanes<kLane + 1>(sums, inputs, weights, count);
  }
}

// A tile with too few pixels repeats its last one.
template <int kVectors, int kPixels>
FL_INLINE void multiply_tile(const HalfProduct& product, const ptrdiff_t* offsets, const Half* weights,
                             const HalfEpilogue& epilogue, int channel, HalfPixels pixels) {
  const Half* origins[kPixels];
  FL_UNROLL for (int p = 0; p < kPixels; ++p) {
    origins[p] = product.input + offsets[least(p, pixels.count - 1)];
    asm("" : "+r"(origins[p]));
  }
  Vector sums[kVectors][kPixels];
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    start(sums[v], epilogue.bias + half_vector_start(channel + v * kHalfLanes, epilogue.channels));
  }
  const auto add_slice = [&](ptrdiff_t byte, int count) __attribute__((always_inline)) {
    Vector inputs[kPixels];
    FL_UNROLL for (int p = 0; p < kPixels; ++p) {
      inputs[p] = load(reinterpret_cast<const Half*>(reinterpret_cast<const char*>(origins[p]) + byte));
    }
    add_lanes<0>(sums, inputs, weights, count);
    weights += count * kVectors * kHalfLanes;
  };
  for (int run = 0; run < product.runs; ++run) {
    ptrdiff_t byte = product.run_offsets[run] * ptrdiff_t{sizeof(Half)};
    int left = product.run_length;
    for (; left >= kHalfLanes; left -= kHalfLanes, byte += sizeof(Vector)) add_slice(byte, kHalfLanes);
    if (left > 0) add_slice(byte, left);
  }
  FL_UNROLL for (int v = 0; v < kVectors; ++v) {
    finish(sums[v], epilogue, half_vector_start(channel + v * kHalfLanes, epilogue.channels), pixels);
  }
}

template <int kVectors>
[[gnu::noinline]] void multiply_panel(const HalfProduct& product, const HalfEpilogue& epilogue, int channel, int begin,
                                      int end, HalfPixels pixels) {
  const Half* weights = product.weights + ptrdiff_t{channel} * product.runs * product.run_length;
  for (int first = begin; first < end; first += kTile) {
    const HalfPixels tile{pixels.first + ptrdiff_t{first} * pixels.step, least(end - first, kTile), pixels.step};
    const ptrdiff_t* offsets = product.pixel_offsets + first;
    tile.count > kTile / 2 ? multiply_tile<kVectors, kTile>(product, offsets, weights, epilogue, channel, tile)
                           : multiply_tile<kVectors, kTile / 2>(product, offsets, weights, epilogue, channel, tile);
  }
}

void multiply(const HalfProduct& product, const HalfEpilogue& epilogue, HalfPixels pixels) {
  for (int begin = 0; begin < pixels.count; begin += kChunk) {
    for (int channel = 0; channel < epilogue.channels; channel += kHalfPanel) {
      const auto panel = epilogue.channels - channel > kHalfLanes ? multiply_panel<2> : multiply_panel<1>;
      panel(product, epilogue, channel, begin, least(begin + kChunk, pixels.count), pixels);
    }
  }
}

// Bit i says whether column `first + i * step` is within the image.
FL_INLINE unsigned columns_inside(int first, int step, int count, int width) {
  if (first >= 0 && first + (count - 1) * step < width) return (1U << count) - 1;
  unsigned bits = 0;
  for (int i = 0; i < count; ++i) bits |= unsigned{first + i * step >= 0 && first + i * step < width} << i;
  return bits;
}

// Takes kTaps adjacent taps of each row of the window. Each input is loaded once, for all the pixels that read it.
template <int kTaps, int kStride, bool kMaximum, bool kInside>
FL_INLINE void add_taps(Vector (&sums)[kTile], const HalfWindows& windows, const Half* input, ptrdiff_t column_pitch,
                        const Half* weights, ptrdiff_t channels, unsigned inside) {
  for (int row = 0; row < windows.rows; ++row, input += windows.row_pitch) {
    Vector taps[kTaps] = {};
    if constexpr (!kMaximum) {
      FL_UNROLL for (int k = 0; k < kTaps; ++k) taps[k] = load(weights + k * channels);
      weights += windows.size * channels;
    }
    const Half* column = input;
    FL_UNROLL for (int i = 0; i < (kTile - 1) * kStride + kTaps; ++i, column += column_pitch) {
      // Otherwise the compiler keeps a register for each column.
      asm("" : "+r"(column));
      if (!kInside && (inside >> i & 1) == 0) continue;
      const Vector values = load(column);
      FL_UNROLL for (int k = 0; k < kTaps; ++k) {
        const int p = (i - k) / kStride;
        if (i < k || (i - k) % kStride != 0 || p >= kTile) continue;
        if constexpr (kMaximum) {
          sums[p] = vmaxq_f16(sums[p], values);
        } else {
          asm volatile("fmla %0.8h, %1.8h, %2.8h" : "+w"(sums[p]) : "w"(values), "w"(taps[k]));
        }
      }
    }
  }
}

// With one tap at a time, it serves any window.
template <int kTaps, int kStride, bool kMaximum = false>
void slide_as(const HalfWindows& windows, const HalfEpilogue& epilogue, HalfPixels pixels) {
  constexpr int kColumns = (kTile - 1) * kStride + kTaps;
  const ptrdiff_t channels = epilogue.channels;
  const int step = kTaps == 1 ? windows.stride : 1;
  for (int first = 0; first < pixels.count; first += kTile) {
    const HalfPixels tile{pixels.first + first, least(pixels.count - first, kTile)};
    const int left = first * windows.stride - windows.before;
    const unsigned first_inside = columns_inside(left, step, kColumns, windows.width);
    for (int vector = 0; vector < channels; vector += kHalfLanes) {
      const int channel = half_vector_start(vector, epilogue.channels);
      Vector sums[kTile];
      start(sums, epilogue.bias + channel);
      for (int tap = 0; tap < (kTaps == 1 ? windows.size : 1); ++tap) {
        const int column = left + tap * windows.dilation;
        const unsigned inside = tap == 0 ? first_inside : columns_inside(column, step, kColumns, windows.width);
        const Half* input = windows.input + column * channels + channel;
        const Half* weights = kMaximum ? nullptr : windows.weights + tap * channels + channel;
        inside == (1U << kColumns) - 1
            ? add_taps<kTaps, kStride, kMaximum, true>(sums, windows, input, step * channels, weights, channels, inside)
            : add_taps<kTaps, kStride, kMaximum, false>(sums, windows, input, step * channels, weights, channels,
                                                        inside);
      }
      finish(sums, epilogue, channel, tile);
    }
  }
}

void slide(const HalfWindows& windows, const HalfEpilogue& epilogue, HalfPixels pixels) {
  auto* kernel = slide_as<1, 1>;
  if (windows.weights == nullptr) {
    kernel = slide_as<1, 1, true>;
  } else if (windows.dilation == 1 && windows.stride <= 2) {
    if (windows.size == 3) kernel = windows.stride == 1 ? slide_as<3, 1> : slide_as<3, 2>;
    if (windows.size == 5) kernel = windows.stride == 1 ? slide_as<5, 1> : slide_as<5, 2>;
  }
  kernel(windows, epilogue, pixels);
}

// Winograd's F(2, 3) along one axis.
FL_INLINE void mix_inputs(Vector a, Vector b, Vector c, Vector d, Vector (&mixed)[4]) {
  mixed[0] = vsubq_f16(a, c);
  mixed[1] = vaddq_f16(b, c);
  mixed[2] = vsubq_f16(c, b);
  mixed[3] = vsubq_f16(b, d);
}
FL_INLINE void mix_products(Vector a, Vector b, Vector c, Vector d, Vector& first, Vector& second) {
  first = vaddq_f16(vaddq_f16(a, b), c);
  second = vsubq_f16(vsubq_f16(b, c), d);
}

void transform_inputs(const Half* input, ptrdiff_t row_pitch, const HalfTiles& tiles) {
  const ptrdiff_t channels = tiles.channels;
  const ptrdiff_t position_pitch = tiles.position_pitch;
  for (int vector = 0; vector < channels; vector += kHalfLanes) {
    const int channel = half_vector_start(vector, tiles.channels);
    // A tile shares two columns with the next.
    Vector columns[2 * HalfTiles::kMostTiles + 2][4];
    const Half* top = input + channel;
    FL_UNROLL for (int x = 0; x < 2 * HalfTiles::kMostTiles + 2; ++x, top += channels) {
      mix_inputs(load(top), load(top + row_pitch), load(top + 2 * row_pitch), load(top + 3 * row_pitch), columns[x]);
      if (x < 3 || x % 2 == 0) continue;
      const int tile = (x - 3) / 2;
      Half* to = tiles.transformed + tile * channels + channel;
      FL_UNROLL for (int y = 0; y < 4; ++y) {
        Vector mixed[4];
        mix_inputs(columns[x - 3][y], columns[x - 2][y], columns[x - 1][y], columns[x][y], mixed);
        FL_UNROLL for (const Vector& values : mixed) {
          store(values, to);
          to += position_pitch;
          asm("" : "+r"(to));
        }
      }
      if (tile + 1 == tiles.tiles) break;
    }
  }
}

void transform_outputs(const HalfTiles& tiles, const HalfEpilogue& epilogue, HalfPixels top, HalfPixels bottom) {
  const ptrdiff_t position_pitch = tiles.position_pitch;
  for (int vector = 0; vector < tiles.channels; vector += kHalfLanes) {
    const int channel = half_vector_start(vector, tiles.channels);
    const Vector bias = load(epilogue.bias + channel);
    Vector sums[2][kTile];
    FL_UNROLL for (int tile = 0; tile < HalfTiles::kMostTiles; ++tile) {
      const Half* from = tiles.transformed + least(tile, tiles.tiles - 1) * tiles.channels + channel;
      Vector rows[2][4];
      FL_UNROLL for (int y = 0; y < 4; ++y) {
        Vector products[4];
        FL_UNROLL for (Vector& values : products) {
          values = load(from);
          from += position_pitch;
          asm("" : "+r"(from));
        }
        // All four outputs add this position once.
        if (y == 1) products[1] = vaddq_f16(products[1], bias);
        mix_products(products[0], products[1], products[2], products[3], rows[0][y], rows[1][y]);
      }
      FL_UNROLL for (int x = 0; x < 2; ++x) {
        mix_products(rows[x][0], rows[x][1], rows[x][2], rows[x][3], sums[0][2 * tile + x], sums[1][2 * tile + x]);
      }
    }
    finish(sums[0], epilogue, channel, top);
    finish(sums[1], epilogue, channel, bottom);
  }
}

}  // namespace

const HalfKernels kHalfKernels{multiply, slide, transform_inputs, transform_outputs};

}  // namespace fastlite::compute
#else
const fastlite::compute::HalfKernels fastlite::compute::kHalfKernels{};
#endif
