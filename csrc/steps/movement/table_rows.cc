#include "steps/movement/table_rows.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fastlite::steps {
namespace {

constexpr size_t kKeptBytes = size_t{4} << 20;
// A run with a lookup for each page of the table would bring all of it into memory, even if it were mapped.
constexpr size_t kPageBytes = 4096;

}  // namespace

std::unique_ptr<TableRows> TableRows::make(const ir::Tensor& table, int64_t row_bytes, int64_t lookups) {
  const bool suits = table.constant && table.constant->is_read_in_parts() && row_bytes > 0 &&
                     std::cmp_less(lookups, table.constant->size() / kPageBytes);
  return suits ? std::make_unique<TableRows>(table.constant, row_bytes) : nullptr;
}

TableRows::TableRows(std::shared_ptr<const Constant> table, size_t row_bytes)
    : table_(std::move(table)),
      row_bytes_(row_bytes),
      slots_(divide_up(kKeptBytes, row_bytes + sizeof(int64_t))),
      rows_(Buffer::untouched(slots_ * row_bytes)),
      tags_(Buffer::untouched(slots_ * sizeof(int64_t))) {}

const std::byte* TableRows::row(int64_t index) {
  const size_t slot = static_cast<size_t>(index) % slots_;
  std::byte* const row = rows_.data() + slot * row_bytes_;
  if (int64_t& tag = tags_.as<int64_t>()[slot]; tag != index + 1) {
    tag = 0;
    table_->read_part(static_cast<size_t>(index) * row_bytes_, {row, row_bytes_});
    tag = index + 1;
  }
  return row;
}

void TableRows::gather(const int64_t* indices, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * row_bytes_, row(indices[i]), row_bytes_);
}

}  // namespace fastlite::steps
