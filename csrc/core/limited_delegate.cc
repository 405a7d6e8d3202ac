#include "core/limited_delegate.h"

#include <utility>

namespace fastlite {
namespace {

class LimitedDelegate final : public ir::Delegate {
 public:
  LimitedDelegate(std::shared_ptr<ir::Delegate> delegate, NodeFilter filter)
      : delegate_(std::move(delegate)), filter_(std::move(filter)) {}

  std::string name() const override { return delegate_->name(); }
  bool is_plugin() const override { return delegate_->is_plugin(); }

  std::vector<std::string> claim(const ir::Site& site, std::span<const int> candidates) override {
    std::vector<std::string> reasons(candidates.size(), "only() leaves it out");
    std::vector<int> offered;
    std::vector<size_t> positions;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (!passes(site.graph, candidates[i])) continue;
      offered.push_back(candidates[i]);
      positions.push_back(i);
    }
    if (offered.empty()) return reasons;
    std::vector<std::string> answers = delegate_->claim(site, offered);
    for (size_t i = 0; i < positions.size(); ++i) reasons[positions[i]] = std::move(answers.at(i));
    return reasons;
  }

  std::unique_ptr<ir::Executable> compile(const ir::Site& site, const ir::Partition& partition) override {
    return delegate_->compile(site, partition);
  }

  std::optional<std::vector<Shape>> infer(const ir::Site& site, int node) override {
    return passes(site.graph, node) ? delegate_->infer(site, node) : std::nullopt;
  }

 private:
  bool passes(const ir::Graph& graph, int node) const {
    if (filter_.nodes && (graph.index != filter_.subgraph || !filter_.nodes->contains(node))) return false;
    return !filter_.operators || filter_.operators->contains(std::string(graph.nodes[node].source->name));
  }

  std::shared_ptr<ir::Delegate> delegate_;
  NodeFilter filter_;
};

}  // namespace

std::shared_ptr<ir::Delegate> limit_delegate(std::shared_ptr<ir::Delegate> delegate, NodeFilter filter) {
  return std::make_shared<LimitedDelegate>(std::move(delegate), std::move(filter));
}

}  // namespace fastlite
