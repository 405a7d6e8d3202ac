#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "core/tensor.h"

namespace fastlite {

// All that an interpreter remembers between invocations beside variable tensors: resource variables, hash tables,
// generators' counters and CALL_ONCE flags. Each is a named tensor, so state is copied, stored and reset in one way.
class State {
 public:
  struct Slot {
    std::string name;
    Tensor value;  // dynamic
    bool assigned = false;
    uint64_t version = 0;  // changes with the value

    // Call before changing `value`.
    Tensor& write(DType type) {
      assigned = true;
      ++version;
      value.type = type;
      return value;
    }
  };

  // The number of the slot with that name, made on first use. Resource tensors hold such numbers.
  int32_t handle(const std::string& name);
  // Throws for a number that is no slot's. References stay valid.
  Slot& slot(int32_t handle);
  Slot& slot(const std::string& name) { return slots_[handle(name)]; }
  std::deque<Slot>& slots() { return slots_; }
  // Leaves every slot unassigned.
  void reset();

 private:
  std::deque<Slot> slots_;
  std::map<std::string, int32_t> handles_;
};

}  // namespace fastlite
