#include "base/strings.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace fastlite {
namespace {

size_t header_size(size_t count) { return (count + 2) * sizeof(int32_t); }

}  // namespace

size_t encoded_strings_size(std::span<const std::string_view> strings) {
  uint64_t size = header_size(strings.size());
  for (const std::string_view string : strings) size += string.size();
  FL_CHECK(size <= std::numeric_limits<int32_t>::max(), "a string tensor of ", size,
           " bytes is past the limit of 2 GiB");
  return static_cast<size_t>(size);
}

void encode_strings(std::span<const std::string_view> strings, std::byte* out) {
  const auto write_word = [out](size_t position, size_t value) {
    const auto word = static_cast<int32_t>(value);
    std::memcpy(out + position * sizeof word, &word, sizeof word);
  };
  size_t offset = header_size(strings.size());
  write_word(0, strings.size());
  for (size_t i = 0; i < strings.size(); ++i) {
    write_word(i + 1, offset);
    std::ranges::copy(strings[i], reinterpret_cast<char*>(out + offset));
    offset += strings[i].size();
  }
  write_word(strings.size() + 1, offset);
}

std::vector<std::string_view> decode_strings(std::span<const std::byte> bytes) {
  if (bytes.empty()) return {};
  const auto read_word = [bytes](size_t position) -> size_t {
    uint32_t word = 0;
    FL_CHECK(position < bytes.size() / sizeof word, "a string tensor's ", bytes.size(),
             " bytes end inside its offsets");
    std::memcpy(&word, bytes.data() + position * sizeof word, sizeof word);
    return word;
  };
  std::vector<std::string_view> strings;
  for (size_t i = 0, count = read_word(0); i < count; ++i) {
    const size_t begin = read_word(i + 1);
    const size_t end = read_word(i + 2);
    FL_CHECK(begin <= end && end <= bytes.size(), "string ", i, " lies outside its tensor's ", bytes.size(), " bytes");
    strings.emplace_back(reinterpret_cast<const char*>(bytes.data()) + begin, end - begin);
  }
  return strings;
}

}  // namespace fastlite
