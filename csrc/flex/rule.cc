#include "flex/rule.h"

#include "flex/expansion.h"

namespace fastlite::flex {
namespace {

std::map<std::string_view, ListedRule>& registered() {
  static std::map<std::string_view, ListedRule> by_name;
  return by_name;
}

}  // namespace

bool add_rules(std::string_view family, std::initializer_list<Rule> rules) {
  for (const Rule& rule : rules) registered().try_emplace(rule.name, ListedRule{rule, family});
  return true;
}

const std::map<std::string_view, ListedRule>& rules() { return registered(); }

void own_kernel(Expansion& node) { node.add_kernel(node.source().name, node.inputs(), node.outputs()); }

std::function<void(Expansion&)> own_kernel_with(std::vector<std::string_view> attributes) {
  return [attributes = std::move(attributes)](Expansion& node) {
    for (const std::string_view name : attributes) node.attributes().ignore(name);
    own_kernel(node);
  };
}

void widened_kernel(Expansion& node) {
  node.expect_inputs(1);
  const Value x = widened(node.input(0));
  node.give({cast(node.kernel(x.type(), node.source().name, {x}), node.input(0).type())});
}

}  // namespace fastlite::flex
