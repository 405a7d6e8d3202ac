#include "flex/kernels/list.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "steps/movement/indices.h"

namespace fastlite::flex {
namespace {

using Link = std::shared_ptr<const void>;  // to an item at height 0, and otherwise to a branch

constexpr int kBitsPerLevel = 3;
// Lists within lists are freed recursively.
constexpr int kDeepestNesting = 64;

using Branch = std::array<Link, 1 << kBitsPerLevel>;

int64_t span_of(int height) { return int64_t{1} << (kBitsPerLevel * height); }
size_t child_at(int64_t index, int height) { return index / span_of(height - 1) % span_of(1); }
const Branch& branch_at(const Link& link) { return *static_cast<const Branch*>(link.get()); }

// The branch, made or copied first unless this link alone leads to it.
Branch& own(Link& link) {
  if (link.use_count() != 1) link = link ? std::make_shared<Branch>(branch_at(link)) : std::make_shared<Branch>();
  return const_cast<Branch&>(branch_at(link));
}

void visit_all(const Link& link, int height, int64_t first, FunctionRef<void(int64_t, const Tensor&)> visit) {
  if (!link) return;
  if (height == 0) return visit(first, *static_cast<const Tensor*>(link.get()));
  for (const Link& child : branch_at(link)) {
    visit_all(child, height - 1, first, visit);
    first += span_of(height - 1);
  }
}

void clear_from(Link& link, int height, int64_t index) {
  if (index <= 0) link = nullptr;
  if (!link || index >= span_of(height)) return;
  for (Link& child : own(link)) {
    clear_from(child, height - 1, index);
    index -= span_of(height - 1);
  }
}

steps::Indices spelled(const Sizes& sizes) { return {DType::kInt64, sizes.data(), std::ssize(sizes)}; }

}  // namespace

std::optional<Sizes> merged(const std::optional<Sizes>& a, const std::optional<Sizes>& b) {
  if (!a || !b) return a ? a : b;
  const auto agree = [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; };
  FL_CHECK(std::ranges::equal(*a, *b, agree), "items cannot have both the shape ", spelled(*a), " and ", spelled(*b));
  Sizes both = *a;
  std::ranges::transform(both, *b, both.begin(), [](int64_t x, int64_t y) { return std::max(x, y); });
  return both;
}

List::List(DType type, std::optional<Sizes> item_sizes, int64_t most_items)
    : type_(type),
      item_sizes_(std::move(item_sizes)),
      most_items_(most_items < 0 ? INT32_MAX : std::min<int64_t>(most_items, INT32_MAX)) {}

void List::expect_index(int64_t index) const {
  FL_CHECK(index >= 0 && index < size_, "index ", index, " is out of range for a list of ", size_, " items");
}

List::Item List::at(int64_t index) const {
  expect_index(index);
  const Link* link = &root_;
  for (int height = height_; height > 0 && *link; --height) link = &branch_at(*link)[child_at(index, height)];
  return std::static_pointer_cast<const Tensor>(*link);
}

void List::set(int64_t index, Item item) {
  expect_index(index);
  if (item) {
    FL_CHECK(item->type == type_, "a list of ", type_, " cannot hold an item of type ", item->type);
    merged(item_sizes_, sizes_of(item->shape));
    if (type_ == DType::kVariant) nesting_ = std::max(nesting_, list_in(*item).nesting_ + 1);
    FL_CHECK(nesting_ <= kDeepestNesting, "lists are nested past the limit of ", kDeepestNesting);
  }
  Link* link = &root_;
  for (int height = height_; height > 0; --height) link = &own(*link)[child_at(index, height)];
  *link = std::move(item);
}

void List::resize(int64_t size) {
  FL_CHECK(size >= 0 && size <= most_items_, "a list of at most ", most_items_, " items cannot have ", size);
  if (size < size_) clear_from(root_, height_, size);
  for (; size > span_of(height_); ++height_) {
    if (root_) root_ = std::make_shared<Branch>(Branch{root_});
  }
  size_ = size;
}

void List::for_each(FunctionRef<void(int64_t, const Tensor&)> visit) const { visit_all(root_, height_, 0, visit); }

const List& list_in(const Tensor& tensor) {
  const auto* list = dynamic_cast<const List*>(tensor.object.get());
  FL_CHECK(list != nullptr, "tensor ", tensor.index, " holds no list");
  return *list;
}

}  // namespace fastlite::flex
