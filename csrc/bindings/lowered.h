#pragma once

#include <string_view>
#include <utility>

#include "bindings/bindings.h"
#include "ir/op.h"

namespace fastlite::bindings {

template <typename Integers>
py::tuple int_tuple(const Integers& values) {
  py::list items;
  for (const int value : values) items.append(value);
  return {items};
}

// The name of the operator's struct in ir/op.h, and its members by their names.
std::pair<std::string_view, py::dict> describe_lowered(const ir::Op& op);

}  // namespace fastlite::bindings
