#include "compute/signal/complex_fft.h"

#include "kiss_fft.h"

namespace fastlite::compute {

ComplexFft::ComplexFft(int length, bool inverse) {
  size_t bytes = 0;
  kiss_fft_alloc(length, inverse ? 1 : 0, nullptr, &bytes);
  plan_ = Buffer(bytes);
  kiss_fft_alloc(length, inverse ? 1 : 0, plan_.data(), &bytes);
}

void ComplexFft::run(const std::complex<float>* input, std::complex<float>* output) const {
  kiss_fft(plan_.as<kiss_fft_state>(), reinterpret_cast<const kiss_fft_cpx*>(input),
           reinterpret_cast<kiss_fft_cpx*>(output));
}

}  // namespace fastlite::compute
