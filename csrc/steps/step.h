#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ir/executable.h"
#include "ir/op.h"

// A step runs one lowered operator on the compute layer. Builtin kernels run steps one at a time, and the fused
// delegate schedules the same steps across operators.
namespace fastlite::steps {

// Which of LiteRT's back ends a step agrees with, where they differ.
enum class Rounding : uint8_t {
  kReference,  // integers equal its reference kernels' bit for bit, and floats are sums of the operator's own products
  kXnnpack,    // requantizes through float with ties to even, and quantizes hybrid inputs as XNNPACK does
};

struct Setup {
  Rounding rounding = Rounding::kReference;
  int threads = 1;                // of the pool that `run` will get
  bool bfloat16 = false;          // float products may round their operands
  bool threads_stand_by = false;  // they spin from one step to the next, which makes a hand-off cheap
};

// Arguments follow the operator's inputs and outputs. A step keeps no pointer to the operator or its tensors.
class Step : public ir::Executable {
 public:
  // Whether the step can compute some rows (axis 1) of its one output, of rank 4 and batch 1, on their own.
  virtual bool splits_by_rows() const { return false; }
  // The rows of an input that those output rows read, within the tensor. Asked only of inputs of rank 4 that are not
  // constants; the range never moves back as the output rows advance.
  virtual Span input_rows(size_t /*input*/, Span output) const { return output; }
  // Row counts that are multiples of this waste no work.
  virtual int row_multiple() const { return 1; }
  // Computes those rows, with the same bits as `run`. Pointers are to where row 0 would be, but only the rows in
  // question exist. Threads may call this at once, each with its own scratch and a pool of one thread.
  virtual void run_rows(const ir::Arguments& /*arguments*/, Span /*rows*/) const {}
  // The scratch that one `run_rows` call of at most that many rows needs.
  virtual size_t row_scratch_bytes(int /*rows*/) const { return scratch_bytes(); }
};

// Throws Error for types that have no implementation.
std::unique_ptr<Step> compile(const ir::Op& op, const Setup& setup);

using Compiler = std::unique_ptr<Step> (*)(const ir::Op&, const Setup&);
bool add_compiler(size_t kind, Compiler compiler);

// At namespace scope: `const bool kRegistered = register_step<ir::Pool>(compile_pool);`
template <typename Kind>
bool register_step(Compiler compiler) {
  return add_compiler(ir::Attributes(Kind{}).index(), compiler);
}

// The packed form of the constant `op.inputs[weights]`, shared with other plans and clones; its source is then
// released. `make` returns a std::shared_ptr<T>. `layout` covers whatever `make` reads beyond the tensors'
// types, quantization and constants.
template <typename T, typename Make>
std::shared_ptr<const T> packed(const ir::Op& op, size_t weights, const Key& layout, const Make& make) {
  const Constant& source = *op.input(weights).constant;
  auto result = source.derived<T>({layout, ir::weights_key(op)}, make);
  source.release();
  return result;
}

}  // namespace fastlite::steps
