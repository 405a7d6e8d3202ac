#pragma once

#include <span>
#include <vector>

#include "delegates/fused/task.h"

namespace fastlite::fused {

inline constexpr int kOutside = -1;

// Tasks that split by rows, in running order. Only the last one's output is needed outside them.
struct BandGroup {
  explicit BandGroup(std::span<const Task> members);
  int size() const { return static_cast<int>(tasks.size()); }
  int height(int task) const { return tasks[task].outputs[0]->shape[1]; }
  size_t row_bytes(int task) const { return bytes_of(*tasks[task].outputs[0]) / height(task); }

  std::span<const Task> tasks;
  std::vector<std::vector<int>> writers;  // for each task's inputs: the task that writes it, or kOutside
};

// One task's part of one band.
struct BandWork {
  int task = 0;
  Span rows;
  // The task's buffer now starts at this row. Rows from here to `rows.begin` are left from earlier bands.
  int first_held = 0;
};

// The rows that each task must compute for those rows of the last.
std::vector<Span> rows_needed(const BandGroup& group, Span output);

// The work that computes those rows of the last task, `band_rows` at a time, and no row twice.
std::vector<BandWork> schedule_bands(const BandGroup& group, Span output, int band_rows);

}  // namespace fastlite::fused
