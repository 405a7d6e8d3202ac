#include "base/team.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/fork_safe_mutex.h"

namespace fastlite {
namespace {

struct IdleCrew {
  std::thread::id leader;
  std::unique_ptr<Crew> crew;
};

// For the teams of one size.
struct Roster {
  size_t teams = 0;
  size_t crews = 0;
  std::vector<IdleCrew> idle;  // the latest last
};

// The crews from before a fork stay under their own key for good: their threads do not exist, so cannot be joined.
void with_roster(int threads, FunctionRef<void(Roster&)> use) {
  struct Rosters {
    ForkSafeMutex mutex;
    std::map<std::pair<int, int>, Roster> by_generation_and_size;
  };
  static auto* const rosters = new Rosters;  // teams may outlive static destructors
  const std::scoped_lock lock(rosters->mutex);
  use(rosters->by_generation_and_size[{platform::fork_generation(), threads}]);
}

}  // namespace

Team::Team(int threads) : threads_(threads) {
  with_roster(threads_, [](Roster& roster) {
    roster.idle.reserve(roster.teams + 1);  // so that releasing cannot fail
    ++roster.teams;
  });
}

Team::~Team() {
  release();
  with_roster(threads_, [&](Roster& roster) {
    if (--roster.teams >= roster.crews) return;
    --roster.crews;
    crew_ = std::move(roster.idle.front().crew);
    roster.idle.erase(roster.idle.begin());
  });
}

Crew& Team::engage() {
  if (!crew_) {
    with_roster(threads_, [&](Roster& roster) {
      // Workers inherit their first leader's cores, so another thread's crew is the last resort.
      auto found =
          std::ranges::find(roster.idle.rbegin(), roster.idle.rend(), std::this_thread::get_id(), &IdleCrew::leader);
      if (found == roster.idle.rend() && roster.crews < roster.teams) {
        crew_ = std::make_unique<Crew>(threads_);
        ++roster.crews;
        return;
      }
      if (found == roster.idle.rend()) --found;
      crew_ = std::move(found->crew);
      roster.idle.erase(std::next(found).base());
    });
  }
  if (crew_->is_spent()) crew_ = std::make_unique<Crew>(threads_);
  return *crew_;
}

void Team::release() {
  if (!crew_) return;
  crew_->expect_rounds(false);
  with_roster(threads_, [&](Roster& roster) { roster.idle.push_back({std::this_thread::get_id(), std::move(crew_)}); });
}

}  // namespace fastlite
