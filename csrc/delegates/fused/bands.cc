#include "delegates/fused/bands.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "compute/simd/machine.h"
#include "delegates/fused/band_schedule.h"
#include "delegates/fused/banded_step.h"
#include "steps/cost.h"

namespace fastlite::fused {
namespace {

constexpr size_t kMostTasksInGroup = 10;
constexpr int kLongestOverflowingChain = 3;
constexpr int kFewestBandPixels = 128;  // fewer leave register tiles part empty

struct Banding {
  size_t tasks = 1;
  std::vector<Span> shares;
  int band_rows = 0;
  double saving = 0;  // over running the tasks apart
};

size_t constant_bytes(const Task& task) {
  size_t bytes = 0;
  for (const Tensor* input : task.inputs) bytes += input != nullptr && input->constant ? bytes_of(*input) : 0;
  return bytes;
}

std::vector<Span> share_rows(const BandGroup& group, int threads) {
  const int height = group.height(group.size() - 1);
  const int multiple = group.tasks.back().step->row_multiple();
  const int64_t units = divide_up(height, multiple);
  const int64_t count = std::min<int64_t>(threads, units);
  std::vector<Span> shares;
  shares.reserve(count);
  const auto edge = [&](int64_t share) { return std::min(static_cast<int>(units * share / count) * multiple, height); };
  for (int64_t share = 0; share < count; ++share) shares.push_back({edge(share), edge(share + 1)});
  return shares;
}

double estimate_time(const ir::Graph& source, const Task& task) {
  double time = static_cast<double>(bytes_of(*task.outputs[0])) / compute::machine().cache_bytes_per_ns;
  for (const int node : task.nodes) {
    for (const ir::Op& op : source.nodes[node].ops()) time += steps::product_time(op);
  }
  return time;
}

class Grouper {
 public:
  Grouper(const ir::Graph& source, const Graph& graph, std::span<const Task> tasks, int threads)
      : tasks_(tasks), threads_(threads) {
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const Tensor* input : tasks[task].inputs) last_read_[input] = task;
    }
    for (const Tensor* output : graph.outputs()) last_read_[output] = tasks.size();
    for (const Task& task : tasks) times_.push_back(can_join(task) ? estimate_time(source, task) : 0);
  }

  // For each task, the group to start there that saves most, counting those after it.
  std::vector<Banding> choose() const {
    std::vector<Banding> best(tasks_.size() + 1);
    for (size_t first = tasks_.size(); first-- > 0;) {
      best[first].saving = best[first + 1].saving;
      for_each_group(first, [&](Banding banding) {
        banding.saving += best[first + banding.tasks].saving;
        if (banding.saving > best[first].saving) best[first] = std::move(banding);
      });
    }
    return best;
  }

 private:
  bool can_join(const Task& task) const {
    return task.step->splits_by_rows() && task.outputs[0]->elements() > 0 && last_read_.contains(task.outputs[0]);
  }

  // Of storing a task's whole output before the next task starts.
  double cost_of_cut(size_t task) const {
    const size_t bytes = bytes_of(*tasks_[task].outputs[0]);
    const double spill = bytes / threads_ > cache_bytes_ / 2 ? 1 / machine_.spill_bytes_per_ns / threads_ : 0;
    if (threads_ == 1 || times_[task] < machine_.hand_off_ns) return static_cast<double>(bytes) * spill;
    return machine_.hand_off_ns +
           static_cast<double>(bytes) * std::max(spill, 1 / machine_.shared_bytes_per_ns / threads_);
  }

  void for_each_group(size_t first, FunctionRef<void(Banding)> offer) const {
    if (!can_join(tasks_[first])) return;
    size_t needed_until = 0;
    size_t weights = constant_bytes(tasks_[first]);
    double cuts = 0;
    for (size_t last = first + 1; last < std::min(tasks_.size(), first + kMostTasksInGroup); ++last) {
      weights += constant_bytes(tasks_[last]);
      if (!can_join(tasks_[last]) || weights > cache_bytes_ * 3 / 4) break;
      needed_until = std::max(needed_until, last_read_.at(tasks_[last - 1].outputs[0]));
      cuts += cost_of_cut(last - 1);
      if (needed_until > last || cuts == 0) continue;
      const BandGroup group(tasks_.subspan(first, last + 1 - first));
      if (const int rows = band_rows(group); rows > 0) {
        Banding banding{group.tasks.size(), share_rows(group, threads_), rows};
        banding.saving = cuts - overhead(group, first, banding);
        offer(std::move(banding));
      }
    }
  }

  // As many as the cache holds; 0 if that is too few.
  int band_rows(const BandGroup& group) const {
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
    const int rows = std::max(fitting / multiple * multiple, fewest);
    // A short chain is worth it even where its smallest band overflows: the images between need never exist.
    return fitting >= std::min(fewest, divide_up(output[1], threads_)) || group.size() <= kLongestOverflowingChain
               ? rows
               : 0;
  }

  // The busiest thread's calls, and the work that it does beyond an even part.
  double overhead(const BandGroup& group, size_t first, const Banding& banding) const {
    double most = 0;
    for (const Span share : banding.shares) {
      const std::vector<Span> needed = rows_needed(group, share);
      double time = machine_.call_ns * group.size() * divide_up(share.size(), banding.band_rows);
      for (int task = 0; task < group.size(); ++task) {
        const double rows = needed[task].size();
        time += times_[first + task] * (rows / group.height(task) - 1.0 / threads_);
      }
      most = std::max(most, time);
    }
    return most;
  }

  std::span<const Task> tasks_;
  int threads_;
  const compute::Machine& machine_ = compute::machine();
  size_t cache_bytes_ = compute::cpu().l2_bytes;
  std::unordered_map<const Tensor*, size_t> last_read_;
  std::vector<double> times_;  // of each task, on one thread
};

}  // namespace

std::vector<Task> group_into_bands(const ir::Graph& source, const Graph& graph, std::vector<Task> tasks, int threads) {
  const std::vector<Banding> bandings = Grouper(source, graph, tasks, threads).choose();
  std::vector<Task> grouped;
  for (size_t next = 0; next < tasks.size(); next += bandings[next].tasks) {
    const Banding& banding = bandings[next];
    grouped.push_back(banding.tasks == 1 ? std::move(tasks[next])
                                         : make_banded_task(std::span(tasks).subspan(next, banding.tasks),
                                                            banding.shares, banding.band_rows));
  }
  return grouped;
}

}  // namespace fastlite::fused
