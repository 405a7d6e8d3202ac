#include "base/profiler.h"

#include <utility>

#include "platform/platform.h"

namespace fastlite {

Profiler::Scope::Scope(Profiler& profiler, std::string_view name, std::string_view backend, int subgraph,
                       std::span<const int> nodes)
    : profiler_(profiler), event_(profiler.events_.size()) {
  profiler.events_.push_back(
      {std::string(name), std::string(backend), subgraph, {nodes.begin(), nodes.end()}, profiler.depth_});
  ++profiler.depth_;
  profiler.events_[event_].start_ns = platform::now_ns();
}

Profiler::Scope::~Scope() {
  Event& event = profiler_.events_[event_];
  event.duration_ns = platform::now_ns() - event.start_ns;
  --profiler_.depth_;
}

std::vector<Profiler::Event> Profiler::take_events() { return std::exchange(events_, {}); }

}  // namespace fastlite
