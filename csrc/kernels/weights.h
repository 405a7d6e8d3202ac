#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/kernel.h"

// For kernels that rearrange their weights before a step packs them.
namespace fastlite::kernels {

// Fills zeroed memory from the bytes of each source (null for an absent one). It may be called long after the kernel
// is gone, so it captures by value.
using Rearrangement = std::function<void(std::span<const std::byte* const> sources, std::byte* result)>;

// A constant computed from others, of which at least one is present. It is shared between plans and clones, and like
// its sources it leaves memory once packed. `key` covers whatever the rearrangement captures.
std::shared_ptr<const Constant> rearranged(std::span<const ir::Tensor* const> sources, std::string key, size_t bytes,
                                           Rearrangement rearrangement);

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
