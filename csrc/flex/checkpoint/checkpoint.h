#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

// The file of TensorFlow's Save and Restore operators.
namespace fastlite::flex {

std::string write_checkpoint(std::span<const std::string_view> names, std::span<Tensor* const> tensors);

class Checkpoint {
 public:
  // Throws, naming the cause, if the file is damaged. It must outlive this object.
  explicit Checkpoint(std::string_view file);

  // Throws if the tensor is missing or of another type than the output, or if the output has a fixed shape and it has
  // another.
  void read(std::string_view name, bool fixed_shape, Tensor& output) const;

 private:
  struct Entry {
    std::string_view description;
    std::vector<std::string_view> slices;
  };
  std::map<std::string_view, Entry> entries_;
};

}  // namespace fastlite::flex
