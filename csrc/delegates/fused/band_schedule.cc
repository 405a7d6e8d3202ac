#include "delegates/fused/band_schedule.h"

#include <algorithm>

namespace fastlite::fused {
namespace {

bool is_empty(Span rows) { return rows.size() <= 0; }

// Widens `wanted` by what a task reads of the others to compute `rows`.
void add_reads(const BandGroup& group, int task, Span rows, std::vector<Span>& wanted) {
  if (is_empty(rows)) return;
  for (size_t input = 0; input < group.writers[task].size(); ++input) {
    const int writer = group.writers[task][input];
    if (writer == kOutside) continue;
    const Span read = group.tasks[task].step->input_rows(input, rows);
    if (is_empty(read)) continue;
    Span& all = wanted[writer];
    all = is_empty(all) ? read : Span{std::min(all.begin, read.begin), std::max(all.end, read.end)};
  }
}

}  // namespace

BandGroup::BandGroup(std::span<const Task> members) : tasks(members) {
  for (const Task& task : tasks) {
    std::vector<int>& found = writers.emplace_back();
    for (const Tensor* input : task.inputs) {
      const auto writer = std::ranges::find(tasks, input, [](const Task& other) { return other.outputs[0]; });
      found.push_back(writer != tasks.end() ? static_cast<int>(writer - tasks.begin()) : kOutside);
    }
  }
}

std::vector<Span> rows_needed(const BandGroup& group, Span output) {
  std::vector<Span> needed(group.tasks.size());
  needed.back() = output;
  for (int task = group.size() - 1; task >= 0; --task) {
    Span& rows = needed[task];
    if (is_empty(rows)) continue;
    const int multiple = group.tasks[task].step->row_multiple();
    rows = {rows.begin / multiple * multiple, std::min(round_up(rows.end, multiple), group.height(task))};
    add_reads(group, task, rows, needed);
  }
  return needed;
}

std::vector<BandWork> schedule_bands(const BandGroup& group, Span output, int band_rows) {
  std::vector<Span> left = rows_needed(group, output);
  std::vector<BandWork> schedule;
  while (!is_empty(left.back())) {
    const std::vector<Span> band =
        rows_needed(group, {output.begin, std::min(left.back().begin + band_rows, output.end)});
    std::vector<Span> still_read(group.tasks.size());
    for (int task = 0; task < group.size(); ++task) add_reads(group, task, left[task], still_read);
    for (int task = 0; task < group.size(); ++task) {
      const Span rows{left[task].begin, std::min(band[task].end, left[task].end)};
      if (is_empty(rows)) continue;
      schedule.push_back(
          {task, rows, is_empty(still_read[task]) ? rows.begin : std::min(rows.begin, still_read[task].begin)});
      left[task].begin = rows.end;
    }
  }
  return schedule;
}

}  // namespace fastlite::fused
