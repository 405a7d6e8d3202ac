#include "flex/checkpoint/checkpoint.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "flex/checkpoint/table.h"
#include "flex/protobuf.h"
#include "kernels/support/elements.h"

namespace fastlite::flex {
namespace {

// Each value in the table is either the list of contents, which comes first, or one slice of a tensor.
enum EntryField : uint8_t { kContents = 1, kSlice };
enum ContentsField : uint8_t { kDescription = 1, kVersions };
enum DescriptionField : uint8_t { kName = 1, kShape, kType, kExtents };
enum SliceField : uint8_t { kSliceName = 1, kSliceExtents, kValues };
enum VersionsField : uint8_t { kProducer = 1, kOldestConsumer };
constexpr int kExtentOfAxis = 1;
constexpr int kVersion = 1;

// How a TensorProto lists the values of a type.
struct Listing {
  DType type;
  int field;
  bool varints = true;  // or else the elements' own bytes
};

Listing listing_of(DType type) {
  using enum DType;
  constexpr Listing kListings[] = {{kFloat32, 5, false}, {kFloat64, 6, false}, {kInt8, 7},
                                   {kUInt8, 7},          {kInt16, 7},          {kUInt16, 7},
                                   {kInt32, 7},          {kString, 8, false},  {kComplex64, 9, false},
                                   {kInt64, 10},         {kBool, 11},          {kComplex128, 12, false},
                                   {kFloat16, 13},       {kBFloat16, 13},      {kUInt32, 16},
                                   {kUInt64, 17}};
  const Listing* found = std::ranges::find(kListings, type, &Listing::type);
  FL_CHECK(found != std::end(kListings), "a checkpoint cannot hold type ", type);
  return *found;
}

std::string values_message(const Tensor& tensor) {
  const auto [type, field, varints] = listing_of(tensor.type);
  std::string message;
  if (type == DType::kString) {
    for (const std::string_view value : tensor.strings()) append_field(message, field, value);
    return message;
  }
  std::string_view bytes(tensor.as<char>(), byte_size(type, tensor.shape));
  std::string packed;
  const size_t size = element_size(type);
  const size_t sign_bits = is_one_of(type, DType::kInt8, DType::kInt16, DType::kInt32) ? 64 - 8 * size : 0;
  while (varints && !bytes.empty()) {
    append_varint(packed, static_cast<int64_t>(take_little_endian(bytes, size) << sign_bits) >> sign_bits);
  }
  append_field(message, field, varints ? packed : bytes);
  return message;
}

void read_values(const Message& message, const Shape& shape, Tensor& output) {
  const auto [type, field, varints] = listing_of(output.type);
  const std::vector<std::string_view> parts = message.repeated(field);
  const auto expect_count = [&](uint64_t found, uint64_t expected) {
    FL_CHECK(found == expected, "it is damaged: a tensor's values do not fill its shape ", shape);
  };
  if (type == DType::kString) {
    expect_count(parts.size(), shape.elements());
    return output.assign_strings(shape, parts);
  }
  std::string copied;
  if (varints) {
    for (const int64_t value : message.integers(field)) {
      append_little_endian(copied, type == DType::kBool && value != 0 ? 1 : value, element_size(type));
    }
  } else if (parts.size() != 1) {
    copied = message.joined(field);
  }
  const std::string_view bytes = varints || parts.size() != 1 ? copied : parts[0];
  expect_count(bytes.size(), byte_size(type, shape));
  kernels::give_shape(output, shape);
  if (!bytes.empty()) std::memcpy(output.data, bytes.data(), bytes.size());
}

// The key of a whole tensor, in an encoding that keeps the order of its parts: a zero, the name, the rank, and for each
// axis a start of 0 and a length of -1.
std::string key_of(std::string_view name, int rank) {
  std::string key(1, '\0');
  for (const char character : name) {
    key += character;
    if (character == '\0' || character == '\xFF') key += static_cast<char>(~character);
  }
  key += {'\0', '\1'};
  key += rank == 0 ? std::string(1, '\0') : std::string{'\1', static_cast<char>(rank)};
  for (int axis = 0; axis < rank; ++axis) key += "\x80\x7F";
  return key;
}

}  // namespace

std::string write_checkpoint(std::span<const std::string_view> names, std::span<Tensor* const> tensors) {
  constexpr size_t kLargestMessage = INT32_MAX;
  std::map<std::string, std::string> entries;
  std::string contents;
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor& tensor = *tensors[i];
    std::string extents;
    for (int axis = 0; axis < tensor.shape.rank(); ++axis) append_field(extents, kExtentOfAxis, "");

    std::string description;
    append_field(description, kName, names[i]);
    append_field(description, kShape, shape_message(tensor.shape));
    append_field(description, kType, code_of(tensor.type));
    append_field(description, kExtents, extents);
    append_field(contents, kDescription, description);

    std::string slice;
    append_field(slice, kSliceName, names[i]);
    append_field(slice, kSliceExtents, extents);
    append_field(slice, kValues, values_message(tensor));
    FL_CHECK(slice.size() < kLargestMessage, "\"", names[i], "\" is too large for a checkpoint");
    FL_CHECK(std::ranges::count(names, names[i]) == 1, "two tensors are named \"", names[i], "\"");
    append_field(entries[key_of(names[i], tensor.shape.rank())], kSlice, slice);
  }
  std::string versions;
  append_field(versions, kProducer, kVersion);
  append_field(contents, kVersions, versions);
  append_field(entries[""], kContents, contents);
  return write_table(entries);
}

Checkpoint::Checkpoint(std::string_view file) {
  const std::vector<std::string_view> values = read_table_values(file);
  FL_CHECK(!values.empty() && Message(values[0]).has(kContents), "it has no list of contents");
  const Message contents = Message(values[0]).message(kContents);
  FL_CHECK(contents.message(kVersions).integer(kOldestConsumer) <= kVersion, "it has a newer version than ", kVersion);
  for (const std::string_view description : contents.repeated(kDescription)) {
    entries_[Message(description).bytes(kName)].description = description;
  }
  for (const std::string_view value : std::span(values).subspan(1)) {
    const Message slice = Message(value).message(kSlice);
    if (const auto entry = entries_.find(slice.bytes(kSliceName)); entry != entries_.end()) {
      entry->second.slices.push_back(slice.bytes(kValues));
    }
  }
}

void Checkpoint::read(std::string_view name, bool fixed_shape, Tensor& output) const {
  const auto found = entries_.find(name);
  FL_CHECK(found != entries_.end(), "it has no tensor named \"", name, "\"");
  const Message description(found->second.description);
  const std::optional<DType> type = type_from_code(description.integer(kType));
  FL_CHECK(type == output.type, "\"", name, "\" has type ", type ? dtype_name(*type) : "unknown",
           " there, but the model expects ", output.type);
  const auto sizes = read_sizes(description.message(kShape));
  FL_CHECK(sizes, "it is damaged: \"", name, "\" has no shape");
  const Shape shape(*sizes);
  FL_CHECK(!fixed_shape || shape == output.shape, "\"", name, "\" has shape ", shape, " there, but the model expects ",
           output.shape);
  FL_CHECK(found->second.slices.size() == 1, "\"", name, "\" is stored in ", found->second.slices.size(),
           " slices; only whole tensors are supported");
  read_values(Message(found->second.slices[0]), shape, output);
}

}  // namespace fastlite::flex
