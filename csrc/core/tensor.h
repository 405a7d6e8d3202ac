#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "ir/tensor.h"
#include "model/model.h"

namespace fastlite {

enum class Storage : uint8_t {
  kNone,        // unused, not yet allocated, or inside a delegate
  kConstant,    // in the file
  kFolded,      // computed once from constants and shapes
  kArena,       // overwritten after its last reader
  kPersistent,  // inputs, outputs, variables and kept tensors
  kDynamic,     // its size is known only during invoke
};

// An immutable value that is no array, such as a list of tensors.
struct Object {
  virtual ~Object() = default;
};

// A tensor with its memory. `data` may move between invocations, so kernels keep no copy of it.
struct Tensor : ir::Tensor {
  Tensor() = default;
  Tensor(int tensor_index, const model::Tensor& stored);

  const model::Tensor* source = nullptr;  // its name, stored shape and shape signature
  Storage storage = Storage::kNone;
  std::byte* data = nullptr;
  size_t bytes = 0;
  std::shared_ptr<Buffer> owner;  // of a persistent or dynamic tensor's data; a view that shares it keeps it alive
  Constant::Bytes pinned;         // of a constant's data
  std::shared_ptr<const Object> object;  // a variant's value, which has no bytes; `assign` shares it

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  template <typename T>
  std::span<T> values() const {
    return {as<T>(), static_cast<size_t>(elements())};
  }
  // The values of a tensor of any integer type, for shapes, axes and paddings. Throws for other types.
  std::vector<int64_t> integers() const;
  // The one value of such a tensor.
  int64_t integer() const;
  // One for each element.
  std::vector<std::string_view> strings() const;

  // Makes `data` point to a constant's bytes.
  void pin();

  // These three are for tensors outside the arena, such as dynamic ones. Resizing leaves the values unspecified, and
  // allocates only to grow.
  void resize(const Shape& new_shape) { resize(new_shape, byte_size(type, new_shape)); }
  void resize(const Shape& new_shape, size_t new_bytes);
  void assign_strings(const Shape& new_shape, std::span<const std::string_view> new_strings);

  // Copies a tensor of the same type: the shape too if this one is dynamic; otherwise the sizes must agree.
  void assign(const Tensor& other);
};

}  // namespace fastlite
