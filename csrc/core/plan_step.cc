#include "core/plan_step.h"

#include "base/error.h"
#include "core/shape_error.h"
#include "core/unsupported.h"

namespace fastlite {

void rethrow_at(const PlanStep& step, int subgraph) {
  const std::string place = text(step.describe(), subgraph > 0 ? text(" of subgraph ", subgraph) : "", ": ");
  try {
    throw;
  } catch (const UnsupportedError&) {
    throw;  // it is about the whole model
  } catch (const ShapeError& error) {
    throw ShapeError(place + error.what());
  } catch (const ValueError& error) {
    throw ValueError(place + error.what());
  } catch (const Error& error) {
    throw Error(place + error.what());
  }
}

}  // namespace fastlite
