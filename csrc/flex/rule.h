#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string_view>
#include <vector>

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
// The same for one whose kernel reads these attributes, or has no use for them.
std::function<void(Expansion&)> own_kernel_with(std::vector<std::string_view> attributes);
// The same for a function of one operand, whose kernel lacks the 16-bit floats.
void widened_kernel(Expansion& node);

}  // namespace fastlite::flex
