#pragma once

#include <vector>

#include "rewrite/graph.h"

// Rewrites that keep the partition's outputs, each in a file of its own under passes/. pipeline.cc has their order.
namespace fastlite::rewrite {

// Whether a back end can run an operator.
using Supports = FunctionRef<bool(const ir::Op&)>;

// Turns a list that a loop rebuilds around a new item, by two slices and a concatenation, into an update of the list.
// Returns the updates. It is for a whole subgraph, since the nodes that it replaces have no lowered form.
std::vector<const Stage*> update_lists_in_place(Graph& graph);

// Multiplies many steps of a loop's input sequence at once.
void multiply_sequences_ahead(Graph& graph);

// Drops the stages whose results nothing needs, such as a composite's unread arguments.
void remove_unneeded(Graph& graph);

// Lets an update wait for the other readers of its operand, so that it can be done in place.
void delay_updates(Graph& graph);

// Makes a clamp the activation of the convolution or matrix product before it.
void merge_clamps(Graph& graph, Supports supports);

// Turns a transposed convolution with few channels or short rows into a plain one and copies.
void widen_transposed_convolutions(Graph& graph);

// Turns copies that move nothing into reshapes, and merges chains of reshapes and of transposes.
void simplify_layout(Graph& graph);
// One of those rewrites: a transpose of a transpose reads the first one's input. Returns the stage in its place.
Stage& merge_transposes(Graph& graph, Stage& stage);

// Gives the operators between transposes the order of axes under which those cancel.
void cancel_transposes(Graph& graph);

// Makes one transpose of two with reshapes between them.
void merge_reshaped_transposes(Graph& graph);

// Makes zero padding part of the convolution after it, and SPACE_TO_BATCH around one its dilation.
void fold_into_windows(Graph& graph);

// Turns long sequences from one row into one column, from their convolutions on, so that they can run in bands.
void stand_sequences_upright(Graph& graph);

// Does what it can to an image before it is upsampled, and joins a bilinear resize with the ARG_MAX after it.
void defer_upsampling(Graph& graph);

// Makes a float convolution of an image whose pixels were doubled a transposed one of the small image.
void fold_doubling_into_filters(Graph& graph);

// Adds two tensors before they are split, and not part by part, as conditioned gates do.
void add_before_splitting(Graph& graph);

// Makes biases, clamps, PReLUs, 8-bit tables and residual sums part of the convolution or matrix product before them.
void fuse_epilogues(Graph& graph);

// Turns each remaining chain of 8-bit elementwise operators into one table.
void tabulate_byte_chains(Graph& graph);

// Stores the inputs of 8-bit products signed or unsigned, whichever the CPU's dot instructions take.
void match_dot_signedness(Graph& graph);

// Takes the mean and the variance, or the mean square, of a normalization in one pass, and an RMS one whole.
void fuse_moments(Graph& graph);

// Makes one step of a rotary embedding and the transposes around it.
void fuse_rotary_embeddings(Graph& graph);

// Joins fully connected layers of one input, and the two of a gated MLP with their activation and product.
void fuse_projections(Graph& graph);

// Makes one ir::Attention of two products, what lies between them, and the transposes and repeats around them.
void fuse_attention(Graph& graph);

// Joins connected elementwise operators, and softmax, into programs.
void fuse_elementwise(Graph& graph);

// Runs float convolutions and matrix products in half precision, and stores what passes between them as float16. Unlike
// the others it changes the outputs, so it runs only on request.
void compute_in_half_precision(Graph& graph);

}  // namespace fastlite::rewrite
