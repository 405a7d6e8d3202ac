// Fourier transforms along the last axis, and the decoding of a sequence of scores.

#include <algorithm>
#include <complex>
#include <vector>

#include "base/interrupt.h"
#include "compute/signal/complex_fft.h"
#include "flex/attributes.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::flex {
namespace {

using kernels::expect_type;
using Complex = std::complex<float>;

// A real transform has its length as an operand, and cuts its input or pads it with zeros.
class Fourier final : public Kernel {
 public:
  Fourier(bool inverse, bool real) : inverse_(inverse), real_(real) {}

  void infer(Node& node) override {
    constexpr int64_t kLongest = 1 << 26;
    node.expect_counts(real_ ? 2 : 1, 1);
    expect_type(node.input(), {real_ && !inverse_ ? DType::kFloat32 : DType::kComplex64}, "the input");
    expect_type(node.output(), {real_ && inverse_ ? DType::kFloat32 : DType::kComplex64}, "the output");
    kernels::expect_rank(node.input(), 1, kMaxRank, "the input");
    if (!node.require_values({1})) return;
    Shape& shape = node.output().shape = node.input().shape;
    const int64_t length = real_ ? node.input(1).integer() : shape.from_end(0);
    FL_CHECK(length > 0 && length <= kLongest, "a transform cannot have the length ", length);
    shape.set(shape.rank() - 1, real_ && !inverse_ ? length / 2 + 1 : length);
    length_ = static_cast<int>(length);
  }

  void prepare(Node& node) override {
    fft_ = compute::ComplexFft(length_, inverse_);
    node.request_scratch(2 * sizeof(Complex) * length_);
  }

  void eval(Node& node) override {
    const Tensor& output = node.output();
    const int64_t width = output.shape.from_end(0);
    auto* signal = reinterpret_cast<Complex*>(node.scratch());
    Complex* result = signal + length_;
    const float scale = inverse_ ? 1 / static_cast<float>(length_) : 1;
    for (int64_t row = 0; row < output.elements() / width; ++row) {
      check_interrupt();
      load(node.input(), row, signal);
      fft_.run(signal, result);
      if (output.type == DType::kFloat32) {
        std::transform(result, result + width, output.as<float>() + row * width,
                       [&](Complex z) { return z.real() * scale; });
      } else {
        std::transform(result, result + width, output.as<Complex>() + row * width,
                       [&](Complex z) { return z * scale; });
      }
    }
  }

 private:
  void load(const Tensor& input, int64_t row, Complex* signal) const {
    const int64_t width = input.shape.from_end(0);
    const bool half = real_ && inverse_;
    const int64_t given = std::min<int64_t>(width, half ? length_ / 2 + 1 : length_);
    if (input.type == DType::kFloat32) {
      std::copy_n(input.as<float>() + row * width, given, signal);
    } else {
      std::copy_n(input.as<Complex>() + row * width, given, signal);
    }
    std::fill(signal + given, signal + length_, 0);
    for (int i = length_ / 2 + 1; half && i < length_; ++i) signal[i] = std::conj(signal[length_ - i]);
  }

  bool inverse_;
  bool real_;
  int length_ = 0;
  compute::ComplexFft fft_;
};

// The best class at each step of [time, batch, classes], without blanks: a sparse tensor's indices, values and shape,
// and then each path's negated score.
class GreedyDecoder final : public Kernel {
 public:
  explicit GreedyDecoder(const Node& node) {
    Attributes attributes(node.source());
    merges_ = attributes.boolean("merge_repeated");
    blank_ = attributes.integer("blank_index", -1);
  }

  void infer(Node& node) override {
    node.expect_counts(2, 4);
    kernels::expect_rank(node.input(), 3, "the input");
    kernels::expect_indices(node.input(1), node.input().shape[1], "the tensor of lengths");
    for (const Tensor* scores : {&node.input(), &node.output(3)}) expect_type(*scores, {DType::kFloat32}, "a score");
    for (int i = 0; i < 3; ++i) expect_type(node.output(i), {DType::kInt64}, "an output");
    const int classes = node.input().shape[2];
    FL_CHECK(blank_ >= -classes && blank_ < classes, "blank_index is ", blank_, ", but there are ", classes,
             " classes");
    node.set_outputs_dynamic();
  }

  void eval(Node& node) override {
    const Shape& shape = node.input().shape;
    const int64_t batch = shape[1];
    const int64_t classes = shape[2];
    std::vector<int64_t> places;
    std::vector<int64_t> labels;
    int64_t longest = 0;
    node.output(3).resize({batch, 1});
    for (int64_t entry = 0; entry < batch; ++entry) {
      const int64_t steps = kernels::indices_of(node.input(1))[entry];
      FL_CHECK(steps <= shape[0], "a sequence has the length ", steps, ", but the input has ", shape[0], " steps");
      float& cost = node.output(3).as<float>()[entry] = 0;
      for (int64_t step = 0, count = 0, previous = -1; step < steps; ++step) {
        const float* scores = node.input().as<float>() + (step * batch + entry) * classes;
        const int64_t label = std::max_element(scores, scores + classes) - scores;
        cost -= scores[label];
        if (label != (blank_ + classes) % classes && (!merges_ || label != previous)) {
          places.insert(places.end(), {entry, count++});
          labels.push_back(label);
          longest = std::max(longest, count);
        }
        previous = label;
      }
    }
    store(places, {std::ssize(labels), 2}, node.output(0));
    store(labels, {std::ssize(labels)}, node.output(1));
    store({batch, longest}, {2}, node.output(2));
  }

 private:
  static void store(const std::vector<int64_t>& values, const Shape& shape, Tensor& output) {
    output.resize(shape);
    std::ranges::copy(values, output.as<int64_t>());
  }

  bool merges_;
  int64_t blank_;
};

constexpr KernelTraits kTraits{.types = "float32 complex64", .custom = true};
const bool kRegistered = register_kernel<Fourier, false, false>("FlexFFT", kTraits) &&
                         register_kernel<Fourier, true, false>("FlexIFFT", kTraits) &&
                         register_kernel<Fourier, false, true>("FlexRFFT", kTraits) &&
                         register_kernel<Fourier, true, true>("FlexIRFFT", kTraits) &&
                         register_kernel<GreedyDecoder>("FlexCTCGreedyDecoder", kTraits);

}  // namespace
}  // namespace fastlite::flex
