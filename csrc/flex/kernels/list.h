#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/function_ref.h"
#include "core/tensor.h"
#include "flex/draft.h"

namespace fastlite::flex {

// The sizes that satisfy both; throws if there are none.
std::optional<Sizes> merged(const std::optional<Sizes>& a, const std::optional<Sizes>& b);
inline Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

// The value of a variant tensor that is a list. Copies share their items in a tree, so a copy with one item changed
// costs the logarithm of the length, and a loop that builds a list takes linear time.
class List final : public Object {
 public:
  using Item = std::shared_ptr<const Tensor>;  // null for a place that was never set

  List(DType type, std::optional<Sizes> item_sizes, int64_t most_items = -1);

  DType type() const { return type_; }
  const std::optional<Sizes>& item_sizes() const { return item_sizes_; }
  void constrain(const std::optional<Sizes>& sizes) { item_sizes_ = merged(item_sizes_, sizes); }
  int64_t size() const { return size_; }

  // These throw for an index or a size out of range, and for an item of another type or shape.
  Item at(int64_t index) const;
  void set(int64_t index, Item item);
  void resize(int64_t size);
  // In order, those that are set.
  void for_each(FunctionRef<void(int64_t index, const Tensor& item)> visit) const;

 private:
  void expect_index(int64_t index) const;

  DType type_;
  std::optional<Sizes> item_sizes_;
  int64_t most_items_;
  int64_t size_ = 0;
  int nesting_ = 0;  // of lists within it
  int height_ = 1;
  std::shared_ptr<const void> root_;
};

// Throws unless the tensor holds a list.
const List& list_in(const Tensor& tensor);

}  // namespace fastlite::flex
