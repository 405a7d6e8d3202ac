#include "core/tensor.h"

#include <cstring>

#include "base/error.h"
#include "base/strings.h"

namespace fastlite {
namespace {

int64_t integer_at(const Tensor& tensor, int64_t i) {
  switch (tensor.type) {
    case DType::kInt32:
      return tensor.as<int32_t>()[i];
    case DType::kInt64:
    case DType::kUInt64:
      return tensor.as<int64_t>()[i];
    case DType::kInt16:
      return tensor.as<int16_t>()[i];
    case DType::kInt8:
      return tensor.as<int8_t>()[i];
    case DType::kUInt32:
      return tensor.as<uint32_t>()[i];
    case DType::kUInt16:
      return tensor.as<uint16_t>()[i];
    case DType::kUInt8:
      return tensor.as<uint8_t>()[i];
    default:
      fail("tensor ", tensor.index, " has type ", tensor.type, "; expected an integer type");
  }
}

}  // namespace

Tensor::Tensor(int tensor_index, const model::Tensor& stored)
    : ir::Tensor{tensor_index, stored.type, stored.shape, &stored.quantization, stored.constant},
      source(&stored),
      storage(constant ? Storage::kConstant : Storage::kNone),
      bytes(constant && type == DType::kString ? constant->size() : byte_size(type, shape)) {}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> result(static_cast<size_t>(elements()));
  for (size_t i = 0; i < result.size(); ++i) result[i] = integer_at(*this, static_cast<int64_t>(i));
  return result;
}

int64_t Tensor::integer() const {
  FL_CHECK(elements() == 1, "tensor ", index, " has shape ", shape, "; expected a single value");
  return integer_at(*this, 0);
}

std::vector<std::string_view> Tensor::strings() const {
  FL_CHECK(type == DType::kString, "tensor ", index, " has type ", type, "; expected strings");
  std::vector<std::string_view> result = decode_strings({data, bytes});
  FL_CHECK(static_cast<int64_t>(result.size()) == elements(), "tensor ", index, " holds ", result.size(),
           " strings, but has shape ", shape);
  return result;
}

void Tensor::pin() {
  if (!constant || pinned) return;
  pinned = constant->bytes();
  data = const_cast<std::byte*>(pinned.get());
}

void Tensor::resize(const Shape& new_shape, size_t new_bytes) {
  if (storage == Storage::kArena) {
    FL_CHECK(new_bytes == bytes, "tensor ", index, " of shape ", shape, " cannot take the shape ", new_shape);
  } else {
    if (!owner || owner->size() < new_bytes) {
      // A tensor that grows step by step, as a loop's list does, would otherwise be allocated each time.
      const bool growing = owner && storage == Storage::kDynamic;
      // An input or an output may never use its own memory, if the caller always lends some.
      owner = std::make_shared<Buffer>(growing ? Buffer(new_bytes + new_bytes / 2) : Buffer::untouched(new_bytes));
    }
    data = owner->data();
  }
  shape = new_shape;
  bytes = new_bytes;
}

void Tensor::assign_strings(const Shape& new_shape, std::span<const std::string_view> new_strings) {
  // Always new memory, because the strings may lie in the old.
  auto encoded = std::make_shared<Buffer>(encoded_strings_size(new_strings));
  encode_strings(new_strings, encoded->data());
  owner = std::move(encoded);
  resize(new_shape, owner->size());
}

void Tensor::assign(const Tensor& other) {
  FL_CHECK(type == other.type, "a ", other.type, " value cannot be stored in tensor ", index, " of type ", type);
  if (storage == Storage::kDynamic || type == DType::kString) {
    resize(other.shape, other.bytes);
  } else {
    FL_CHECK(bytes == other.bytes, "a value of shape ", other.shape, " cannot be stored in tensor ", index,
             " of shape ", shape);
  }
  if (type == DType::kVariant) object = other.object;
  if (bytes > 0 && data != other.data) std::memcpy(data, other.data, bytes);
}

}  // namespace fastlite
