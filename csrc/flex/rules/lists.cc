// Tensor lists. One that `make_lists_dense` has given the type of its items is a tensor with one more axis.

#include "flex/expansion.h"
#include "flex/rule.h"

namespace fastlite::flex {
namespace {

bool is_dense(Value list) { return list.type() != DType::kVariant; }

void reserve(Expansion& node) {
  // A loop that fills a dense list makes its own.
  const int list = node.output().tensor;
  if (!node.draft().readers(list).empty() || node.draft().is_output(list)) own_kernel(node);
}

void from_tensor(Expansion& node) { is_dense(node.output()) ? node.give({node.input(0)}) : own_kernel(node); }

void get_items(Expansion& node) {
  is_dense(node.input(0)) ? node.add("GATHER", {node.input(0), node.input(1)}, node.outputs()) : own_kernel(node);
}

void length(Expansion& node) { is_dense(node.input(0)) ? node.give({size_of(node.input(0), 0)}) : own_kernel(node); }

void set_item(Expansion& node) {
  node.attributes().boolean("resize_if_index_out_of_bounds");
  const Value list = node.input(0);
  if (!is_dense(list)) return own_kernel(node);
  const Sizes sizes = declared_sizes(node.tensor(list)).value_or(Sizes{-1});
  const Value item = reshape(node.input(2), join({node.vector({1}), row_sizes(list)}));
  if (!sizes.empty() && sizes[0] == 1) return node.give({item});
  Value start = as_vector(node.input(1));
  if (sizes.size() > 1) start = join({start, node.vector(Sizes(sizes.size() - 1, 0))});
  node.give({node.op("DYNAMIC_UPDATE_SLICE", {list, item, start})});
}

void stack(Expansion& node) {
  const int64_t count = node.attributes().integer("num_elements", -1);
  const Value list = node.input(0);
  if (!is_dense(list)) return own_kernel(node);
  node.give({count < 0 ? list : reshape(list, join({node.vector({count}), row_sizes(list)}))});
}

const bool kRegistered = add_rules("Tensor lists", {{"EmptyTensorList", own_kernel},
                                                    {"TensorListConcat", own_kernel_with({"element_shape"})},
                                                    {"TensorListConcatV2", own_kernel},
                                                    {"TensorListElementShape", own_kernel},
                                                    {"TensorListFromTensor", from_tensor},
                                                    {"TensorListGather", get_items},
                                                    {"TensorListGetItem", get_items},
                                                    {"TensorListLength", length},
                                                    {"TensorListPopBack", own_kernel},
                                                    {"TensorListPushBack", own_kernel},
                                                    {"TensorListReserve", reserve},
                                                    {"TensorListResize", own_kernel},
                                                    {"TensorListScatter", own_kernel},
                                                    {"TensorListScatterIntoExistingList", own_kernel},
                                                    {"TensorListScatterV2", own_kernel},
                                                    {"TensorListSetItem", set_item},
                                                    {"TensorListSplit", own_kernel},
                                                    {"TensorListStack", stack}});

}  // namespace
}  // namespace fastlite::flex
