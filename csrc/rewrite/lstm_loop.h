#pragma once

#include <optional>

#include "rewrite/graph.h"
#include "steps/lstm_loop.h"

namespace fastlite::rewrite {

// Recognizes the body of a WHILE that is one step of a plain LSTM, as converters write Keras's. The graph is all of it.
std::optional<steps::LstmLoop> match_lstm_loop(Graph& body);

}  // namespace fastlite::rewrite
