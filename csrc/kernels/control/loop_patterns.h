#pragma once

#include <vector>

#include "model/model.h"

// Finds what converters make of a recurrent layer's sequences in a WHILE's body. Positions are among the loop's values.
namespace fastlite::kernels {

// `list[counter] = item`, spelled so that it copies the whole list.
struct ListUpdate {
  int list;     // a position
  int counter;  // a position
  int item;     // a tensor
  bool clamps;  // an index out of range moves into it
};

// FULLY_CONNECTED of `sequence[counter]`, where the sequence never changes and the counter goes up by one.
struct SequenceProduct {
  int sequence;  // a position
  int counter;   // a position
  int node;
};

struct LoopPatterns {
  std::vector<ListUpdate> updates;
  std::vector<SequenceProduct> products;
  std::vector<int> nodes;  // those that have no other purpose
};

// Finds nothing in a subgraph that has another caller.
LoopPatterns find_loop_patterns(const model::Model& model, int body, bool with_products);

}  // namespace fastlite::kernels
