#include "delegates/fused/bands.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "compute/cpu.h"
#include "delegates/fused/band_schedule.h"
#include "delegates/fused/banded_step.h"

namespace fastlite::fused {
namespace {

using steps::Rows;

constexpr size_t kMostTasksInGroup = 10;
constexpr int kFewestBandPixels = 128;  // fewer leave register tiles part empty
// With threads, groups pay for small images too: rows that stay with one thread need no barrier and no transfer.
constexpr size_t kFewestBytesForThreads = 16 << 10;
constexpr double kMostRepeatedWork = 0.12;  // of rows that two threads both compute

struct Banding {
  size_t tasks = 0;
  std::vector<Rows> shares;
  int band_rows = 0;
};

size_t constant_bytes(const Task& task) {
  size_t bytes = 0;
  for (const Tensor* input : task.inputs) bytes += input != nullptr && input->constant ? bytes_of(*input) : 0;
  return bytes;
}

std::vector<Rows> share_rows(const BandGroup& group, int threads) {
  const int height = group.height(group.size() - 1);
  const int multiple = group.tasks.back().step->row_multiple();
  const int64_t units = divide_up(height, multiple);
  const int64_t count = std::min<int64_t>(threads, units);
  std::vector<Rows> shares;
  const auto edge = [&](int64_t share) { return std::min(static_cast<int>(units * share / count) * multiple, height); };
  for (int64_t share = 0; share < count; ++share) shares.push_back({edge(share), edge(share + 1)});
  return shares;
}

// How much longer the busiest thread takes than with an even part of the work, counting work in bytes written.
double excess_work(const BandGroup& group, const std::vector<Rows>& shares, int threads) {
  const auto work = [&](Rows output) {
    const std::vector<Rows> needed = rows_needed(group, output);
    double bytes = 0;
    for (int task = 0; task < group.size(); ++task) {
      bytes += static_cast<double>(group.row_bytes(task)) * (needed[task].end - needed[task].begin);
    }
    return bytes;
  };
  double most = 0;
  for (const Rows share : shares) most = std::max(most, work(share));
  return most * threads / work({0, shares.back().end}) - 1;
}

class Grouper {
 public:
  Grouper(const Graph& graph, std::span<const Task> tasks, int threads) : tasks_(tasks), threads_(threads) {
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const Tensor* input : tasks[task].inputs) last_read_[input] = task;
    }
    for (const Tensor* output : graph.outputs()) last_read_[output] = tasks.size();
  }

  // The longest worthwhile group that starts at a task.
  std::optional<Banding> starting_at(size_t first) const {
    if (!can_join(tasks_[first]) || !is_large(tasks_[first])) return std::nullopt;
    std::optional<Banding> best;
    size_t needed_until = 0;
    size_t weights = constant_bytes(tasks_[first]);
    for (size_t last = first + 1; last < std::min(tasks_.size(), first + kMostTasksInGroup); ++last) {
      weights += constant_bytes(tasks_[last]);
      if (!can_join(tasks_[last]) || weights > cache_bytes_ / 2) break;
      needed_until = std::max(needed_until, last_read_.at(tasks_[last - 1].outputs[0]));
      if (needed_until > last || !is_large(tasks_[last - 1])) continue;
      if (auto banding = plan(BandGroup(tasks_.subspan(first, last + 1 - first)))) best = std::move(banding);
    }
    return best;
  }

 private:
  bool can_join(const Task& task) const {
    return task.step->splits_by_rows() && task.outputs[0]->elements() > 0 && last_read_.contains(task.outputs[0]);
  }

  bool is_large(const Task& task) const {
    return bytes_of(*task.outputs[0]) > (threads_ > 1 ? kFewestBytesForThreads : cache_bytes_ / 2);
  }

  std::optional<Banding> plan(const BandGroup& group) const {
    const Shape& output = group.tasks.back().outputs[0]->shape;
    size_t image_bytes = 0;
    int multiple = 1;
    for (int task = 0; task < group.size(); ++task) {
      image_bytes += bytes_of(*group.tasks[task].outputs[0]);
      multiple = std::max(multiple, group.tasks[task].step->row_multiple());
    }
    const auto fitting =
        static_cast<int>(std::min<uint64_t>(uint64_t{cache_bytes_} / 2 * output[1] / image_bytes, output[1]));
    const int fewest = round_up(std::max(divide_up(kFewestBandPixels, output[2]), 2), multiple);
    // A pair is worth it even where its smallest band overflows: the image between them need never exist.
    if (fitting < fewest && group.size() > 2) return std::nullopt;
    Banding banding{group.tasks.size(), share_rows(group, threads_), std::max(fitting / multiple * multiple, fewest)};
    if (excess_work(group, banding.shares, threads_) > kMostRepeatedWork) return std::nullopt;
    return banding;
  }

  std::span<const Task> tasks_;
  int threads_;
  size_t cache_bytes_ = compute::cpu().l2_bytes;
  std::unordered_map<const Tensor*, size_t> last_read_;
};

}  // namespace

std::vector<Task> group_into_bands(const Graph& graph, std::vector<Task> tasks, int threads) {
  const Grouper grouper(graph, tasks, threads);
  std::vector<Task> grouped;
  for (size_t next = 0; next < tasks.size();) {
    if (const std::optional<Banding> banding = grouper.starting_at(next)) {
      grouped.push_back(
          make_banded_task(std::span(tasks).subspan(next, banding->tasks), banding->shares, banding->band_rows));
      next += banding->tasks;
    } else {
      grouped.push_back(std::move(tasks[next++]));
    }
  }
  return grouped;
}

}  // namespace fastlite::fused
