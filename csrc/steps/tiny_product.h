#pragma once

#include <array>
#include <memory>
#include <vector>

#include "steps/step.h"

// Steps for matrices that take less time to multiply than to pack. Each function gives null for other operators.
namespace fastlite::steps {

// Where the two operands of each entry of a batch start, in bytes.
using EntryOffsets = std::vector<std::array<size_t, 2>>;

std::unique_ptr<Step> make_tiny_batch_matmul(const ir::Op& op, EntryOffsets offsets, const Setup& setup);
std::unique_ptr<Step> make_tiny_fully_connected(const ir::Op& op, const Setup& setup);

}  // namespace fastlite::steps
