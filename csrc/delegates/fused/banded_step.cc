#include "delegates/fused/banded_step.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "delegates/fused/band_schedule.h"

namespace fastlite::fused {
namespace {

class BandedStep final : public steps::Step {
 public:
  // Its arguments are all the members' inputs from outside, in order, and the last member's output.
  BandedStep(std::span<Task> tasks, const std::vector<Span>& shares, int band_rows) {
    const BandGroup group(tasks);
    for (const Span share : shares) schedules_.push_back(schedule_bands(group, share, band_rows));
    for (int task = 0; task < group.size(); ++task) {
      Member& member =
          members_.emplace_back(Member{nullptr, group.writers[task], reads_.size(), group.row_bytes(task)});
      for (size_t input = 0; input < member.writers.size(); ++input) {
        if (member.writers[input] == kOutside) reads_.push_back(tasks[task].step->reads(input));
      }
      most_inputs_ = std::max(most_inputs_, member.writers.size());
    }
    for (int task = 0; task < group.size(); ++task) members_[task].step = std::move(tasks[task].step);
    lay_out();
  }

  size_t scratch_bytes() const override { return share_bytes_ * schedules_.size(); }
  bool reads(size_t input) const override { return reads_[input]; }

  void run(const ir::Arguments& arguments) override {
    arguments.pool.run(std::ssize(schedules_), [&](int64_t share, int /*thread*/) {
      run_share(schedules_[share], arguments, arguments.scratch + share * share_bytes_);
    });
  }

 private:
  struct Member {
    std::unique_ptr<steps::Step> step;
    std::vector<int> writers;
    size_t first_argument;
    size_t row_bytes;
    size_t buffer = 0;  // its offset in a share's scratch
  };

  // A share's scratch holds the row-0 pointers, one call's inputs, the steps' scratch, and the members' rows.
  void lay_out() {
    std::vector<int> held(members_.size());
    std::vector<int> computed(members_.size());
    for (const std::vector<BandWork>& schedule : schedules_) {
      for (const BandWork& work : schedule) {
        held[work.task] = std::max(held[work.task], work.rows.end - work.first_held);
        computed[work.task] = std::max(computed[work.task], work.rows.size());
      }
    }
    step_scratch_ = round_up((members_.size() + most_inputs_) * sizeof(void*), kAlignment);
    size_t most_scratch = 0;
    for (size_t task = 0; task < members_.size(); ++task) {
      most_scratch = std::max(most_scratch, members_[task].step->row_scratch_bytes(computed[task]));
    }
    share_bytes_ = step_scratch_ + round_up(most_scratch, kAlignment);
    for (size_t task = 0; task + 1 < members_.size(); ++task) {
      members_[task].buffer = share_bytes_;
      share_bytes_ += round_up(held[task] * members_[task].row_bytes, kAlignment);
    }
    share_bytes_ += kReadSlack;  // so that no thread reads what another writes
  }

  // Slides the rows that are still needed to the front of the member's buffer, and returns where row 0 would be.
  static std::byte* make_room(const Member& member, const BandWork& work, std::byte* scratch, const std::byte* origin) {
    std::byte* buffer = scratch + member.buffer;
    const size_t dropped = work.first_held * member.row_bytes;
    if (origin != nullptr && work.first_held < work.rows.begin) {
      std::memmove(buffer, origin + dropped, (work.rows.begin - work.first_held) * member.row_bytes);
    }
    return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(buffer) - dropped);
  }

  void run_share(const std::vector<BandWork>& schedule, const ir::Arguments& arguments, std::byte* scratch) const {
    ThreadPool serial;
    const std::span<void*> origins(reinterpret_cast<void**>(scratch), members_.size());
    const void** inputs = reinterpret_cast<const void**>(scratch) + members_.size();
    std::ranges::fill(origins, nullptr);
    origins.back() = arguments.outputs[0];
    for (const BandWork& work : schedule) {
      const Member& member = members_[work.task];
      void*& origin = origins[work.task];
      if (&member != &members_.back()) origin = make_room(member, work, scratch, static_cast<std::byte*>(origin));
      size_t argument = member.first_argument;
      for (size_t i = 0; i < member.writers.size(); ++i) {
        inputs[i] = member.writers[i] == kOutside ? arguments.inputs[argument++] : origins[member.writers[i]];
      }
      member.step->run_rows({{inputs, member.writers.size()}, {&origin, 1}, scratch + step_scratch_, serial},
                            work.rows);
    }
  }

  std::vector<Member> members_;
  std::vector<std::vector<BandWork>> schedules_;  // for each share
  std::vector<bool> reads_;
  size_t most_inputs_ = 0;
  size_t step_scratch_ = 0;
  size_t share_bytes_ = 0;
};

}  // namespace

Task make_banded_task(std::span<Task> members, const std::vector<Span>& shares, int band_rows) {
  const BandGroup group(members);
  Task banded{"", {}, {}, members.back().outputs, nullptr};
  for (int task = 0; task < group.size(); ++task) {
    const Task& member = members[task];
    banded.name += (task > 0 ? " | " : "") + member.name;
    banded.nodes.insert(banded.nodes.end(), member.nodes.begin(), member.nodes.end());
    for (size_t i = 0; i < member.inputs.size(); ++i) {
      if (group.writers[task][i] == kOutside) banded.inputs.push_back(member.inputs[i]);
    }
  }
  banded.step = std::make_unique<BandedStep>(members, shares, band_rows);
  return banded;
}

}  // namespace fastlite::fused
