#include "model/custom_options.h"

#include "base/error.h"
#include "flatbuffers/flexbuffers.h"

namespace fastlite::model {
namespace {

// Null for bytes that are damaged.
flexbuffers::Reference verified_root(std::span<const uint8_t> bytes) {
  // Without this record of what is verified, shared values could take exponential time.
  std::vector<uint8_t> verified;
  flexbuffers::Verifier verifier(bytes.data(), bytes.size(), &verified, /*_check_alignment=*/false);
  return verifier.VerifyBuffer() ? flexbuffers::GetRoot(bytes.data(), bytes.size()) : flexbuffers::Reference();
}

flexbuffers::Reference find(std::span<const uint8_t> bytes, const char* role, const char* name, bool required) {
  const auto value =
      bytes.empty() ? flexbuffers::Reference() : flexbuffers::GetRoot(bytes.data(), bytes.size()).AsMap()[name];
  FL_CHECK(!required || !value.IsNull(), "there is no \"", name, "\" in its ", role);
  return value;
}

flexbuffers::Reference expect_number(const flexbuffers::Reference& value, const char* name) {
  FL_CHECK(value.IsNumeric() || value.IsBool(), "the custom option \"", name, "\" is not a number");
  return value;
}

template <typename Vector>
std::vector<int64_t> read_integers(Vector vector, const char* name) {
  std::vector<int64_t> values(vector.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = expect_number(vector[i], name).AsInt64();
  return values;
}

}  // namespace

CustomOptions::CustomOptions(std::span<const uint8_t> bytes, const char* role) : bytes_(bytes), role_(role) {
  FL_CHECK(bytes.empty() || verified_root(bytes).IsMap(), "its ", bytes.size(), " bytes of ", role,
           " are not a FlexBuffers map");
}

int64_t CustomOptions::integer(const char* name, std::optional<int64_t> fallback) const {
  const auto value = find(bytes_, role_, name, !fallback);
  return value.IsNull() ? *fallback : expect_number(value, name).AsInt64();
}

double CustomOptions::real(const char* name, std::optional<double> fallback) const {
  const auto value = find(bytes_, role_, name, !fallback);
  return value.IsNull() ? *fallback : expect_number(value, name).AsDouble();
}

std::string_view CustomOptions::string(const char* name, std::optional<std::string_view> fallback) const {
  const auto value = find(bytes_, role_, name, !fallback);
  if (value.IsNull()) return *fallback;
  FL_CHECK(value.IsString(), "the custom option \"", name, "\" is not a string");
  return {value.AsString().c_str(), value.AsString().size()};
}

std::vector<int64_t> CustomOptions::integers(const char* name) const {
  const auto value = find(bytes_, role_, name, true);
  if (value.IsTypedVector()) return read_integers(value.AsTypedVector(), name);
  if (value.IsFixedTypedVector()) return read_integers(value.AsFixedTypedVector(), name);
  FL_CHECK(value.IsUntypedVector(), "the custom option \"", name, "\" is not a list");
  return read_integers(value.AsVector(), name);
}

std::string_view listed_string(std::span<const uint8_t> bytes, size_t position) {
  const auto root = verified_root(bytes);
  FL_CHECK(root.GetType() == flexbuffers::FBT_VECTOR && root.AsVector()[position].IsString(), "its ", bytes.size(),
           " bytes of custom options are not a FlexBuffers list of strings");
  const flexbuffers::String item = root.AsVector()[position].AsString();
  return {item.c_str(), item.length()};
}

}  // namespace fastlite::model
