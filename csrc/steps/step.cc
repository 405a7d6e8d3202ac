#include "steps/step.h"

#include <algorithm>
#include <array>
#include <variant>

#include "base/error.h"
#include "steps/float16.h"

namespace fastlite::steps {
namespace {

constinit std::array<Compiler, std::variant_size_v<ir::Attributes>> compilers{};

// Spares every step the case of outputs without elements.
class Nothing final : public Step {
 public:
  bool reads(size_t /*input*/) const override { return false; }
  void run(const ir::Arguments& /*arguments*/) override {}
};

}  // namespace

bool add_compiler(size_t kind, Compiler compiler) {
  compilers[kind] = compiler;
  return true;
}

std::unique_ptr<Step> compile(const ir::Op& op, const Setup& setup) {
  if (std::ranges::all_of(op.outputs, [](const ir::Tensor* output) { return output->elements() == 0; })) {
    return std::make_unique<Nothing>();
  }
  if (runs_widened(op)) return compile_widened(op, setup);
  const Compiler compiler = compilers[op.attributes.index()];
  FL_CHECK(compiler != nullptr, "no step is registered for this operator");
  return compiler(op, setup);
}

}  // namespace fastlite::steps
