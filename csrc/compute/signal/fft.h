#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/thread_pool.h"

// Forward Fourier transforms of many signals, on KISS FFT. Lengths are powers of two, and a complex number is two
// floats.
namespace fastlite::compute {

// Transforms up to `lanes()` signals at a time, in memory of its own.
class FftWorker {
 public:
  virtual ~FftWorker() = default;
  virtual int lanes() const = 0;
  // From real rows `pitch` apart, each with `samples` values followed by implied zeros, to dense rows of
  // `length / 2 + 1` complex values. `window`, unless null, multiplies the samples.
  virtual void real_rows(const float* input, int64_t pitch, int samples, const float* window, int rows,
                         float* spectra) = 0;
  // In place, down `count` adjacent columns of a complex matrix whose rows are `pitch` complex values apart.
  virtual void complex_columns(float* matrix, int64_t pitch, int count) = 0;
};

enum class FftKind : uint8_t { kRealRows, kComplexColumns };

// A worker with one signal in each lane of a vector.
std::unique_ptr<FftWorker> make_vector_fft_worker(FftKind kind, int length);

// As FftWorker, for any number of signals and on the pool's threads. Call only the function of its kind.
class Fft {
 public:
  Fft() = default;
  // `signals` is how many each call will have, roughly.
  Fft(FftKind kind, int length, int64_t signals, int threads);

  void real_rows(const float* input, int64_t pitch, int samples, const float* window, int64_t rows, float* spectra,
                 ThreadPool& pool) const;
  // For each of `matrices` dense matrices of `length` rows.
  void complex_columns(float* values, int64_t matrices, int columns, ThreadPool& pool) const;

 private:
  int64_t grain() const;

  int length_ = 0;
  std::vector<std::unique_ptr<FftWorker>> workers_;  // by thread
};

}  // namespace fastlite::compute
