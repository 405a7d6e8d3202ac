#include "core/errors.h"

namespace fastlite {
namespace {

std::string describe(const Plan& plan, int node) {
  const std::vector<model::Operator>& operators = plan.graph.source().operators;
  if (node >= std::ssize(operators)) {
    return text("node ", node, " (delegate ", plan.delegate_nodes[node - operators.size()].delegate, ")");
  }
  const model::Operator& op = operators[node];
  if (op.origin == nullptr || op.origin->name == op.name) return text("node ", node, " (", op.name, ")");
  return text("node ", op.origin_index, " (", op.origin->name, ", as ", op.name, ")");
}

}  // namespace

void rethrow_at(const Plan& plan, int node) {
  const int subgraph = plan.graph.index;
  const std::string place = text(describe(plan, node), subgraph > 0 ? text(" of subgraph ", subgraph) : "", ": ");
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
