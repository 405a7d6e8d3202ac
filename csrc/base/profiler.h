#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fastlite {

// Records what ran and for how long. Events nest: a delegate's steps lie inside its DELEGATE node, and a loop body's
// inside its WHILE.
class Profiler {
 public:
  struct Event {
    std::string name;
    std::string backend;
    int subgraph = 0;
    std::vector<int> nodes;  // the original nodes that it covers
    int depth = 0;
    int64_t start_ns = 0;
    int64_t duration_ns = 0;
  };

  // Times its own life as one event.
  class Scope {
   public:
    Scope(Profiler& profiler, std::string_view name, std::string_view backend, int subgraph,
          std::span<const int> nodes);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Profiler& profiler_;
    size_t event_;
  };

  std::vector<Event> take_events();

 private:
  std::vector<Event> events_;
  int depth_ = 0;
};

}  // namespace fastlite
