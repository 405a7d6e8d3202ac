#include "rewrite/pipeline.h"

namespace fastlite::rewrite {

void run_passes(Graph& graph) {
  remove_unneeded(graph);
  widen_transposed_convolutions(graph);
  simplify_layout(graph);
  fuse_rotary_embeddings(graph);
  fuse_attention(graph);
  cancel_transposes(graph);
  merge_reshaped_transposes(graph);
  multiply_sequences_ahead(graph);
  fold_into_windows(graph);
  stand_sequences_upright(graph);
  defer_upsampling(graph);
  fold_doubling_into_filters(graph);
  widen_transposed_convolutions(graph);
  fuse_moments(graph);
  add_before_splitting(graph);
  fuse_epilogues(graph);
  fuse_projections(graph);
  tabulate_byte_chains(graph);
  match_dot_signedness(graph);
  delay_updates(graph);
  fuse_elementwise(graph);
}

void run_plain_passes(Graph& graph, Supports supports) {
  remove_unneeded(graph);
  fold_into_windows(graph);
  merge_clamps(graph, supports);
}

}  // namespace fastlite::rewrite
