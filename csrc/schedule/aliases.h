#pragma once

#include <climits>
#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "schedule/call.h"

namespace fastlite::schedule {

// Which tensors lie inside others, so that reshapes, slices, concatenations and updates need no copy.
class Aliases {
 public:
  struct Place {
    const ir::Tensor* whole;
    size_t offset;
  };

  // `outputs` are needed after the calls, and have memory of their own.
  Aliases(std::span<const Call> calls, const Tensors& outputs);

  bool is_needless(size_t call) const { return needless_[call]; }
  // In the outermost tensor, which is the tensor itself unless it is a view.
  Place place_of(const ir::Tensor& tensor) const;
  // The input that an output is an update of, if the calls allow the two to be the same memory; otherwise null.
  const ir::Tensor* origin(const ir::Tensor& output) const { return facts_.at(&output).origin; }
  // The first call that writes to an output's memory.
  int first_write(const ir::Tensor& output) const { return facts_.at(&output).first_write; }

 private:
  // Calls are counted by their positions. An outermost tensor's reads and writes include those of all that is in it.
  struct Facts {
    Place place{nullptr, 0};
    const Call* writer = nullptr;
    int first_write = INT_MAX;
    int last_read = -1;
    bool is_output = false;
    const ir::Tensor* origin = nullptr;
  };

  const ir::Tensor* whole_of(const ir::Tensor* tensor) const;
  bool can_move(const ir::Tensor& tensor) const;
  void move(const ir::Tensor& tensor, const ir::Tensor& into, size_t offset);
  bool is_written_from(const ir::Tensor& tensor, const ir::Tensor& source) const;
  bool join(const Call& call);
  bool cut(const Call& call);
  void update(const Call& call, size_t output, int now);

  std::unordered_map<const ir::Tensor*, Facts> facts_;
  std::vector<bool> needless_;
};

}  // namespace fastlite::schedule
