#include <array>
#include <bit>
#include <initializer_list>
#include <span>

#include "bindings/arrays.h"
#include "bindings/graph.h"

namespace fastlite::bindings {
namespace {

// Each list follows its enum.
constexpr std::array kUnaryNames{"abs",        "cast", "ceil",        "clamp",    "convert",   "cos",
                                 "elu",        "exp",  "floor",       "gelu",     "gelu_tanh", "hard_swish",
                                 "leaky_relu", "log",  "logical_not", "logistic", "neg",       "round",
                                 "rsqrt",      "sign", "sin",         "sqrt",     "square",    "tanh"};
constexpr std::array kBinaryNames{
    "add",        "sub",        "mul",       "div",           "maximum", "minimum", "squared_difference",
    "pow",        "prelu",      "floor_div", "floor_mod",     "atan2",   "equal",   "not_equal",
    "less",       "less_equal", "greater",   "greater_equal", "and",     "or",      "xor",
    "shift_left", "shift_right"};
constexpr std::array kReduceNames{"mean", "sum", "product", "max", "min", "any", "all", "arg_max", "arg_min"};
constexpr std::array kPoolNames{"average", "max", "l2"};
constexpr std::array kResizeNames{"bilinear", "nearest"};
constexpr std::array kPadNames{"constant", "reflect", "symmetric"};
static_assert(kUnaryNames.size() == static_cast<size_t>(UnaryKind::kTanh) + 1);
static_assert(kBinaryNames.size() == static_cast<size_t>(BinaryKind::kShiftRight) + 1);
static_assert(kReduceNames.size() == static_cast<size_t>(ReduceKind::kArgMin) + 1);

using Description = std::pair<std::string_view, py::dict>;

class Describer {
 public:
  explicit Describer(const ir::Op& op) : rank_(op.input().shape.rank()) {}

  Description operator()(const ir::Conv& a) const { return {"Conv", windowed(a, {{"groups", py::int_(a.groups)}})}; }
  Description operator()(const ir::DepthwiseConv& a) const {
    return {"DepthwiseConv", windowed(a, {{"multiplier", py::int_(a.multiplier)}})};
  }
  Description operator()(const ir::TransposeConv& a) const { return {"TransposeConv", windowed(a, {})}; }
  Description operator()(const ir::FullyConnected& a) const {
    return {"FullyConnected", dict({{"clamp", range(a.clamp)}, {"asymmetric_inputs", py::bool_(a.asymmetric_inputs)}})};
  }
  Description operator()(const ir::BatchMatMul& a) const {
    return {"BatchMatMul", dict({{"transpose_a", py::bool_(a.transpose_a)},
                                 {"transpose_b", py::bool_(a.transpose_b)},
                                 {"asymmetric_inputs", py::bool_(a.asymmetric_inputs)}})};
  }
  Description operator()(const ir::Pool& a) const { return {"Pool", windowed(a, {kind(kPoolNames, a.kind)})}; }
  Description operator()(const ir::Resize& a) const {
    return {"Resize", dict({kind(kResizeNames, a.kind),
                            {"align_corners", py::bool_(a.align_corners)},
                            {"half_pixel_centers", py::bool_(a.half_pixel_centers)}})};
  }
  Description operator()(const ir::Unary& a) const {
    return {"Unary", dict({kind(kUnaryNames, a.kind), {"clamp", range(a.clamp)}, {"slope", py::float_(a.slope)}})};
  }
  Description operator()(const ir::Binary& a) const {
    return {"Binary", dict({kind(kBinaryNames, a.kind), {"clamp", range(a.clamp)}})};
  }
  Description operator()(const ir::Select& /*a*/) const { return {"Select", {}}; }
  Description operator()(const ir::Reduce& a) const {
    py::list axes;
    for (uint32_t rest = a.axes; rest != 0; rest &= rest - 1) axes.append(std::countr_zero(rest));
    return {"Reduce", dict({kind(kReduceNames, a.kind), {"axes", py::tuple(axes)}})};
  }
  Description operator()(const ir::Softmax& a) const {
    return {"Softmax", dict({{"beta", py::float_(a.beta)}, {"log", py::bool_(a.log)}})};
  }
  Description operator()(const ir::Attention& a) const {
    return {"Attention", dict({{"scale", py::float_(a.scale)}, {"cap", py::float_(a.cap)}})};
  }
  Description operator()(const ir::Tile& /*a*/) const { return {"Tile", {}}; }
  Description operator()(const ir::Reshape& /*a*/) const { return {"Reshape", {}}; }
  Description operator()(const ir::Transpose& a) const {
    return {"Transpose", dict({{"permutation", per_axis(a.permutation)}})};
  }
  Description operator()(const ir::Concat& a) const {
    return {"Concat", dict({{"axis", py::int_(a.axis)}, {"stacks", py::bool_(a.stacks)}})};
  }
  Description operator()(const ir::Split& a) const {
    return {"Split", dict({{"axis", py::int_(a.axis)}, {"unstacks", py::bool_(a.unstacks)}})};
  }
  Description operator()(const ir::Slice& a) const {
    return {"Slice", dict({{"begin", per_axis(a.begin)}, {"stride", per_axis(a.stride)}, {"size", int_tuple(a.size)}})};
  }
  Description operator()(const ir::Pad& a) const {
    return {"Pad", dict({kind(kPadNames, a.kind), {"before", per_axis(a.before)}, {"after", per_axis(a.after)}})};
  }
  Description operator()(const ir::Gather& a) const {
    return {"Gather", dict({{"axis", py::int_(a.axis)}, {"batch_dims", py::int_(a.batch_dims)}})};
  }
  Description operator()(const ir::UpdateSlice& a) const {
    return {"UpdateSlice", dict({{"clamps", py::bool_(a.clamps)}})};
  }
  Description operator()(const ir::DepthToSpace& a) const {
    return {"DepthToSpace", dict({{"block", py::int_(a.block)}})};
  }
  Description operator()(const ir::SpaceToDepth& a) const {
    return {"SpaceToDepth", dict({{"block", py::int_(a.block)}})};
  }
  Description operator()(const ir::SpaceToBatch& a) const { return {"SpaceToBatch", blocks(a)}; }
  Description operator()(const ir::BatchToSpace& a) const { return {"BatchToSpace", blocks(a)}; }

 private:
  using Member = std::pair<const char*, py::object>;

  [[gnu::noinline]] static py::dict dict(std::initializer_list<Member> members) {
    py::dict result;
    for (const auto& [name, value] : members) result[name] = value;
    return result;
  }
  template <typename Kind>
  static Member kind(std::span<const char* const> names, Kind value) {
    return {"kind", py::str(names[static_cast<size_t>(value)])};
  }
  static py::tuple range(const FloatRange& clamp) { return py::make_tuple(clamp.min, clamp.max); }
  py::tuple per_axis(const ir::PerAxis& values) const { return int_tuple(std::span(values).first(rank_)); }

  // Windows and blocks become one (y, x) pair for each of their members.
  template <typename Attributes>
  static py::dict windowed(const Attributes& a, std::initializer_list<Member> others) {
    py::dict members = dict(others);
    members["size"] = pair(a.y.size, a.x.size);
    members["stride"] = pair(a.y.stride, a.x.stride);
    members["dilation"] = pair(a.y.dilation, a.x.dilation);
    members["before"] = pair(a.y.before, a.x.before);
    members["after"] = pair(a.y.after, a.x.after);
    members["clamp"] = range(a.clamp);
    return members;
  }
  static py::dict blocks(const ir::SpatialBlocks& a) {
    return dict({{"block", pair(a.y.block, a.x.block)},
                 {"before", pair(a.y.before, a.x.before)},
                 {"after", pair(a.y.after, a.x.after)}});
  }
  static py::tuple pair(int y, int x) { return py::make_tuple(y, x); }

  size_t rank_;
};

}  // namespace

Description describe_lowered(const ir::Op& op) { return std::visit(Describer(op), op.attributes); }

}  // namespace fastlite::bindings
