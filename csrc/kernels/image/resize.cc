#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/support/checks.h"
#include "kernels/support/lowered_kernel.h"

namespace fastlite::kernels {
namespace {

using Kind = ir::Resize::Kind;

class Resize final : public LoweredKernel {
 public:
  Resize(const Node& node, Kind kind)
      : resize_{kind, node.options().boolean("align_corners"), node.options().boolean("half_pixel_centers")} {}

  void infer(Node& node) override {
    node.expect_counts(2, 1);
    const Tensor& input = node.input();
    expect_rank(input, 4, "the input");
    if (resize_.kind == Kind::kBilinear) {
      expect_type(input, {DType::kFloat32, DType::kInt8, DType::kUInt8, DType::kInt16}, "the input");
    }
    FL_CHECK(element_bits(input.type) >= 8 && input.type != DType::kResource, "cannot resize a tensor of type ",
             input.type);
    expect_same_type(input, node.output());
    expect_type(node.input(1), {DType::kInt32}, "the size");
    expect_shape(node.input(1), {2}, "the size");
    FL_CHECK(resize_.kind == Kind::kNearest || !resize_.align_corners || !resize_.half_pixel_centers,
             "align_corners and half_pixel_centers cannot both be set");
    if (!node.require_values({1})) return;

    const std::vector<int64_t> size = node.input(1).integers();
    const int64_t smallest = resize_.kind == Kind::kNearest ? 0 : 1;
    FL_CHECK(size[0] >= smallest && size[1] >= smallest, "cannot resize to ", size[0], " by ", size[1], " pixels");
    node.output().shape = {input.shape[0], size[0], size[1], input.shape[3]};
    FL_CHECK(input.elements() > 0 || node.output().elements() == 0, "the input has shape ", input.shape,
             ", with no pixel to resize");
  }

  std::optional<ir::Op> lower(const Node& node) const override { return make_op(node, resize_); }

 private:
  ir::Resize resize_;
};

const bool kBilinear =
    register_kernel<Resize, Kind::kBilinear>("RESIZE_BILINEAR", {.types = "float32 int8 uint8 int16"});
const bool kNearest = register_kernel<Resize, Kind::kNearest>(
    "RESIZE_NEAREST_NEIGHBOR", {.types = "float32 float16 int8 uint8 int16 uint16 int32 bool"});

}  // namespace
}  // namespace fastlite::kernels
