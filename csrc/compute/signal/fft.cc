#include "compute/signal/fft.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/shape.h"
#include "kiss_fftr.h"

namespace fastlite::compute {
namespace {

// Past this, a vector's worth of signals overflows the caches.
constexpr int kLongestVectorFft = 8192;
constexpr int64_t kSamplesPerTask = 8192;

class ScalarWorker final : public FftWorker {
 public:
  ScalarWorker(FftKind kind, int length) : length_(length), signal_(length * sizeof(kiss_fft_cpx)) {
    const auto plan = [&](void* memory, size_t* bytes) {
      if (kind == FftKind::kComplexColumns) {
        complex_ = kiss_fft_alloc(length, 0, memory, bytes);
      } else if (length > 1) {
        real_ = kiss_fftr_alloc(length, 0, memory, bytes);
      }
    };
    size_t bytes = 0;
    plan(nullptr, &bytes);
    plan_ = Buffer(bytes);
    plan(plan_.data(), &bytes);
  }

  int lanes() const override { return 1; }

  void real_rows(const float* input, int64_t /*pitch*/, int samples, const float* window, int /*rows*/,
                 float* spectra) override {
    auto* signal = signal_.as<float>();
    for (int i = 0; i < samples; ++i) signal[i] = window != nullptr ? input[i] * window[i] : input[i];
    std::fill(signal + samples, signal + length_, 0.0F);
    auto* spectrum = reinterpret_cast<kiss_fft_cpx*>(spectra);
    if (length_ == 1) {
      *spectrum = {signal[0], 0};
    } else {
      kiss_fftr(real_, signal, spectrum);
    }
  }

  void complex_columns(float* matrix, int64_t pitch, int /*count*/) override {
    auto* column = reinterpret_cast<kiss_fft_cpx*>(matrix);
    kiss_fft_stride(complex_, column, signal_.as<kiss_fft_cpx>(), static_cast<int>(pitch));
    for (int row = 0; row < length_; ++row) column[row * pitch] = signal_.as<kiss_fft_cpx>()[row];
  }

 private:
  int length_;
  Buffer signal_;
  Buffer plan_;
  kiss_fftr_cfg real_ = nullptr;
  kiss_fft_cfg complex_ = nullptr;
};

}  // namespace

Fft::Fft(FftKind kind, int length, int64_t signals, int threads) : length_(length) {
  const bool vectors = signals > 2 && length > 2 && length <= kLongestVectorFft;
  for (int thread = 0; thread < threads; ++thread) {
    workers_.push_back(vectors ? make_vector_fft_worker(kind, length) : std::make_unique<ScalarWorker>(kind, length));
  }
}

int64_t Fft::grain() const { return divide_up(kSamplesPerTask, int64_t{length_} * workers_[0]->lanes()); }

void Fft::real_rows(const float* input, int64_t pitch, int samples, const float* window, int64_t rows, float* spectra,
                    ThreadPool& pool) const {
  const int64_t lanes = workers_[0]->lanes();
  pool.split(divide_up(rows, lanes), grain(), [&](int64_t begin, int64_t end, int thread) {
    for (int64_t row = begin * lanes; row < end * lanes; row += lanes) {
      workers_[thread]->real_rows(input + row * pitch, pitch, samples, window,
                                  static_cast<int>(std::min(lanes, rows - row)), spectra + row * (length_ / 2 + 1) * 2);
    }
  });
}

void Fft::complex_columns(float* values, int64_t matrices, int columns, ThreadPool& pool) const {
  const int lanes = workers_[0]->lanes();
  const int groups = divide_up(columns, lanes);
  pool.split(matrices * groups, grain(), [&](int64_t begin, int64_t end, int thread) {
    for (int64_t task = begin; task < end; ++task) {
      const int column = static_cast<int>(task % groups) * lanes;
      workers_[thread]->complex_columns(values + (task / groups * length_ * columns + column) * 2, columns,
                                        std::min(lanes, columns - column));
    }
  });
}

}  // namespace fastlite::compute
