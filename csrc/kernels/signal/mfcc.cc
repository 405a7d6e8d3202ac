#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <utility>
#include <vector>

#include "kernels/support/checks.h"
#include "model/custom_options.h"
#include "schedule/schedule.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

enum Input { kPower, kSampleRate };

constexpr int kMostBands = 1 << 12;

double mel(double hertz) { return 1127 * std::log1p(hertz / 700); }
double hertz_per_bin(int bins, int64_t rate) { return 0.5 * static_cast<double>(rate) / (bins - 1); }

ir::Tensor constant(const Shape& shape, const std::vector<float>& values) {
  return {.shape = shape, .constant = std::make_shared<Constant>(Buffer(values.data(), values.size() * sizeof(float)))};
}

// From a power spectrogram to the cosine transform of the logarithms of its mel bands' magnitudes.
class Mfcc final : public Kernel {
 public:
  explicit Mfcc(const Node& node) {
    const model::CustomOptions options(node.source().custom_options);
    // LiteRT reads the limits as whole numbers.
    lowest_ = std::trunc(options.real("lower_frequency_limit"));
    highest_ = std::trunc(options.real("upper_frequency_limit"));
    bands_ = options.integer("filterbank_channel_count");
    coefficients_ = options.integer("dct_coefficient_count");
    FL_CHECK(lowest_ >= 0 && highest_ > lowest_ && std::isfinite(highest_), "its frequency limits are ", lowest_,
             " and ", highest_);
    FL_CHECK(coefficients_ > 0 && coefficients_ <= bands_ && bands_ <= kMostBands, "it asks for ", coefficients_,
             " coefficients of ", bands_, " bands");
  }

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& power = node.input(kPower);
    expect_type(power, {DType::kFloat32}, "the spectrogram");
    expect_rank(power, 3, "the spectrogram");
    FL_CHECK(power.shape[2] > 1, "the spectrogram has shape ", power.shape, "; expected at least 2 bins");
    expect_type(node.input(kSampleRate), {DType::kInt32}, "the sample rate");
    expect_type(node.output(), {DType::kFloat32}, "the output");
    node.output().shape = {power.shape[0], power.shape[1], coefficients_};
  }

  void prepare(Node& node) override {
    build(node, 0);
    node.request_scratch(schedule_->scratch_bytes());
  }

  void eval(Node& node) override {
    const int64_t rate = node.input(kSampleRate).integer();
    FL_CHECK(rate > 0, "the sample rate is ", rate);
    // As in LiteRT, bands that reach past the spectrogram give zeros.
    if (highest_ / hertz_per_bin(node.input(kPower).shape[2], rate) >= node.input(kPower).shape[2]) {
      std::ranges::fill(node.output().values<float>(), 0.0F);
      return;
    }
    if (rate != rate_) build(node, rate);
    const void* const power = node.input(kPower).data;
    void* const output = node.output().data;
    schedule_->run({{&power, 1}, {&output, 1}, node.scratch(), node.pool()});
  }

 private:
  // Triangles that are evenly spaced in mels, as [band, bin]; zeros for a rate of 0.
  std::vector<float> filterbank(int bins, int64_t rate) const {
    std::vector<float> weights(byte_size(DType::kFloat32, {bands_, bins}) / sizeof(float));
    if (rate == 0) return weights;
    const double step = hertz_per_bin(bins, rate);
    const double spacing = (mel(highest_) - mel(lowest_)) / static_cast<double>(bands_ + 1);
    const auto last = static_cast<int64_t>(highest_ / step);
    for (auto bin = static_cast<int64_t>(1.5 + lowest_ / step); bin <= last; ++bin) {
      const double position = (mel(static_cast<double>(bin) * step) - mel(lowest_)) / spacing;
      const auto rising = static_cast<int64_t>(position);
      const double share = position - static_cast<double>(rising);
      if (rising < bands_) weights[rising * bins + bin] = static_cast<float>(share);
      if (rising > 0 && rising <= bands_) weights[(rising - 1) * bins + bin] = static_cast<float>(1 - share);
    }
    return weights;
  }

  std::vector<float> cosines() const {
    std::vector<float> values;
    const auto bands = static_cast<double>(bands_);
    for (int k = 0; k < coefficients_; ++k) {
      for (int band = 0; band < bands_; ++band) {
        values.push_back(
            static_cast<float>(std::sqrt(2 / bands) * std::cos(std::numbers::pi / bands * k * (band + 0.5))));
      }
    }
    return values;
  }

  void build(const Node& node, int64_t rate) {
    const Shape& shape = node.input(kPower).shape;
    const auto matrix = [](int64_t rows, int64_t columns) { return steps::made_up(DType::kFloat32, {rows, columns}); };
    const int64_t frames = shape.elements(0, 2);
    const ir::Tensor power = matrix(frames, shape[2]);
    const ir::Tensor magnitudes = matrix(frames, shape[2]);
    const ir::Tensor bands = matrix(frames, bands_);
    const ir::Tensor logarithms = matrix(frames, bands_);
    const ir::Tensor output = matrix(frames, coefficients_);
    const ir::Tensor triangles = constant({bands_, shape[2]}, filterbank(shape[2], rate));
    const ir::Tensor transform = constant({coefficients_, bands_}, cosines());
    std::vector<schedule::Call> calls;
    for (const ir::Op& op : {ir::Op{ir::Unary{ir::Unary::Kind::kSqrt}, {&power}, {&magnitudes}},
                             ir::Op{ir::FullyConnected{{.min = 1e-12F}}, {&magnitudes, &triangles, nullptr}, {&bands}},
                             ir::Op{ir::Unary{ir::Unary::Kind::kLog}, {&bands}, {&logarithms}},
                             ir::Op{ir::FullyConnected{}, {&logarithms, &transform, nullptr}, {&output}}}) {
      calls.push_back({op.inputs, op.outputs, steps::compile(op, {.threads = node.pool().threads()})});
    }
    schedule_ = std::make_unique<schedule::Schedule>(ir::Tensors{&power}, ir::Tensors{&output}, std::move(calls));
    rate_ = rate;
  }

  double lowest_;
  double highest_;
  int64_t bands_;
  int64_t coefficients_;
  int64_t rate_ = 0;  // that the schedule is built for
  std::unique_ptr<schedule::Schedule> schedule_;
};

const bool kRegistered = register_kernel<Mfcc>("Mfcc", {.types = "float32", .custom = true});

}  // namespace
}  // namespace fastlite::kernels
