#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <tuple>

#include "compute/reduction/row_maxima.h"
#include "kernels/support/box.h"
#include "kernels/support/checks.h"
#include "model/custom_options.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

enum Input { kEncodings, kScores, kAnchors };
enum Output { kOutBoxes, kOutClasses, kOutScores, kOutCount };

constexpr int kEveryClass = -1;

// A box with one class, or with its best score standing for all of its classes.
struct Candidate {
  float score;
  int label;
  int box;
};

// For a heap whose top has the highest score, and among equals the lowest label and then the lowest box.
constexpr auto kRanksLower = [](const Candidate& a, const Candidate& b) {
  return std::tie(a.score, b.label, b.box) < std::tie(b.score, a.label, a.box);
};

struct Detection {
  Candidate candidate;
  Box box;
};

template <typename T>
float real_value(const Tensor& tensor, T stored) {
  if constexpr (std::is_same_v<T, float>) return stored;
  return static_cast<float>(stored - tensor.zero_point()) * tensor.scale();
}

float real_at(const Tensor& tensor, int64_t index) {
  if (tensor.type == DType::kUInt8) return real_value(tensor, tensor.as<uint8_t>()[index]);
  if (tensor.type == DType::kInt8) return real_value(tensor, tensor.as<int8_t>()[index]);
  return tensor.as<float>()[index];
}

// Decodes an SSD's boxes and suppresses the overlapping ones. Candidates leave a heap in order of score, so only the
// few that are looked at get decoded and dequantized.
class DetectionPostProcess final : public Kernel {
 public:
  explicit DetectionPostProcess(const Node& node) {
    const model::CustomOptions options(node.source().custom_options);
    const auto count = [&](const char* name, int64_t lowest, std::optional<int64_t> fallback = {}) {
      const int64_t value = options.integer(name, fallback);
      FL_CHECK(value >= lowest && value <= INT32_MAX, name, " is ", value, "; expected at least ", lowest);
      return static_cast<int>(value);
    };
    regular_ = options.boolean("use_regular_nms");
    classes_ = count("num_classes", 1);
    most_detections_ = count("max_detections", 0);
    labels_per_box_ = count("max_classes_per_detection", 1, 1);
    most_per_class_ = count("detections_per_class", regular_ ? 1 : 0, 100);
    lowest_score_ = static_cast<float>(options.real("nms_score_threshold", 0));
    most_overlap_ = static_cast<float>(options.real("nms_iou_threshold"));
    FL_CHECK(most_overlap_ > 0 && most_overlap_ <= 1, "nms_iou_threshold is ", most_overlap_,
             "; expected a value in (0, 1]");
    std::ranges::transform(std::array{"y_scale", "x_scale", "h_scale", "w_scale"}, scales_.begin(),
                           [&](const char* name) { return static_cast<float>(options.real(name)); });
  }

  void infer(Node& node) override {
    node.expect_counts(3, 4);
    for (const auto& [index, role] :
         {std::pair{kEncodings, "the box tensor"}, {kScores, "the score tensor"}, {kAnchors, "the anchor tensor"}}) {
      expect_type(node.input(index), {DType::kFloat32, DType::kUInt8, DType::kInt8}, role);
      if (is_8bit(node.input(index).type)) expect_quantized(node.input(index), role);
      expect_rank(node.input(index), index == kAnchors ? 2 : 3, role);
    }
    const Shape& encodings = node.input(kEncodings).shape;
    const Shape& scores = node.input(kScores).shape;
    const Shape& anchors = node.input(kAnchors).shape;
    FL_CHECK(encodings[0] == 1 && encodings[2] >= 4, "the boxes have shape ", encodings,
             "; expected a batch of 1, and at least 4 values for each box");
    boxes_ = encodings[1];
    background_ = scores[2] - classes_;
    FL_CHECK(scores[0] == 1 && scores[1] == boxes_ && (background_ == 0 || background_ == 1), "the scores have shape ",
             scores, ", which does not fit ", boxes_, " boxes and ", classes_, " classes");
    FL_CHECK(anchors[0] >= boxes_ && anchors[1] == 4, "the anchors have shape ", anchors, "; expected ",
             Shape{boxes_, 4});

    // Converters leave any type on these outputs, and LiteRT replaces it.
    for (Tensor* output : node.outputs()) output->type = DType::kFloat32;
    const int64_t rows = int64_t{most_detections_} * labels_per_box_;
    node.output(kOutBoxes).shape = {1, rows, 4};
    node.output(kOutClasses).shape = node.output(kOutScores).shape = {1, rows};
    node.output(kOutCount).shape = {1};
  }

  void prepare(Node& node) override {
    const size_t candidates = static_cast<size_t>(boxes_) * (regular_ ? classes_ : 1);
    steps::ScratchLayout layout;
    maxima_ = layout.add(boxes_ * sizeof(float));
    heap_ = layout.add(candidates * sizeof(Candidate));
    detections_ = layout.add(std::min<size_t>(candidates, most_detections_) * sizeof(Detection));
    labels_ = layout.add(classes_ * sizeof(int));
    node.request_scratch(layout.bytes());
  }

  void eval(Node& node) override {
    const std::span<const Detection> detections = select(node);
    for (Tensor* output : node.outputs()) std::memset(output->data, 0, output->bytes);
    *node.output(kOutCount).as<float>() = static_cast<float>(detections.size());
    for (int64_t i = 0; i < std::ssize(detections); ++i) {
      const Detection& detection = detections[i];
      if (regular_) {
        write(node, i, detection, detection.candidate.label);
      } else {
        int64_t row = i * labels_per_box_;
        for (const int label : best_labels(node, detection.candidate.box)) write(node, row++, detection, label);
      }
    }
  }

 private:
  float score(const Node& node, int box, int label) const {
    return real_at(node.input(kScores), int64_t{box} * (background_ + classes_) + background_ + label);
  }

  // Writes a candidate for each box that has a score worth keeping, and returns the end.
  template <typename T>
  Candidate* list_boxes(const Node& node, Candidate* end) const {
    const Tensor& scores = node.input(kScores);
    T* maxima = steps::area<T>(node.scratch(), maxima_);
    compute::row_maxima(scores.as<T>() + background_, boxes_, background_ + classes_, classes_, maxima);
    for (int box = 0; box < boxes_; ++box) {
      const float best = real_value(scores, maxima[box]);
      if (best >= lowest_score_) *end++ = {best, kEveryClass, box};
    }
    return end;
  }

  Box decode(const Node& node, int box) const {
    const Tensor& encodings = node.input(kEncodings);
    const auto offset = [&](int i) -> double {
      return double{real_at(encodings, int64_t{box} * encodings.shape[2] + i)} / scales_[i];
    };
    const auto anchor = [&](int i) -> double { return real_at(node.input(kAnchors), int64_t{box} * 4 + i); };
    const auto y = static_cast<float>(offset(0) * anchor(2) + anchor(0));
    const auto x = static_cast<float>(offset(1) * anchor(3) + anchor(1));
    const auto half_height = static_cast<float>(0.5 * std::exp(offset(2)) * anchor(2));
    const auto half_width = static_cast<float>(0.5 * std::exp(offset(3)) * anchor(3));
    FL_CHECK(!(half_height < 0 || half_width < 0), "anchor ", box, " has the negative size ", anchor(2), " by ",
             anchor(3));
    return {y - half_height, x - half_width, y + half_height, x + half_width};
  }

  bool survives(const Detection& next, std::span<const Detection> earlier) const {
    int of_its_class = 0;
    for (const Detection& other : earlier) {
      if (other.candidate.label != next.candidate.label) continue;
      if (intersection_over_union(other.box, next.box) > most_overlap_) return false;
      ++of_its_class;
    }
    return !regular_ || of_its_class < most_per_class_;
  }

  std::span<const Detection> select(const Node& node) const {
    auto* const heap = steps::area<Candidate>(node.scratch(), heap_);
    const DType type = node.input(kScores).type;
    Candidate* end = type == DType::kFloat32 ? list_boxes<float>(node, heap)
                     : type == DType::kUInt8 ? list_boxes<uint8_t>(node, heap)
                                             : list_boxes<int8_t>(node, heap);
    std::make_heap(heap, end, kRanksLower);

    auto* const detections = steps::area<Detection>(node.scratch(), detections_);
    size_t count = 0;
    while (end != heap && count < static_cast<size_t>(most_detections_)) {
      std::pop_heap(heap, end, kRanksLower);
      const Candidate top = *--end;
      if (regular_ && top.label == kEveryClass) {
        for (int label = 0; label < classes_; ++label) {
          *end = {score(node, top.box, label), label, top.box};
          if (end->score >= lowest_score_) std::push_heap(heap, ++end, kRanksLower);
        }
      } else if (const Detection next{top, decode(node, top.box)}; survives(next, {detections, count})) {
        detections[count++] = next;
      }
    }
    return {detections, count};
  }

  std::span<const int> best_labels(const Node& node, int box) const {
    const std::span labels(steps::area<int>(node.scratch(), labels_), classes_);
    const int count = std::min(labels_per_box_, classes_);
    std::iota(labels.begin(), labels.end(), 0);
    std::partial_sort(labels.begin(), labels.begin() + count, labels.end(),
                      [&](int a, int b) { return score(node, box, a) > score(node, box, b); });
    return labels.first(count);
  }

  void write(const Node& node, int64_t row, const Detection& detection, int label) const {
    node.output(kOutBoxes).as<Box>()[row] = detection.box;
    node.output(kOutClasses).as<float>()[row] = static_cast<float>(label);
    node.output(kOutScores).as<float>()[row] = score(node, detection.candidate.box, label);
  }

  bool regular_;  // each class is suppressed on its own
  int classes_;
  int most_detections_;
  int labels_per_box_;
  int most_per_class_;
  float lowest_score_;
  float most_overlap_;
  std::array<float, 4> scales_{};

  int boxes_ = 0;
  int background_ = 0;  // columns of the scores before the first class

  // Offsets in the scratch.
  size_t maxima_ = 0;
  size_t heap_ = 0;
  size_t detections_ = 0;
  size_t labels_ = 0;
};

const bool kRegistered = register_kernel<DetectionPostProcess>("TFLite_Detection_PostProcess",
                                                               {.types = "float32 int8 uint8", .custom = true});

}  // namespace
}  // namespace fastlite::kernels
