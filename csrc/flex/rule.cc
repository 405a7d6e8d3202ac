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

void own_kernel(Expansion& node) { node.use_own_kernel(); }

}  // namespace fastlite::flex
