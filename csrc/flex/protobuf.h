#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"

// The wire format of protocol buffers, and the parts of TensorFlow's messages that several of them share.
namespace fastlite::flex {

// These three remove what they read from the front of `bytes`, and throw if it is not all there.
uint64_t take_varint(std::string_view& bytes);
uint64_t take_little_endian(std::string_view& bytes, size_t size);
std::string_view take_bytes(std::string_view& bytes, uint64_t size);

void append_varint(std::string& out, uint64_t value);
void append_little_endian(std::string& out, uint64_t value, size_t size);
void append_field(std::string& out, int number, uint64_t value);
void append_field(std::string& out, int number, std::string_view bytes);

// A message's fields by number, as views of its bytes. A field that is left out reads as zero or empty.
class Message {
 public:
  // Throws unless the bytes are a series of fields.
  explicit Message(std::string_view bytes);

  bool has(int number) const;
  int64_t integer(int number) const;
  std::string_view bytes(int number) const;
  Message message(int number) const { return Message(bytes(number)); }

  // A repeated field. Numbers may be packed or not; those of a fixed size are given as their bytes.
  std::vector<std::string_view> repeated(int number) const;
  std::vector<int64_t> integers(int number) const;
  std::string joined(int number) const;

 private:
  struct Field {
    uint64_t number;
    std::string_view bytes;
  };
  std::vector<Field> fields_;
};

// TensorFlow's numbers for types.
std::optional<DType> type_from_code(int64_t code);
uint64_t code_of(DType type);

// A TensorShapeProto's sizes, with -1 where one is unknown; nothing if the rank is.
std::optional<std::vector<int64_t>> read_sizes(const Message& shape);
std::string shape_message(const Shape& shape);

}  // namespace fastlite::flex
