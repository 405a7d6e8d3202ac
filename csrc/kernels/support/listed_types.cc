#include "kernels/support/listed_types.h"

#include <algorithm>

#include "kernels/support/checks.h"
#include "steps/elementwise/maps.h"

namespace fastlite::kernels {

void expect_listed_type(const Tensor& tensor, std::string_view types, std::string_view role) {
  for (std::string_view rest = types; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    if (name == dtype_name(tensor.type)) return;
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  fail(role, " has type ", tensor.type, "; expected one of: ", types);
}

void expect_all_or_none_quantized(std::initializer_list<const Tensor*> tensors) {
  for (const Tensor* tensor : tensors) expect_known_scheme(*tensor, "an operand");
  if (std::ranges::none_of(tensors, [](const Tensor* tensor) { return steps::is_scaled(*tensor); })) return;
  for (const Tensor* tensor : tensors) expect_quantized(*tensor, text("tensor ", tensor->index));
}

}  // namespace fastlite::kernels
