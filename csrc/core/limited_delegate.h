#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "ir/delegate.h"

namespace fastlite {

// A node passes if it is in each set that is given.
struct NodeFilter {
  int subgraph = 0;  // that `nodes` are in
  std::optional<std::set<int>> nodes;
  std::optional<std::set<std::string>> operators;
};

// Offers `delegate` only the nodes that pass.
std::shared_ptr<ir::Delegate> limit_delegate(std::shared_ptr<ir::Delegate> delegate, NodeFilter filter);

}  // namespace fastlite
