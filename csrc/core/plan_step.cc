#include "core/plan_step.h"

#include "base/error.h"

namespace fastlite {

void rethrow_at(const PlanStep& step, int subgraph) {
  const std::string place = text(step.describe(), subgraph > 0 ? text(" of subgraph ", subgraph) : "", ": ");
  try {
    throw;
  } catch (const ValueError& error) {
    throw ValueError(place + error.what());
  } catch (const Error& error) {
    throw Error(place + error.what());
  }
}

}  // namespace fastlite
