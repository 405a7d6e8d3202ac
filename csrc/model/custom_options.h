#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace fastlite::model {

// The FlexBuffers map in which most custom operators keep their options. An option that the map lacks reads as its
// fallback, and throws if there is none.
class CustomOptions {
 public:
  // No bytes are an empty map. Throws for bytes that are no map. They must outlive this object.
  explicit CustomOptions(std::span<const uint8_t> bytes, const char* role = "custom options");

  int64_t integer(const char* name, std::optional<int64_t> fallback = {}) const;
  double real(const char* name, std::optional<double> fallback = {}) const;
  bool boolean(const char* name) const { return integer(name, 0) != 0; }
  std::string_view string(const char* name, std::optional<std::string_view> fallback = {}) const;
  std::vector<int64_t> integers(const char* name) const;

 private:
  std::span<const uint8_t> bytes_;
  const char* role_;
};

// An item of custom options that are a FlexBuffers list of strings. Throws for other bytes.
std::string_view listed_string(std::span<const uint8_t> bytes, size_t position);

}  // namespace fastlite::model
