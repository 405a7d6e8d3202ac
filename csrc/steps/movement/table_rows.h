#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "ir/tensor.h"

namespace fastlite::steps {

// Reads the rows of a table that stays in the model's file, and keeps a few megabytes of the recent ones.
class TableRows {
 public:
  // Null unless the table is such a one, and a run's `lookups` are few enough to read one by one.
  static std::unique_ptr<TableRows> make(const ir::Tensor& table, int64_t row_bytes, int64_t lookups);
  TableRows(std::shared_ptr<const Constant> table, size_t row_bytes);

  // Valid until the next call. Throws if the file has changed.
  const std::byte* row(int64_t index);
  void gather(const int64_t* indices, int64_t count, std::byte* to);

 private:
  std::shared_ptr<const Constant> table_;
  size_t row_bytes_;
  size_t slots_;
  Buffer rows_;
  Buffer tags_;  // for each slot, 1 + the index of its row, or 0
};

}  // namespace fastlite::steps
