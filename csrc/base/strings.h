#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

// A string tensor's bytes: an int32 count, count + 1 int32 offsets from the start, then the characters.
namespace fastlite {

size_t encoded_strings_size(std::span<const std::string_view> strings);
void encode_strings(std::span<const std::string_view> strings, std::byte* out);
// Views into `bytes`. Throws if the offsets do not fit; no bytes at all are no strings.
std::vector<std::string_view> decode_strings(std::span<const std::byte> bytes);

}  // namespace fastlite
