#include "rewrite/pipeline.h"

#include "rewrite/passes.h"

namespace fastlite::rewrite {

void run_passes(Graph& graph) {
  widen_transposed_convolutions(graph);
  simplify_layout(graph);
  cancel_transposes(graph);
  merge_reshaped_transposes(graph);
  fold_into_windows(graph);
  defer_upsampling(graph);
  fuse_moments(graph);
  fuse_attention(graph);
  fuse_epilogues(graph);
  tabulate_byte_chains(graph);
  match_dot_signedness(graph);
  fuse_elementwise(graph);
}

}  // namespace fastlite::rewrite
