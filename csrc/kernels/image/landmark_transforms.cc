#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "kernels/support/checks.h"
#include "model/custom_options.h"

// Version 2 of MediaPipe's operators for attending to a region: one finds the matrix from the region's pixels to the
// image's, one samples the region, and one maps points of the region back.
namespace fastlite::kernels {
namespace {

constexpr int kMatrixElements = 16;

struct Point {
  float x, y;
};

Point rotated(Point point, float cosine, float sine) {
  return {cosine * point.x - sine * point.y, sine * point.x + cosine * point.y};
}

// By a 4x4 matrix, in the plane z = 0.
Point transformed(const float* matrix, Point point) {
  return {matrix[0] * point.x + matrix[1] * point.y + matrix[3], matrix[4] * point.x + matrix[5] * point.y + matrix[7]};
}

void expect_operands(const Node& node, int inputs, int rank) {
  FL_CHECK(node.source().version == 2, "it has version ", node.source().version, "; only version 2 is supported");
  node.expect_counts(inputs, 1);
  expect_type(node.input(0), {DType::kFloat32}, "the input");
  expect_rank(node.input(0), rank, "the input");
  FL_CHECK(node.input(0).shape[0] == 1, "the input has shape ", node.input(0).shape, "; expected a batch of 1");
  expect_same_type(node.input(0), node.output());
  if (inputs == 1) return;
  expect_same_type(node.input(0), node.input(1));
  FL_CHECK(node.input(1).elements() == kMatrixElements, "the matrix has shape ", node.input(1).shape, "; expected 4x4");
}

class LandmarksToMatrix final : public Kernel {
 public:
  explicit LandmarksToMatrix(const Node& node) : options_(node.source().custom_options) {}

  void infer(Node& node) override {
    expect_operands(node, 1, 3);
    subset_ = options_.integers("subset_idxs");
    FL_CHECK(!subset_.empty(), "subset_idxs is empty");
    left_ = options_.integer("left_rotation_idx");
    right_ = options_.integer("right_rotation_idx");
    const auto [lowest, highest] = std::ranges::minmax(subset_);
    for (const int64_t landmark : {lowest, highest, left_, right_}) {
      FL_CHECK(landmark >= 0 && landmark < node.input().elements() / 3, "there is no landmark ", landmark,
               " in an input of shape ", node.input().shape);
    }
    const auto real = [&](const char* name, std::optional<double> fallback = {}) {
      return static_cast<float>(options_.real(name, fallback));
    };
    target_angle_ = real("target_rotation_radians", 0);
    size_ = {real("output_width"), real("output_height")};
    margin_ = {real("scale_x"), real("scale_y")};
    FL_CHECK(size_.x > 0 && size_.y > 0, "its output size is ", size_.y, " by ", size_.x);
    node.output().shape = {1, 4, 4};
  }

  // The region is the subset's bounding box, once the line from left to right is turned to the target angle.
  void eval(Node& node) override {
    const auto landmark = [values = node.input().as<float>()](int64_t i) {
      return Point{values[3 * i], values[3 * i + 1]};
    };
    const Point left = landmark(left_);
    const Point right = landmark(right_);
    const float angle = target_angle_ - std::atan2(right.y - left.y, right.x - left.x);
    const float cosine = std::cos(angle);
    const float sine = std::sin(angle);
    Point low = rotated(landmark(subset_[0]), cosine, sine);
    Point high = low;
    for (const int64_t index : subset_) {
      const Point point = rotated(landmark(index), cosine, sine);
      low = {std::min(low.x, point.x), std::min(low.y, point.y)};
      high = {std::max(high.x, point.x), std::max(high.y, point.y)};
    }
    const Point centre = rotated({(low.x + high.x) / 2, (low.y + high.y) / 2}, cosine, -sine);
    const Point across = rotated({margin_.x * (high.x - low.x) / size_.x, 0}, cosine, -sine);
    const Point down = rotated({0, margin_.y * (high.y - low.y) / size_.y}, cosine, -sine);
    const Point corner{centre.x - (across.x * size_.x + down.x * size_.y) / 2,
                       centre.y - (across.y * size_.x + down.y * size_.y) / 2};
    const std::array<float, kMatrixElements> matrix{across.x, down.x, 0, corner.x, across.y, down.y, 0, corner.y,
                                                    0,        0,      1, 0,        0,        0,      0, 1};
    std::ranges::copy(matrix, node.output().as<float>());
  }

 private:
  model::CustomOptions options_;
  std::vector<int64_t> subset_;
  int64_t left_ = 0;
  int64_t right_ = 0;
  float target_angle_ = 0;
  Point size_{};
  Point margin_{};
};

class TransformTensor final : public Kernel {
 public:
  void infer(Node& node) override {
    expect_operands(node, 2, 4);
    const model::CustomOptions options(node.source().custom_options);
    node.output().shape = {1, options.integer("output_height"), options.integer("output_width"), node.input().shape[3]};
  }

  void eval(Node& node) override {
    const Shape& shape = node.output().shape;
    auto* pixel = node.output().as<float>();
    for (int y = 0; y < shape[1]; ++y) {
      for (int x = 0; x < shape[2]; ++x, pixel += shape[3]) {
        // The matrix maps pixels' centres.
        const Point centre = transformed(node.input(1).as<float>(), {x + 0.5F, y + 0.5F});
        sample(node.input(0), {centre.x - 0.5F, centre.y - 0.5F}, pixel);
      }
    }
  }

 private:
  // Zeros outside the image.
  static void sample(const Tensor& image, Point at, float* pixel) {
    const int64_t height = image.shape[1];
    const int64_t width = image.shape[2];
    const int64_t channels = image.shape[3];
    if (!(at.x >= 0 && at.y >= 0 && at.x <= static_cast<double>(width - 1) &&
          at.y <= static_cast<double>(height - 1))) {
      std::fill_n(pixel, channels, 0.0F);
      return;
    }
    const auto x = static_cast<int64_t>(at.x);
    const auto y = static_cast<int64_t>(at.y);
    const Point share{at.x - static_cast<float>(x), at.y - static_cast<float>(y)};
    const float* upper = image.as<float>() + (y * width + x) * channels;
    const float* lower = upper + (y + 1 < height ? width * channels : 0);
    const int64_t next = x + 1 < width ? channels : 0;
    for (int64_t c = 0; c < channels; ++c) {
      const float above = (1 - share.x) * upper[c] + share.x * upper[c + next];
      const float below = (1 - share.x) * lower[c] + share.x * lower[c + next];
      pixel[c] = (1 - share.y) * above + share.y * below;
    }
  }
};

class TransformLandmarks final : public Kernel {
 public:
  void infer(Node& node) override {
    expect_operands(node, 2, 3);
    const Shape& shape = node.output().shape = node.input().shape;
    FL_CHECK(shape[2] == 2 || shape[2] == 3, "the landmarks have shape ", shape, "; expected 2 or 3 coordinates");
  }

  void eval(Node& node) override {
    Tensor& output = node.output();
    output.assign(node.input(0));
    for (int64_t i = 0; i < output.elements(); i += output.shape[2]) {
      float* landmark = output.as<float>() + i;
      const Point point = transformed(node.input(1).as<float>(), {landmark[0], landmark[1]});
      landmark[0] = point.x;
      landmark[1] = point.y;
    }
  }
};

constexpr KernelTraits kTraits{.types = "float32", .custom = true};
const bool kRegistered = register_kernel<LandmarksToMatrix>("Landmarks2TransformMatrix", kTraits) &&
                         register_kernel<TransformTensor>("TransformTensorBilinear", kTraits) &&
                         register_kernel<TransformLandmarks>("TransformLandmarks", kTraits);

}  // namespace
}  // namespace fastlite::kernels
