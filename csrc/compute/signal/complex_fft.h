#pragma once

#include <complex>

#include "base/buffer.h"

namespace fastlite::compute {

// The Fourier transform of one complex signal of any positive length, on KISS FFT. The inverse is not scaled.
class ComplexFft {
 public:
  ComplexFft() = default;
  ComplexFft(int length, bool inverse);

  // The two must not overlap.
  void run(const std::complex<float>* input, std::complex<float>* output) const;

 private:
  Buffer plan_;
};

}  // namespace fastlite::compute
