#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "core/kernel.h"
#include "ir/rearranged.h"

// For kernels that rearrange their weights before a step packs them.
namespace fastlite::kernels {

using ir::rearranged;

// A kernel that sees its weights as constants. Where the graph computes them, it packs them again when they change.
class WeightedKernel : public Kernel {
 public:
  void prepare(Node& node) final;
  bool reads(const Node& node, int input) const final;
  void eval(Node& node) final;

 protected:
  // Returns the bytes of scratch that `run` needs.
  virtual size_t pack(const Node& node) = 0;
  virtual void run(Node& node) = 0;
  // For `pack`: an input as a constant, or null where it is absent.
  const ir::Tensor* weights(const Node& node, int input);

 private:
  std::map<int, ir::Tensor> weights_;  // by input
  std::vector<int> computed_;
  size_t scratch_bytes_ = 0;
};

}  // namespace fastlite::kernels
