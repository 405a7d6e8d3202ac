#include <algorithm>
#include <bit>
#include <cstring>

#include "compute/signal/fft.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

// Transforms the last two axes, cropped or padded with zeros to the given lengths.
class Rfft2d final : public Kernel {
 public:
  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& input = node.input(0);
    expect_type(input, {DType::kFloat32}, "the input");
    expect_rank(input, 2, kMaxRank, "the input");
    expect_type(node.input(1), {DType::kInt32}, "fft_length");
    expect_shape(node.input(1), {2}, "fft_length");
    expect_type(node.output(), {DType::kComplex64}, "the output");
    if (!node.require_values({1})) return;
    height_ = node.input(1).as<int32_t>()[0];
    width_ = node.input(1).as<int32_t>()[1];
    const auto power_of_two = [](int length) { return length > 0 && std::has_single_bit<unsigned>(length); };
    FL_CHECK(power_of_two(height_) && power_of_two(width_), "fft_length is ", height_, " by ", width_,
             "; expected powers of two");
    Shape& shape = node.output().shape = input.shape;
    shape.set(shape.rank() - 2, height_);
    shape.set(shape.rank() - 1, bins());
    images_ = shape.elements(0, shape.rank() - 2);
  }

  void prepare(Node& node) override {
    if (images_ == 0) return;
    const int threads = node.pool().threads();
    const int64_t rows = node.input().shape.from_end(1) == height_ ? images_ * height_ : height_;
    rows_ = compute::Fft(compute::FftKind::kRealRows, width_, rows, threads);
    if (height_ > 1) columns_ = compute::Fft(compute::FftKind::kComplexColumns, height_, bins(), threads);
  }

  void eval(Node& node) override {
    if (images_ == 0) return;
    const auto* input = node.input().as<float>();
    auto* output = node.output().as<float>();
    const int64_t input_height = node.input().shape.from_end(1);
    const int input_width = node.input().shape.from_end(0);
    const int samples = std::min(input_width, width_);
    if (input_height == height_) {
      rows_.real_rows(input, input_width, samples, nullptr, images_ * height_, output, node.pool());
    } else {
      if (input_height < height_) std::memset(output, 0, node.output().bytes);
      for (int64_t image = 0; image < images_; ++image) {
        rows_.real_rows(input + image * input_height * input_width, input_width, samples, nullptr,
                        std::min<int64_t>(input_height, height_), output + image * height_ * bins() * 2, node.pool());
      }
    }
    if (height_ > 1) columns_.complex_columns(output, images_, bins(), node.pool());
  }

 private:
  int bins() const { return width_ / 2 + 1; }

  int height_ = 0;
  int width_ = 0;
  int64_t images_ = 0;
  compute::Fft rows_;
  compute::Fft columns_;
};

const bool kRegistered = register_kernel<Rfft2d>("RFFT2D", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
