// The operators of object detectors.

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <vector>

#include "flex/attributes.h"
#include "kernels/support/box.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::flex {
namespace {

using kernels::Box;
using kernels::expect_rank;
using kernels::expect_shape;
using kernels::expect_type;

class CropAndResize final : public Kernel {
 public:
  explicit CropAndResize(const Node& node) {
    Attributes attributes(node.source());
    nearest_ = attributes.string("method", "bilinear") == "nearest";
    outside_ = attributes.real("extrapolation_value", 0);
  }

  void infer(Node& node) override {
    node.expect_counts(4, 1);
    for (const Tensor* tensor : {&node.input(0), &node.input(1), &node.output()}) {
      expect_type(*tensor, {DType::kFloat32}, "an operand");
    }
    const Shape& images = node.input(0).shape;
    expect_rank(node.input(0), 4, "the image");
    FL_CHECK(images[1] > 0 && images[2] > 0, "the images have shape ", images, ", with no pixel");
    kernels::expect_indices(node.input(2), "the boxes' indices");
    const int64_t count = node.input(2).elements();
    if (count > 0) expect_shape(node.input(1), {count, 4}, "the tensor of boxes");
    kernels::expect_indices(node.input(3), 2, "the crop size");
    if (!node.require_values({3})) return;
    const steps::Indices size = kernels::indices_of(node.input(3));
    FL_CHECK(size[0] > 0 && size[1] > 0, "the crop size is ", size);
    node.output().shape = {count, size[0], size[1], images[3]};
  }

  void eval(Node& node) override {
    const Shape& images = node.input(0).shape;
    const Shape& crops = node.output().shape;
    const int64_t channels = images[3];
    if (node.output().elements() == 0) return;
    float* __restrict output = node.output().as<float>();
    std::vector<Sample> columns(crops[2]);
    for (int crop = 0; crop < crops[0]; ++crop) {
      const int64_t index = kernels::indices_of(node.input(2))[crop];
      FL_CHECK(index >= 0 && index < images[0], "box ", crop, " is of image ", index, ", but there are ", images[0]);
      const float* image = node.input(0).as<float>() + index * images.elements(1, 4);
      const Box box = node.input(1).as<Box>()[crop];
      for (int x = 0; x < crops[2]; ++x) columns[x] = sample(box.left, box.right, x, crops[2], images[2]);
      for (int y = 0; y < crops[1]; ++y) {
        const Sample row = sample(box.top, box.bottom, y, crops[1], images[1]);
        const float* upper = image + row.low * images[2] * channels;
        const float* lower = image + row.high * images[2] * channels;
        for (const Sample& column : columns) {
          const int64_t left = column.low * channels;
          const int64_t right = column.high * channels;
          if (!row.inside || !column.inside) {
            std::fill_n(output, channels, outside_);
          } else if (nearest_) {
            std::copy_n(upper + left, channels, output);
          } else {
            for (int64_t i = 0; i < channels; ++i) {
              output[i] =
                  row.mix(column.mix(upper[left + i], upper[right + i]), column.mix(lower[left + i], lower[right + i]));
            }
          }
          output += channels;
        }
      }
    }
  }

 private:
  struct Sample {
    bool inside = false;
    int64_t low = 0;
    int64_t high = 0;
    float weight = 0;

    float mix(float a, float b) const { return a + (b - a) * weight; }
  };

  // Along one axis. The order of the arithmetic is TensorFlow's, since it decides whether an edge is inside.
  Sample sample(float from, float to, int output, int outputs, int inputs) const {
    const auto last = static_cast<float>(inputs - 1);
    const float place =
        outputs > 1 ? from * last + static_cast<float>(output) * ((to - from) * last / static_cast<float>(outputs - 1))
                    : 0.5F * (from + to) * last;
    if (std::isnan(place) || place < 0 || place > last) return {};
    const auto pixel = [&](float whole) { return std::min<int64_t>(static_cast<int64_t>(whole), inputs - 1); };
    return {true, pixel(nearest_ ? std::round(place) : std::floor(place)), pixel(std::ceil(place)),
            place - std::floor(place)};
  }

  bool nearest_;
  float outside_;
};

// Suppresses within each class, and keeps the best of all classes.
class CombinedSuppression final : public Kernel {
 public:
  explicit CombinedSuppression(const Node& node) {
    Attributes attributes(node.source());
    pads_per_class_ = attributes.boolean("pad_per_class");
    clips_ = attributes.boolean("clip_boxes", true);
  }

  void infer(Node& node) override {
    node.expect_counts(6, 4);
    for (const int input : {0, 1}) expect_type(node.input(input), {DType::kFloat32}, "an input");
    for (const int output : {0, 1, 2}) expect_type(node.output(output), {DType::kFloat32}, "an output");
    expect_type(node.output(3), {DType::kInt32}, "the count");
    for (const int input : {4, 5}) kernels::expect_one_value(node.input(input), node.input(0), "a threshold");
    expect_rank(node.input(0), 4, "the tensor of boxes");
    expect_rank(node.input(1), 3, "the tensor of scores");
    const Shape& scores = node.input(1).shape;
    expect_shape(node.input(0), {scores[0], scores[1], node.input(0).shape[2] == 1 ? 1 : scores[2], 4},
                 "the tensor of boxes");
    if (!node.require_values({2, 3})) return;
    per_class_ = node.input(2).integer();
    int64_t total = node.input(3).integer();
    FL_CHECK(per_class_ > 0 && total > 0, "the limits are ", per_class_, " for each class and ", total, " in all");
    if (pads_per_class_) total = std::min(total, std::min<int64_t>(per_class_, INT32_MAX) * scores[2]);
    node.output(0).shape = {scores[0], total, 4};
    node.output(1).shape = node.output(2).shape = {scores[0], total};
    node.output(3).shape = {scores[0]};
  }

  void eval(Node& node) override {
    const int64_t room = node.output(1).shape[1];
    for (int output = 0; output < 3; ++output) std::ranges::fill(node.output(output).values<float>(), 0.0F);
    for (int64_t image = 0; image < node.output(3).elements(); ++image) {
      const std::vector<Candidate> kept = detect(node, image, room);
      node.output(3).as<int32_t>()[image] = static_cast<int32_t>(kept.size());
      for (int64_t i = 0; i < std::ssize(kept); ++i) {
        const Box& box = *kept[i].box;
        const auto clip = [&](float edge) { return clips_ ? std::clamp(edge, 0.0F, 1.0F) : edge; };
        node.output(0).as<Box>()[image * room + i] = {clip(box.top), clip(box.left), clip(box.bottom), clip(box.right)};
        node.output(1).as<float>()[image * room + i] = kept[i].score;
        node.output(2).as<float>()[image * room + i] = static_cast<float>(kept[i].label);
      }
    }
  }

 private:
  struct Candidate {
    float score;
    int label;
    const Box* box;
  };

  // Takes all classes' candidates in one order of score, which lets it stop once the output is full.
  std::vector<Candidate> detect(const Node& node, int64_t image, int64_t room) const {
    const int64_t boxes = node.input(1).shape[1];
    const int classes = node.input(1).shape[2];
    const int64_t per_box = node.input(0).shape[2];
    const float most_overlap = *node.input(4).as<float>();
    const float least_score = *node.input(5).as<float>();
    std::vector<Candidate> heap;
    for (int64_t box = image * boxes; box < (image + 1) * boxes && classes > 0; ++box) {
      const float* scores = node.input(1).as<float>() + box * classes;
      for (int label = 0; label < classes; ++label) {
        if (scores[label] > least_score) {
          heap.push_back({scores[label], label, node.input(0).as<Box>() + box * per_box + (per_box > 1 ? label : 0)});
        }
      }
    }
    const auto is_worse = [](const Candidate& a, const Candidate& b) {
      return a.score != b.score ? a.score < b.score : std::tie(a.box, a.label) > std::tie(b.box, b.label);
    };
    std::ranges::make_heap(heap, is_worse);
    std::vector<Candidate> kept;
    std::map<int, std::vector<Box>> by_class;
    for (; !heap.empty() && std::ssize(kept) < room; heap.pop_back()) {
      std::ranges::pop_heap(heap, is_worse);
      std::vector<Box>& others = by_class[heap.back().label];
      const Box box = heap.back().box->upright();
      const auto hides = [&](const Box& other) { return kernels::intersection_over_union(box, other) > most_overlap; };
      if (std::ssize(others) >= per_class_ || std::ranges::any_of(others, hides)) continue;
      others.push_back(box);
      kept.push_back(heap.back());
    }
    return kept;
  }

  bool pads_per_class_;
  bool clips_;
  int64_t per_class_ = 0;
};

constexpr KernelTraits kTraits{.types = "float32", .custom = true};
const bool kRegistered = register_kernel<CropAndResize>("FlexCropAndResize", kTraits) &&
                         register_kernel<CombinedSuppression>("FlexCombinedNonMaxSuppression", kTraits);

}  // namespace
}  // namespace fastlite::flex
