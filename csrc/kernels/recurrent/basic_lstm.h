#pragma once

#include <memory>

#include "core/kernel.h"

namespace fastlite::kernels {

// LSTM with the kernel type BASIC: one matrix for all gates, and its states as plain inputs and outputs.
std::unique_ptr<Kernel> make_basic_lstm();

}  // namespace fastlite::kernels
