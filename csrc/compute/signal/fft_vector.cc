// KISS FFT, compiled for each target with a vector as its scalar type, so that each lane transforms its own signal.
#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/buffer.h"
#include "base/shape.h"
#include "compute/movement/copy.h"
#include "compute/signal/fft.h"

#define HWY_TARGET_INCLUDE "compute/signal/fft_vector.cc"
#include "compute/simd/foreach_target.h"

#include "compute/simd/simd-inl.h"

FL_SIMD_BEGIN
namespace {

// These stand in for the library's public headers, whose C linkage would clash between the targets.
using kiss_fft_scalar [[gnu::vector_size(kVectorBytes)]] = float;
struct kiss_fft_cpx {
  kiss_fft_scalar r, i;
};
using kiss_fft_cfg = struct kiss_fft_state*;
using kiss_fftr_cfg = struct kiss_fftr_state*;
// NOLINTBEGIN(bugprone-reserved-identifier)
#define KISS_FFT_H
#define KISS_FTR_H
#define KISS_FFT_MALLOC std::malloc  // never reached: plans get their memory, and all factors are 2 or 4
#define KISS_FFT_FREE std::free
#define KISS_FFT_ALIGN_CHECK(memory)
#define KISS_FFT_ALIGN_SIZE_UP(bytes) (bytes)
#define USE_SIMD
#define _mm_set1_ps(value) (kiss_fft_scalar{} + static_cast<float>(value))
#undef _kiss_fft_guts_h
#include "kiss_fft.c"
#include "kiss_fftr.c"
#undef _mm_set1_ps
// NOLINTEND(bugprone-reserved-identifier)

class VectorWorker final : public FftWorker {
 public:
  VectorWorker(FftKind kind, int length)
      : length_(length),
        signals_(length * (kind == FftKind::kRealRows ? sizeof(kiss_fft_scalar) : sizeof(kiss_fft_cpx))),
        spectra_((kind == FftKind::kRealRows ? length / 2 + 1 : length) * sizeof(kiss_fft_cpx)) {
    size_t bytes = 0;
    if (kind == FftKind::kRealRows) {
      // The library puts vectors right after this header, so it is placed to end on a boundary.
      kiss_fftr_alloc(length, 0, nullptr, &bytes);
      plan_ = Buffer(kAlignment + bytes);
      real_ = kiss_fftr_alloc(length, 0, plan_.data() + kAlignment - sizeof(kiss_fftr_state), &bytes);
    } else {
      kiss_fft_alloc(length, 0, nullptr, &bytes);
      plan_ = Buffer(bytes);
      complex_ = kiss_fft_alloc(length, 0, plan_.data(), &bytes);
    }
  }

  int lanes() const override { return kLanes; }

  void real_rows(const float* input, int64_t pitch, int samples, const float* window, int rows,
                 float* spectra) override {
    auto* signals = signals_.as<kiss_fft_scalar>();
    transpose(input, pitch, rows, samples, signals_.as<float>(), kLanes);
    if (window != nullptr) {
      for (int i = 0; i < samples; ++i) signals[i] *= window[i];
    }
    std::fill(signals + samples, signals + length_, kiss_fft_scalar{});
    kiss_fftr(real_, signals, spectra_.as<kiss_fft_cpx>());
    transpose(spectra_.as<float>(), kLanes, length_ + 2, rows, spectra, length_ + 2);
  }

  void complex_columns(float* matrix, int64_t pitch, int count) override {
    const size_t bytes = count * 2 * sizeof(float);
    HWY_ALIGN float pairs[2 * kLanes] = {};
    for (int row = 0; row < length_; ++row) {
      std::memcpy(pairs, matrix + row * pitch * 2, bytes);
      F32 real;
      F32 imaginary;
      hn::LoadInterleaved2(kF32, pairs, real, imaginary);
      hn::Store(real, kF32, signals_.as<float>() + row * 2 * kLanes);
      hn::Store(imaginary, kF32, signals_.as<float>() + (row * 2 + 1) * kLanes);
    }
    kiss_fft(complex_, signals_.as<kiss_fft_cpx>(), spectra_.as<kiss_fft_cpx>());
    for (int row = 0; row < length_; ++row) {
      const float* bin = spectra_.as<float>() + row * 2 * kLanes;
      hn::StoreInterleaved2(hn::Load(kF32, bin), hn::Load(kF32, bin + kLanes), kF32, pairs);
      std::memcpy(matrix + row * pitch * 2, pairs, bytes);
    }
  }

 private:
  static void transpose(const float* from, int64_t from_pitch, int rows, int columns, float* to, int64_t to_pitch) {
    constexpr int64_t kSize = sizeof(float);
    transpose_plane(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to),
                    {columns, kSize, to_pitch * kSize}, {rows, from_pitch * kSize, kSize}, kSize);
  }

  int length_;
  Buffer signals_;
  Buffer spectra_;
  Buffer plan_;
  kiss_fftr_cfg real_ = nullptr;
  kiss_fft_cfg complex_ = nullptr;
};

}  // namespace

FftWorker* new_vector_worker(FftKind kind, int length) { return new VectorWorker(kind, length); }

FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

std::unique_ptr<FftWorker> make_vector_fft_worker(FftKind kind, int length) {
  return std::unique_ptr<FftWorker>(FL_DISPATCH(new_vector_worker)(kind, length));
}

}  // namespace fastlite::compute
#endif
