#pragma once

#include <cstdint>
#include <memory>

#include "base/crew.h"

namespace fastlite {

// One pool's claim on a crew. Between uses the crew is free for other teams of its size, so models that run in turn
// find the workers still awake, and do not wait for each other's to leave the cores. There are never more crews than
// teams.
class Team {
 public:
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  // The crew is this team's until `release`.
  Crew& engage();
  void release();

 private:
  int threads_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace fastlite
