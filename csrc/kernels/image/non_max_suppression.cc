#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/support/box.h"
#include "kernels/support/checks.h"
#include "steps/inner_step.h"

namespace fastlite::kernels {
namespace {

enum Input { kBoxes, kScores, kMostSelected, kOverlapThreshold, kScoreThreshold, kSigma };

constexpr int kSelected = -1;

struct Candidate {
  int box;
  float score;
  int compared;  // with this many of the selected boxes; or kSelected

  bool operator<(const Candidate& other) const { return score < other.score; }
};

// V5 also lowers the scores of boxes that overlap less than the threshold (Soft-NMS), and gives the scores.
class NonMaxSuppression final : public Kernel {
 public:
  explicit NonMaxSuppression(bool soft) : soft_(soft) {}

  void infer(Node& node) override {
    node.expect_counts(soft_ ? 6 : 5, soft_ ? 3 : 2);
    for (int i = 0; i < node.input_count(); ++i) {
      const Tensor& input = node.input(i);
      expect_type(input, {i == kMostSelected ? DType::kInt32 : DType::kFloat32}, text("input ", i));
      FL_CHECK(i <= kScores || input.elements() == 1, "input ", i, " has shape ", input.shape, "; expected a scalar");
    }
    expect_rank(node.input(kScores), 1, "the score tensor");
    expect_shape(node.input(kBoxes), {node.input(kScores).shape[0], 4}, "the box tensor");
    Tensor& count = *node.outputs().back();
    node.output(0).type = count.type = DType::kInt32;
    if (soft_) node.output(1).type = DType::kFloat32;
    if (!node.require_values({kMostSelected})) return;
    const int64_t most = node.input(kMostSelected).integer();
    FL_CHECK(most >= 0, "max_output_size is ", most, "; expected at least 0");
    for (Tensor* output : node.outputs()) output->shape = {most};
    count.shape = {};
  }

  void prepare(Node& node) override {
    const auto boxes = static_cast<size_t>(node.input(kScores).elements());
    steps::ScratchLayout layout;
    heap_ = layout.add(boxes * sizeof(Candidate));
    selected_ = layout.add(boxes * sizeof(Box));
    node.request_scratch(layout.bytes());
  }

  void eval(Node& node) override {
    const float most_overlap = *node.input(kOverlapThreshold).as<float>();
    const float lowest_score = *node.input(kScoreThreshold).as<float>();
    const float sigma = soft_ ? *node.input(kSigma).as<float>() : 0;
    FL_CHECK(sigma >= 0, "soft_nms_sigma is ", sigma, "; expected at least 0");
    const float decay = sigma > 0 ? -0.5F / sigma : 0;
    for (Tensor* output : node.outputs()) std::memset(output->data, 0, output->bytes);

    auto* const heap = steps::area<Candidate>(node.scratch(), heap_);
    Candidate* end = heap;
    const auto push = [&](const Candidate& candidate) {
      if (!(candidate.score > lowest_score)) return;
      *end++ = candidate;
      std::push_heap(heap, end);
    };
    const std::span<const float> scores = node.input(kScores).values<float>();
    for (int box = 0; box < std::ssize(scores); ++box) push({box, scores[box], 0});

    Box* const selected = steps::area<Box>(node.scratch(), selected_);
    int count = 0;
    while (end != heap && count < node.output(0).shape[0]) {
      std::pop_heap(heap, end);
      Candidate next = *--end;
      if (next.compared == kSelected) continue;
      const float score_before = next.score;
      const Box box = node.input(kBoxes).as<Box>()[next.box].upright();
      bool suppressed = false;
      for (int other = count - 1; other >= next.compared && !suppressed; --other) {
        const float overlap = intersection_over_union(box, selected[other]);
        if (sigma > 0 && overlap > 0) next.score *= std::exp(decay * overlap * overlap);
        suppressed = overlap >= most_overlap || next.score <= lowest_score;
      }
      if (suppressed) continue;
      next.compared = count;
      if (next.score == score_before) {
        node.output(0).as<int32_t>()[count] = next.box;
        if (soft_) node.output(1).as<float>()[count] = next.score;
        selected[count++] = box;
        // It passes through the heap once more, so that equal scores come out in LiteRT's order.
        next.compared = kSelected;
      }
      push(next);
    }
    *node.outputs().back()->as<int32_t>() = count;
  }

 private:
  bool soft_;
  size_t heap_ = 0;
  size_t selected_ = 0;
};

const bool kRegistered = register_kernel<NonMaxSuppression, false>("NON_MAX_SUPPRESSION_V4", {.types = "float32"}) &&
                         register_kernel<NonMaxSuppression, true>("NON_MAX_SUPPRESSION_V5", {.types = "float32"});

}  // namespace
}  // namespace fastlite::kernels
