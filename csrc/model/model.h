#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/constant.h"
#include "base/dtype.h"
#include "base/quantization.h"
#include "base/shape.h"
#include "model/options.h"

// A verified .tflite file. All of it is immutable, and every index in it is in range.
namespace fastlite::model {

inline constexpr int kAbsent = -1;  // an optional input that is left out

struct Sparsity {
  struct Dimension {
    bool dense = true;
    int dense_size = 0;
    std::vector<int32_t> segments;
    std::vector<int32_t> indices;
  };
  std::vector<int32_t> traversal_order;
  std::vector<int32_t> block_map;
  std::vector<Dimension> dimensions;
  std::shared_ptr<const Constant> values;  // as stored
};

struct Tensor {
  std::string_view name;
  DType type = DType::kFloat32;
  Shape shape;
  std::vector<int32_t> shape_signature;  // -1 where a size may change; empty if the file has none
  bool has_rank = false;
  bool is_variable = false;
  bool is_unwritten = false;  // it has elements but no data, and is neither an input nor any operator's output
  int buffer = 0;
  Quantization quantization;
  // Null unless the tensor is a constant. Always dense, and large enough for the shape.
  std::shared_ptr<const Constant> constant;
  std::shared_ptr<const Sparsity> sparsity;
};

struct Operator {
  std::string_view name;  // "CONV_2D", or a custom operator's own name
  bool is_custom = false;
  int builtin_code = 0;
  int version = 1;
  std::vector<int> inputs;  // may hold kAbsent
  std::vector<int> outputs;
  std::vector<int> intermediates;
  Options options;
  std::span<const uint8_t> custom_options;

  // Set by a translation of the model: the file's operator whose work this one does, alone or with others.
  const Operator* origin = nullptr;
  int origin_index = 0;
  std::string_view obstacle;  // why no kernel of ours can run it, if a translation knows
};

struct Subgraph {
  std::string_view name;
  std::vector<Tensor> tensors;
  std::vector<Operator> operators;
  // The operators' indices as they run. A translation lists its own operators last, so this need not ascend.
  std::vector<int> order;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct Signature {
  using NamedTensors = std::vector<std::pair<std::string_view, int>>;
  std::string_view key;
  int subgraph = 0;
  NamedTensors inputs;
  NamedTensors outputs;
};

class File;

struct Model {
  std::vector<Subgraph> subgraphs;  // at least one
  std::vector<Signature> signatures;
  std::vector<std::pair<std::string_view, std::shared_ptr<const Constant>>> metadata;
  std::shared_ptr<const File> file;  // what the views above point into
  bool translated = false;
};

// Both throw ValueError, naming the cause. The model keeps no reference to `content`.
std::shared_ptr<const Model> load_file(const std::string& path);
std::shared_ptr<const Model> load_content(std::span<const std::byte> content);
// The whole file as it was loaded; throws if released parts can no longer be read.
Buffer file_content(const Model& model);

}  // namespace fastlite::model
