#include "core/variables.h"

#include <algorithm>
#include <map>
#include <memory>

namespace fastlite {

std::vector<Resident> find_residents(std::span<const Unit> units) {
  // A unit with other effects may use any variable.
  int first = static_cast<int>(units.size());
  while (first > 0 && !units[first - 1].ordered) --first;

  std::vector<Resident> residents;
  std::map<int32_t, size_t> assigned;  // the resident that each variable is left with
  for (int position = static_cast<int>(units.size()) - 1; position >= first; --position) {
    const Unit& unit = units[position];
    if (!unit.variable) continue;
    const bool assigns = unit.outputs.empty();
    if (const auto later = assigned.find(*unit.variable); later != assigned.end()) {
      int& earliest = residents[later->second].earliest_write;
      earliest = std::max(earliest, assigns ? position + 1 : position);
      continue;
    }
    if (assigns) assigned[*unit.variable] = residents.size();
    residents.push_back({assigns ? unit.inputs.back() : unit.outputs[0], *unit.variable, first});
  }
  return residents;
}

void reside(Tensor& tensor, State::Slot& variable) {
  Tensor& value = variable.value;
  if (!variable.assigned) value.resize(tensor.shape, tensor.bytes);
  if (value.bytes != tensor.bytes) {
    tensor.owner = std::make_shared<Buffer>(tensor.bytes);
  } else if (tensor.owner != value.owner) {
    tensor.owner = value.owner;
  }
  tensor.data = tensor.owner->data();
}

}  // namespace fastlite
