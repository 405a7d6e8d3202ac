// The operators on lists that stay lists.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/interrupt.h"
#include "compute/reduction/accumulate.h"
#include "flex/attributes.h"
#include "flex/kernels/list.h"
#include "kernels/support/checks.h"
#include "kernels/support/elements.h"

namespace fastlite::flex {
namespace {

std::shared_ptr<Tensor> new_item(DType type) {
  auto item = std::make_shared<Tensor>();
  item->type = type;
  item->storage = Storage::kDynamic;
  return item;
}

std::shared_ptr<Tensor> copy_of(const Tensor& tensor) {
  auto item = new_item(tensor.type);
  item->assign(tensor);
  return item;
}

// An element_shape operand: a vector, or the scalar -1 where even the rank is open.
std::optional<Sizes> sizes_in(const Tensor& operand) {
  kernels::expect_rank(operand, 0, 1, "the element shape");
  return operand.shape.rank() == 0 ? std::nullopt : std::optional(operand.integers());
}

Shape known_shape(const std::optional<Sizes>& sizes) {
  FL_CHECK(sizes && all_known(sizes), "an item was never set, and nothing tells its shape");
  return Shape(*sizes);
}

// The one shape of all items.
Shape common_shape(const List& list, const Tensor& operand) {
  std::optional<Sizes> sizes = merged(list.item_sizes(), sizes_in(operand));
  list.for_each([&](int64_t, const Tensor& item) { sizes = merged(sizes, sizes_of(item.shape)); });
  return known_shape(sizes);
}

// Fills a tensor from items, which are placed by their first element. What none covers is zero.
class Joiner {
 public:
  Joiner(Tensor& output, DType type, const Shape& shape) : output_(output) {
    FL_CHECK(output.type == type, "the list holds ", type, ", but the output has type ", output.type);
    FL_CHECK(type == DType::kString || kernels::has_whole_bytes(type), "items of type ", type, " cannot be joined");
    kernels::give_shape(output, shape);
    room_ = joined_.room(output);
    std::fill_n(room_, byte_size(kernels::unpacked_type(type), shape), std::byte{0});
  }

  void place(int64_t first, const Tensor& item) {
    const size_t size = kernels::unpacked_size(item.type);
    std::copy_n(item_.read(item), item.elements() * size, room_ + first * size);
  }
  void finish() { joined_.store(output_); }

 private:
  Tensor& output_;
  std::byte* room_;
  kernels::Elements joined_;
  kernels::Elements item_;
};

// Cuts items from a tensor, one after another.
class Cutter {
 public:
  explicit Cutter(const Tensor& whole) : whole_(whole) {
    kernels::expect_rank(whole, 1, kMaxRank, "the tensor");
    elements_ = unpacked_.read(whole);
  }

  Shape row_shape() const {
    Shape shape = whole_.shape;
    shape.erase(0);
    return shape;
  }

  List::Item next(const Shape& shape) {
    check_interrupt();
    FL_CHECK(first_ + shape.elements() <= whole_.elements(), "a tensor of shape ", whole_.shape, " has too few rows");
    auto item = new_item(whole_.type);
    item->resize(shape);
    const size_t size = kernels::unpacked_size(whole_.type);
    std::copy_n(elements_ + first_ * size, shape.elements() * size, item_.room(*item));
    item_.store(*item);
    first_ += shape.elements();
    return item;
  }

 private:
  const Tensor& whole_;
  const std::byte* elements_;
  kernels::Elements unpacked_;
  kernels::Elements item_;
  int64_t first_ = 0;
};

void write_integers(const std::vector<int64_t>& values, const Shape& shape, Tensor& output) {
  kernels::expect_type(output, {DType::kInt32, DType::kInt64}, "the output");
  kernels::give_shape(output, shape);
  kernels::write_integers(values, output);
}

void read_item(const List& list, int64_t index, const Tensor& element_shape, Tensor& output) {
  if (const List::Item item = list.at(index)) {
    merged(sizes_in(element_shape), sizes_of(item->shape));
    return output.assign(*item);
  }
  const std::optional<Sizes> sizes = merged(list.item_sizes(), sizes_in(element_shape));
  Joiner(output, list.type(), all_known(sizes) ? known_shape(sizes) : common_shape(list, element_shape)).finish();
}

// What the attributes say.
struct Traits {
  std::optional<DType> type;
  int64_t count;  // of a stack's items, or -1
  bool grows;
  std::optional<Sizes> sizes;

  DType item_type() const {
    FL_CHECK(type, "it lacks the attribute element_dtype");
    return *type;
  }
};

void give(Node& node, List list) {
  kernels::expect_type(node.output(), {DType::kVariant}, "the output");
  node.output().object = std::make_shared<List>(std::move(list));
}

void make_empty(Node& node, const Traits& traits) {
  give(node, List(traits.item_type(), sizes_in(node.input(0)), node.input(1).integer()));
}

void reserve(Node& node, const Traits& traits) {
  List list(traits.item_type(), sizes_in(node.input(0)));
  list.resize(node.input(1).integer());
  give(node, std::move(list));
}

void from_tensor(Node& node, const Traits& /*traits*/) {
  Cutter rows(node.input(0));
  List list(node.input(0).type, sizes_in(node.input(1)));
  list.resize(node.input(0).shape[0]);
  for (int64_t i = 0; i < list.size(); ++i) list.set(i, rows.next(rows.row_shape()));
  give(node, std::move(list));
}

void split(Node& node, const Traits& /*traits*/) {
  Cutter rows(node.input(0));
  List list(node.input(0).type, sizes_in(node.input(1)));
  Shape shape = node.input(0).shape;
  int64_t left = shape[0];
  for (const int64_t length : node.input(2).integers()) {
    shape.set(0, length);
    left -= length;
    list.resize(list.size() + 1);
    list.set(list.size() - 1, rows.next(shape));
  }
  FL_CHECK(left == 0, "the lengths do not add up to the ", node.input(0).shape[0], " rows of the tensor");
  give(node, std::move(list));
}

void scatter_into(Node& node, List list, const Tensor& tensor, const Tensor& indices) {
  Cutter rows(tensor);
  FL_CHECK(indices.elements() == tensor.shape[0], "there are ", indices.elements(), " indices for ", tensor.shape[0],
           " rows");
  for (const int64_t index : indices.integers()) {
    if (index >= list.size() && index < INT32_MAX) list.resize(index + 1);
    list.set(index, rows.next(rows.row_shape()));
  }
  give(node, std::move(list));
}

void scatter(Node& node, const Traits& /*traits*/) {
  List list(node.input(0).type, sizes_in(node.input(2)));
  if (const int64_t size = node.input_count() > 3 ? node.input(3).integer() : -1; size != -1) list.resize(size);
  scatter_into(node, std::move(list), node.input(0), node.input(1));
}

void scatter_into_existing(Node& node, const Traits& /*traits*/) {
  scatter_into(node, list_in(node.input(0)), node.input(1), node.input(2));
}

void set_item(Node& node, const Traits& traits) {
  List list = list_in(node.input(0));
  const int64_t index = node.input(1).integer();
  if (traits.grows && index >= list.size() && index < INT32_MAX) list.resize(index + 1);
  list.set(index, copy_of(node.input(2)));
  give(node, std::move(list));
}

void push_back(Node& node, const Traits& /*traits*/) {
  List list = list_in(node.input(0));
  list.resize(list.size() + 1);
  list.set(list.size() - 1, copy_of(node.input(1)));
  give(node, std::move(list));
}

void pop_back(Node& node, const Traits& /*traits*/) {
  List list = list_in(node.input(0));
  FL_CHECK(list.size() > 0, "the list is empty");
  read_item(list, list.size() - 1, node.input(1), node.output(1));
  list.resize(list.size() - 1);
  give(node, std::move(list));
}

void resize(Node& node, const Traits& /*traits*/) {
  List list = list_in(node.input(0));
  list.resize(node.input(1).integer());
  give(node, std::move(list));
}

void get_item(Node& node, const Traits& /*traits*/) {
  read_item(list_in(node.input(0)), node.input(1).integer(), node.input(2), node.output());
}

void stack_list(const List& list, const Tensor& element_shape, Tensor& output) {
  Shape shape = common_shape(list, element_shape);
  const int64_t each = shape.elements();
  shape.insert(0, list.size());
  Joiner joiner(output, list.type(), shape);
  list.for_each([&](int64_t index, const Tensor& item) { joiner.place(index * each, item); });
  joiner.finish();
}

void stack(Node& node, const Traits& traits) {
  const List& list = list_in(node.input(0));
  FL_CHECK(traits.count < 0 || traits.count == list.size(), "the list has ", list.size(), " items; expected ",
           traits.count);
  stack_list(list, node.input(1), node.output());
}

void gather(Node& node, const Traits& /*traits*/) {
  const List& list = list_in(node.input(0));
  const std::vector<int64_t> indices = node.input(1).integers();
  List chosen(list.type(), list.item_sizes());
  chosen.resize(std::ssize(indices));
  for (int64_t i = 0; i < chosen.size(); ++i) chosen.set(i, list.at(indices[i]));
  stack_list(chosen, node.input(2), node.output());
}

// Along the items' first axis, whose sizes are the second output.
void concatenate(Node& node, const Traits& traits) {
  const List& list = list_in(node.input(0));
  const bool has_operands = node.input_count() > 1;
  std::optional<Sizes> sizes = merged(list.item_sizes(), has_operands ? sizes_in(node.input(1)) : traits.sizes);
  FL_CHECK(!sizes || !sizes->empty(), "scalars cannot be concatenated");
  const int64_t usual = sizes ? std::exchange(sizes->front(), -1) : -1;
  std::vector<int64_t> lengths = has_operands && usual < 0 ? node.input(2).integers() : std::vector<int64_t>();
  lengths.resize(list.size(), usual);
  list.for_each([&](int64_t index, const Tensor& item) {
    kernels::expect_rank(item, 1, kMaxRank, "an item");
    Sizes own = sizes_of(item.shape);
    lengths[index] = std::exchange(own[0], -1);
    sizes = merged(sizes, own);
  });
  if (sizes) sizes->front() = 0;
  Shape shape = known_shape(sizes);
  std::vector<int64_t> starts;
  for (const int64_t length : lengths) {
    FL_CHECK(length >= 0 && length <= INT32_MAX, "an item was never set, and nothing tells its length");
    starts.push_back(shape.elements());
    shape.set(0, shape[0] + length);
  }
  Joiner joiner(node.output(0), list.type(), shape);
  list.for_each([&](int64_t index, const Tensor& item) { joiner.place(starts[index], item); });
  joiner.finish();
  write_integers(lengths, {list.size()}, node.output(1));
}

void length(Node& node, const Traits& /*traits*/) { write_integers({list_in(node.input()).size()}, {}, node.output()); }

void element_shape(Node& node, const Traits& /*traits*/) {
  const std::optional<Sizes>& sizes = list_in(node.input()).item_sizes();
  write_integers(sizes.value_or(Sizes{-1}), sizes ? Shape{std::ssize(*sizes)} : Shape{}, node.output());
}

void share(Node& node, const Traits& /*traits*/) { give(node, list_in(node.input())); }

List zeros_like(const List& list) {
  List zeros = list;
  list.for_each([&](int64_t index, const Tensor& item) {
    check_interrupt();
    auto zero = new_item(item.type);
    if (item.type == DType::kVariant) {
      zero->object = std::make_shared<List>(zeros_like(list_in(item)));
    } else {
      Joiner(*zero, item.type, item.shape).finish();
    }
    zeros.set(index, std::move(zero));
  });
  return zeros;
}

// An item that was never set counts as zero. The time is that of the second list's items, which in the gradient of a
// loop are few.
List sum_of(const List& a, const List& b) {
  FL_CHECK(a.size() == b.size() && a.type() == b.type(), "a list of ", a.size(), " ", a.type(),
           " items cannot be added to one of ", b.size(), " ", b.type(), " items");
  List total = a;
  total.constrain(b.item_sizes());
  b.for_each([&](int64_t index, const Tensor& term) {
    check_interrupt();
    const List::Item other = a.at(index);
    if (!other) return total.set(index, b.at(index));
    kernels::expect_shape(term, other->shape, "an item");
    const std::shared_ptr<Tensor> item = copy_of(*other);
    if (term.type == DType::kVariant) {
      item->object = std::make_shared<List>(sum_of(list_in(*other), list_in(term)));
    } else {
      const int64_t row = 0;
      compute::Accumulator(term.type, compute::Combine::kAdd).scatter(term.data, item->data, &row, 1, term.elements());
    }
    total.set(index, item);
  });
  return total;
}

void add_lists(Node& node, const Traits& /*traits*/) {
  List total = list_in(node.input(0));
  for (int i = 1; i < node.input_count(); ++i) total = sum_of(total, list_in(node.input(i)));
  give(node, std::move(total));
}

void zero_list(Node& node, const Traits& /*traits*/) { give(node, zeros_like(list_in(node.input()))); }

// The shape of an operator's last output.
enum class Result : uint8_t { kScalar, kItem, kStack, kOther };

struct ListOperator {
  std::string_view name;
  void (*eval)(Node&, const Traits&);
  int inputs;  // or 0 for any number
  Result result = Result::kScalar;
  int outputs = 1;
};

constexpr ListOperator kOperators[] = {
    {"FlexEmptyTensorList", make_empty, 2},
    {"FlexTensorListConcat", concatenate, 1, Result::kOther, 2},
    {"FlexTensorListConcatV2", concatenate, 3, Result::kOther, 2},
    {"FlexTensorListElementShape", element_shape, 1, Result::kOther},
    {"FlexTensorListFromTensor", from_tensor, 2},
    {"FlexTensorListGather", gather, 3, Result::kOther},
    {"FlexTensorListGetItem", get_item, 3, Result::kItem},
    {"FlexTensorListLength", length, 1},
    {"FlexTensorListPopBack", pop_back, 2, Result::kItem, 2},
    {"FlexTensorListPushBack", push_back, 2},
    {"FlexTensorListReserve", reserve, 2},
    {"FlexTensorListResize", resize, 2},
    {"FlexTensorListScatter", scatter, 3},
    {"FlexTensorListScatterIntoExistingList", scatter_into_existing, 3},
    {"FlexTensorListScatterV2", scatter, 4},
    {"FlexTensorListSetItem", set_item, 3},
    {"FlexTensorListSplit", split, 3},
    {"FlexTensorListStack", stack, 2, Result::kStack},
    {"FlexAddLists", add_lists, 0},
    {"FlexShareList", share, 1},
    {"FlexZeroList", zero_list, 1},
};

class ListKernel final : public Kernel {
 public:
  explicit ListKernel(const Node& node)
      : row_(*std::ranges::find(kOperators, node.source().name, &ListOperator::name)) {
    Attributes attributes(node.source());
    traits_ = {attributes.type("element_dtype"), attributes.integer("num_elements", -1),
               attributes.boolean("resize_if_index_out_of_bounds"), attributes.sizes("element_shape")};
  }

  void infer(Node& node) override {
    node.expect_counts(row_.inputs > 0 ? row_.inputs : node.input_count(), row_.outputs);
    for (Tensor* output : node.outputs()) output->shape = {};
    if (row_.result == Result::kScalar) return;
    // The last input is the items' shape.
    const int last = node.input_count() - 1;
    const bool counted = row_.result == Result::kItem || (row_.result == Result::kStack && traits_.count >= 0);
    const bool told = counted && node.input(last).constant && node.require_values({last});
    if (!told || !all_known(sizes_in(node.input(last)))) return node.set_outputs_dynamic();
    Shape& shape = node.outputs().back()->shape = known_shape(sizes_in(node.input(last)));
    if (row_.result == Result::kStack) shape.insert(0, traits_.count);
  }

  void eval(Node& node) override { row_.eval(node, traits_); }

 private:
  const ListOperator& row_;
  Traits traits_{};
};

// A list is not made of bytes, so it cannot be folded; `stateful` prevents that.
const bool kRegistered = std::ranges::all_of(kOperators, [](const ListOperator& row) {
  return register_kernel<ListKernel>(row.name, {.types = kernels::kAnyType, .custom = true, .stateful = true});
});

}  // namespace
}  // namespace fastlite::flex
