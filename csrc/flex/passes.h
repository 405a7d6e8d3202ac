#pragma once

#include <optional>
#include <span>

#include "flex/draft.h"

// The parts of the translation that look beyond one node. `drafts` are all subgraphs, by index.
namespace fastlite::flex {

// Gives a tensor list the type of its items, where one tensor can hold them all. The rules for lists then choose
// builtin operators.
void make_lists_dense(std::span<Draft> drafts);

// Has a subgraph open each checkpoint once, and read all that it restores before it assigns any variable.
void restore_first(Draft& draft);

// What the model declares of the variable that a resource tensor names.
struct Variable {
  DType type;
  Sizes sizes;
};
std::optional<Variable> find_variable(const Draft& draft, int handle);

}  // namespace fastlite::flex
