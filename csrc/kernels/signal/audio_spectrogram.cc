#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "compute/signal/fft.h"
#include "kernels/support/checks.h"
#include "model/custom_options.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

constexpr int kLongestWindow = 1 << 28;

// From [samples, channels] to [channels, frames, bins], under a periodic Hann window.
class AudioSpectrogram final : public Kernel {
 public:
  explicit AudioSpectrogram(const Node& node) {
    const model::CustomOptions options(node.source().custom_options);
    const int64_t window_size = options.integer("window_size");
    stride_ = options.integer("stride");
    squared_ = options.boolean("magnitude_squared");
    FL_CHECK(window_size >= 2 && window_size <= kLongestWindow && stride_ >= 1 && stride_ <= INT32_MAX,
             "window_size is ", window_size, " and stride is ", stride_, "; expected at least 2 and 1");
    window_size_ = static_cast<int>(window_size);
    length_ = static_cast<int>(std::bit_ceil<unsigned>(window_size_));
  }

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    const Tensor& audio = node.input();
    expect_type(audio, {DType::kFloat32}, "the input");
    expect_rank(audio, 2, "the input");
    expect_same_type(audio, node.output());
    frames_ = audio.shape[0] < window_size_ ? 0 : 1 + (audio.shape[0] - window_size_) / stride_;
    node.output().shape = {audio.shape[1], frames_, length_ / 2 + 1};
  }

  void prepare(Node& node) override {
    if (node.output().elements() == 0) return;
    window_.resize(window_size_);
    for (int i = 0; i < window_size_; ++i) {
      window_[i] = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / window_size_));
    }
    fft_ = compute::Fft(compute::FftKind::kRealRows, length_, frames_, node.pool().threads());
    steps::ScratchLayout layout;
    signal_ = layout.add(steps::made_up(DType::kFloat32, {node.input().shape[0]}));
    spectra_ = layout.add(steps::made_up(DType::kComplex64, {frames_, length_ / 2 + 1}));
    node.request_scratch(layout.bytes());
  }

  void eval(Node& node) override {
    if (node.output().elements() == 0) return;
    const int64_t samples = node.input().shape[0];
    const int64_t channels = node.input().shape[1];
    const int64_t count = node.output().elements() / channels;
    const float* audio = node.input().as<float>();
    auto* signal = steps::area<float>(node.scratch(), signal_);
    auto* spectra = steps::area<float>(node.scratch(), spectra_);
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (channels > 1) {
        for (int64_t i = 0; i < samples; ++i) signal[i] = audio[i * channels + channel];
      }
      fft_.real_rows(channels > 1 ? signal : audio, stride_, window_size_, window_.data(), frames_, spectra,
                     node.pool());
      float* output = node.output().as<float>() + channel * count;
      for (int64_t i = 0; i < count; ++i) {
        const float power = spectra[2 * i] * spectra[2 * i] + spectra[2 * i + 1] * spectra[2 * i + 1];
        output[i] = squared_ ? power : std::sqrt(power);
      }
    }
  }

 private:
  int window_size_;
  int length_;  // of the transform
  int64_t stride_;
  bool squared_;
  int64_t frames_ = 0;
  std::vector<float> window_;
  compute::Fft fft_;
  size_t signal_ = 0;
  size_t spectra_ = 0;
};

const bool kRegistered = register_kernel<AudioSpectrogram>("AudioSpectrogram", {.types = "float32", .custom = true});

}  // namespace
}  // namespace fastlite::kernels
