#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/subgraph.h"

namespace fastlite::runtime {

// Knows whether invoking again would repeat the last invoke, which is how intermediate tensors are recovered.
class LastInvoke {
 public:
  explicit LastInvoke(Context& context);

  void starting(const Subgraph& graph);
  void finished(const Subgraph& graph) { graph_ = &graph; }
  void inputs_changed() { inputs_changed_ = true; }
  void state_changed() { state_changed_ = true; }
  // For a view of one of the main subgraph's inputs to hold. Writes through a view cannot be seen, so while one may
  // exist the input is copied, to be compared later.
  std::shared_ptr<const void> watch(size_t position);

  // Why the last invoke of `graph` cannot be repeated; empty if it can.
  std::string_view obstacle(const Subgraph& graph) const;

 private:
  struct Watch {
    std::shared_ptr<const void> token;
    bool copied = false;
    std::vector<std::byte> copy;
  };

  void copy_input(size_t position);
  uint64_t state_version() const;

  Context& context_;
  bool has_variables_ = false;
  const Subgraph* graph_ = nullptr;  // null unless the last invoke finished
  bool inputs_changed_ = false;
  bool state_changed_ = false;
  uint64_t state_version_ = 0;
  std::vector<Watch> watches_;  // by position; empty until the first view
};

}  // namespace fastlite::runtime
