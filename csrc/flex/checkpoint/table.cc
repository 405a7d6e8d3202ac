#include "flex/checkpoint/table.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "flex/protobuf.h"

namespace fastlite::flex {
namespace {

constexpr uint64_t kMagic = 0xDB4775248B80FB57;
constexpr size_t kFooterBytes = 48;
constexpr size_t kWord = 4;
constexpr char kUncompressed = 0;

// Table k has the remainders of a byte with k zero bytes behind it, so that eight bytes go in one step.
constexpr auto kCrcTables = [] {
  constexpr uint32_t kCastagnoli = 0x82F63B78;
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? kCastagnoli : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

// CRC-32C, rotated and offset as the format has it.
uint32_t checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= std::exchange(crc, 0);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= kCrcTables[7 - i][word >> (8 * i) & 0xFF];
  }
  for (const char byte : bytes) crc = crc >> 8 ^ kCrcTables[0][(crc ^ static_cast<uint8_t>(byte)) & 0xFF];
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

using Entries = std::vector<std::pair<std::string_view, std::string_view>>;

// Keys are written whole, so each is a restart point. Returns the block's handle: its offset and size.
std::string append_block(std::string& file, const Entries& entries) {
  const size_t start = file.size();
  std::string restarts;
  for (const auto& [key, value] : entries) {
    append_little_endian(restarts, file.size() - start, kWord);
    for (const size_t size : {size_t{0}, key.size(), value.size()}) append_varint(file, size);
    file.append(key).append(value);
  }
  if (entries.empty()) append_little_endian(restarts, 0, kWord);
  file += restarts;
  append_little_endian(file, restarts.size() / kWord, kWord);
  std::string handle;
  append_varint(handle, start);
  append_varint(handle, file.size() - start);
  file += kUncompressed;
  append_little_endian(file, checksum(std::string_view(file).substr(start)), kWord);
  return handle;
}

// The values of the block that the front of `handle` points to. `first_free` is where it may start, and moves past it.
std::vector<std::string_view> read_block(std::string_view file, std::string_view& handle, uint64_t& first_free) {
  const uint64_t offset = take_varint(handle);
  const uint64_t size = take_varint(handle);
  FL_CHECK(offset >= first_free && offset <= file.size() && size >= kWord && size < file.size() - offset &&
               file.size() - offset - size > kWord,
           "it is damaged: a block of ", size, " bytes cannot lie at byte ", offset);
  first_free = offset + size;
  std::string_view stored_sum = file.substr(offset + size + 1);
  FL_CHECK(take_little_endian(stored_sum, kWord) == checksum(file.substr(offset, size + 1)),
           "it is damaged: the checksum of the block at byte ", offset, " is wrong");
  FL_CHECK(file[offset + size] == kUncompressed, "it is compressed, which is not supported");

  std::string_view count = file.substr(offset + size - kWord);
  const uint64_t trailer = (take_little_endian(count, kWord) + 1) * kWord;
  FL_CHECK(trailer <= size, "it is damaged: the block at byte ", offset, " is too short for its index");
  std::vector<std::string_view> values;
  for (std::string_view rest = file.substr(offset, size - trailer); !rest.empty();) {
    take_varint(rest);  // how much of the key is the previous one's
    const uint64_t key_size = take_varint(rest);
    const uint64_t value_size = take_varint(rest);
    take_bytes(rest, key_size);
    values.push_back(take_bytes(rest, value_size));
  }
  return values;
}

}  // namespace

std::string write_table(const std::map<std::string, std::string>& entries) {
  constexpr size_t kRoomPerEntry = 256;
  size_t bytes = kRoomPerEntry;
  for (const auto& [key, value] : entries) bytes += 2 * key.size() + value.size() + kRoomPerEntry;
  std::string file;
  file.reserve(bytes);
  std::vector<std::string> handles;
  handles.reserve(entries.size());
  Entries index;
  for (const auto& [key, value] : entries)
    index.emplace_back(key, handles.emplace_back(append_block(file, {{key, value}})));
  std::string footer = append_block(file, {});  // the index of metadata, of which there is none
  footer += append_block(file, index);
  footer.resize(kFooterBytes - sizeof kMagic);
  append_little_endian(footer, kMagic, sizeof kMagic);
  file += footer;
  return file;
}

std::vector<std::string_view> read_table_values(std::string_view file) {
  FL_CHECK(file.size() >= kFooterBytes, "it has only ", file.size(), " bytes, so it was cut short or is no checkpoint");
  std::string_view magic = file.substr(file.size() - sizeof kMagic);
  FL_CHECK(take_little_endian(magic, sizeof kMagic) == kMagic,
           "it does not end as a checkpoint does, so it was cut short or is another kind of file");
  std::string_view footer = file.substr(file.size() - kFooterBytes);
  file.remove_suffix(kFooterBytes);
  uint64_t after_metadata = 0;
  read_block(file, footer, after_metadata);
  std::vector<std::string_view> values;
  uint64_t first_free = 0;
  for (std::string_view handle : read_block(file, footer, after_metadata)) {
    const std::vector<std::string_view> more = read_block(file, handle, first_free);
    values.insert(values.end(), more.begin(), more.end());
  }
  return values;
}

}  // namespace fastlite::flex
