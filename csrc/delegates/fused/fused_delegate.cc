#include "delegates/fused/fused_delegate.h"

#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "compute/simd/cpu.h"
#include "delegates/fused/bands.h"
#include "delegates/fused/samples.h"
#include "rewrite/pipeline.h"
#include "steps/float16.h"
#include "steps/half/half.h"

namespace fastlite {
namespace {

#if defined(__x86_64__) || defined(__aarch64__)
constexpr bool kMeasuredArchitecture = true;
#else
constexpr bool kMeasuredArchitecture = false;
#endif

// Empty where the delegate is known to win, or where XNNPACK has nothing tuned to offer.
std::string why_xnnpack_may_win(const ir::Op& op) {
  const compute::Cpu& cpu = compute::cpu();
  if (kMeasuredArchitecture && !cpu.amx) return {};
  const bool has_weights = ir::multiply_adds(op) > 0;
  const bool depthwise = op.as<ir::DepthwiseConv>() != nullptr;
  const DType input = op.input().type;
  const bool signed_product = has_weights && !depthwise && input != DType::kInt16 && op.input(1).type == DType::kInt8;
  if (kMeasuredArchitecture) return signed_product ? "XNNPACK has AMX kernels for int8 products" : "";
  const bool hybrid_depthwise = depthwise && input == DType::kFloat32 && op.input(1).type != DType::kFloat32;
  const bool untuned = input == DType::kInt16 || hybrid_depthwise;
  return untuned ? "" : "XNNPACK is tuned for this CPU, and no gain has been measured on it";
}

std::unique_ptr<ir::Executable> compile_partition(const ir::Graph& source, const ir::Partition& partition,
                                                  const steps::Setup& setup, Precision precision) {
  rewrite::Graph graph(source, partition);
  rewrite::run_passes(graph);
  if (precision == Precision::kFloat16 && steps::has_half_precision()) rewrite::compute_in_half_precision(graph);
  std::vector<fused::Task> tasks = fused::compile_stages(graph, setup);
  tasks = fused::group_into_bands(source, graph, std::move(tasks), setup.threads);
  return fused::schedule_tasks(graph, std::move(tasks), setup.threads);
}

class FusedDelegate final : public ir::Delegate {
 public:
  explicit FusedDelegate(const FusedOptions& options) : options_(options) {}

  std::string name() const override { return std::string(kFusedDelegateName); }

  std::vector<std::string> claim(const ir::Site& site, std::span<const int> candidates) override {
    std::vector<std::string> reasons;
    reasons.reserve(candidates.size());
    for (const int node : candidates) reasons.push_back(decline(site.graph.nodes[node]));
    return reasons;
  }

  std::unique_ptr<ir::Executable> compile(const ir::Site& site, const ir::Partition& partition) override {
    const auto compile_graph = [&](const ir::Graph& graph, int threads) {
      return compile_partition(graph, partition,
                               {.rounding = steps::Rounding::kXnnpack,
                                .threads = threads,
                                .bfloat16 = options_.precision == Precision::kBFloat16,
                                .threads_stand_by = true},
                               options_.precision);
    };
    const int threads = site.pool.threads();
    if (auto by_samples = fused::compile_by_samples(site.graph, partition, threads, compile_graph)) return by_samples;
    return compile_graph(site.graph, threads);
  }

 private:
  std::string decline(const ir::Node& node) const {
    for (const ir::Op& op : node.ops()) {
      if (steps::runs_widened(op)) return "nothing can be fused with it in float16";
      if (std::string reason = options_.only_where_faster ? why_xnnpack_may_win(op) : ""; !reason.empty())
        return reason;
    }
    return node.ops().empty() ? "it has no lowered form" : "";
  }

  FusedOptions options_;
};

}  // namespace

Precision parse_precision(std::string_view name, std::string_view role) {
  if (name == "bf16") return Precision::kBFloat16;
  if (name == "fp16") return Precision::kFloat16;
  if (name != "float32") reject(role, " must be float32, bf16 or fp16, not '", name, "'");
  return Precision::kFloat32;
}

FusedOptions default_fused_options() {
  constexpr const char* kVariable = "FASTLITE_PRECISION";
  const char* name = std::getenv(kVariable);
  return {.only_where_faster = true,
          .precision = name != nullptr && *name != '\0' ? parse_precision(name, kVariable) : Precision::kFloat32};
}

std::shared_ptr<ir::Delegate> make_fused_delegate(const FusedOptions& options) {
  return std::make_shared<FusedDelegate>(options);
}

}  // namespace fastlite
