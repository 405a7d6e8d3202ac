#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string_view>

namespace fastlite::flex {

class Expansion;

inline constexpr std::string_view kPrefix = "Flex";

// How one of TensorFlow's operators runs. It throws for a node that cannot, and the reason reaches the user.
struct Rule {
  std::string_view name;  // without the prefix
  std::function<void(Expansion&)> apply;
};

// At namespace scope: `const bool kRegistered = add_rules("Lists", {{"Name", function}, ...});`. The family heads the
// operators in the manual.
bool add_rules(std::string_view family, std::initializer_list<Rule> rules);

struct ListedRule : Rule {
  std::string_view family;
};
const std::map<std::string_view, ListedRule>& rules();

// The rule of an operator that has a kernel of its name, and no attributes.
void own_kernel(Expansion& node);

}  // namespace fastlite::flex
