// Einsum, as transposes around one batched product.

#include <algorithm>
#include <functional>
#include <string>

#include "base/error.h"
#include "flex/expansion.h"
#include "flex/rule.h"

namespace fastlite::flex {
namespace {

constexpr std::string_view kEllipsis = "...";
// Stand for an ellipsis's axes, counted from the last.
constexpr std::string_view kUnnamed = "0123456789:;";

struct Term {
  Value value;
  std::string labels;  // one for each axis

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  std::vector<int64_t> axes_of(std::string_view wanted) const {
    std::vector<int64_t> axes;
    for (const char label : wanted) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return axes;
  }
  Value sizes(std::string_view wanted) const { return sizes_of(value, axes_of(wanted)); }
  Value count(std::string_view wanted) const { return as_vector(product_of(sizes(wanted))); }
  Value arranged(std::string_view order) const { return transpose(value, axes_of(order)); }
};

template <typename Keep>
std::string filtered(std::string labels, const Keep& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

std::string spelled_out(std::string_view labels, int64_t unnamed) {
  std::string all(labels);
  if (const size_t at = all.find(kEllipsis); at != std::string::npos) {
    Attributes::require(unnamed >= 0 && unnamed <= std::ssize(kUnnamed), "equation");
    all.replace(at, kEllipsis.size(), kUnnamed.substr(kUnnamed.size() - unnamed));
  }
  const auto once = [&](char label) { return std::ranges::count(all, label) == 1; };
  Attributes::require(std::ssize(all) <= kMaxRank && std::ranges::all_of(all, once), "equation");
  return all;
}

Term read_term(Expansion& node, size_t input, std::string_view labels) {
  const std::optional<Sizes> sizes = declared_sizes(node.tensor(node.input(input)));
  FL_CHECK(sizes || labels.find(kEllipsis) == std::string_view::npos, "an ellipsis needs inputs of known rank");
  const int64_t rank = sizes ? std::ssize(*sizes) : 0;
  return {node.input(input), spelled_out(labels, rank + std::ssize(kEllipsis) - std::ssize(labels))};
}

// Sums over the axes that nothing else names.
Term reduced(const Term& term, const std::string& needed) {
  const auto is_needed = [&](char label) { return needed.find(label) != std::string::npos; };
  const std::string dropped = filtered(term.labels, std::not_fn(is_needed));
  if (dropped.empty()) return term;
  return {sum(term.value, term.value.owner->vector(term.axes_of(dropped))), filtered(term.labels, is_needed)};
}

Term product(const Term& a, const Term& b, const std::string& result) {
  const auto stays = [&](char label) { return result.find(label) != std::string::npos; };
  const std::string batch = filtered(a.labels, [&](char label) { return b.has(label) && stays(label); });
  const std::string depth = filtered(a.labels, std::not_fn(stays));
  const std::string rows = filtered(a.labels, [&](char label) { return !b.has(label); });
  const std::string columns = filtered(b.labels, [&](char label) { return !a.has(label); });
  const Value left = reshape(a.arranged(batch + rows + depth), join({a.sizes(batch), a.count(rows), a.count(depth)}));
  const Value right =
      reshape(b.arranged(batch + depth + columns), join({b.sizes(batch), b.count(depth), b.count(columns)}));
  const Term matrices{left.owner->op("BATCH_MATMUL", {left, right}), batch};
  return {reshape(matrices.value, join({matrices.sizes(batch), a.sizes(rows), b.sizes(columns)})),
          batch + rows + columns};
}

void einsum(Expansion& node) {
  const std::string_view equation = node.attributes().string("equation");
  const size_t arrow = equation.find("->");
  const size_t comma = equation.find(',');
  const bool two = comma != std::string_view::npos;
  Attributes::require(arrow != std::string_view::npos && (!two || comma < arrow), "equation");
  node.expect_inputs(two ? 2 : 1);
  std::vector<Term> terms{read_term(node, 0, equation.substr(0, std::min(comma, arrow)))};
  if (two) terms.push_back(read_term(node, 1, equation.substr(comma + 1, arrow - comma - 1)));

  const auto is_given = [&](char label) { return terms.front().has(label) || terms.back().has(label); };
  const std::string result = spelled_out(equation.substr(arrow + 2), std::ranges::count_if(kUnnamed, is_given));
  Attributes::require(std::ranges::all_of(result, is_given), "equation");
  const Term whole =
      two ? product(reduced(terms[0], result + terms[1].labels), reduced(terms[1], result + terms[0].labels), result)
          : reduced(terms[0], result);
  node.give({whole.arranged(result)});
}

const bool kRegistered = add_rules("Functions", {{"Einsum", einsum}});

}  // namespace
}  // namespace fastlite::flex
