#pragma once

#include <memory>

#include "steps/inner_step.h"

// A FullyConnected of `sequence[counter]`, in a loop whose counter goes up by one. It multiplies many items at once,
// since one matrix product is far quicker than a product for each row.
namespace fastlite::steps {

bool can_look_ahead(const ir::Op& product, const ir::Tensor& sequence);

// The step takes the product's inputs, with the sequence in place of the first, and then the counter.
std::unique_ptr<Step> compile_look_ahead(const ir::Op& product, const ir::Tensor& sequence, DType counter,
                                         const Setup& setup);

// How many items of a sequence to multiply at once, and the product of so many. `product` is for one.
int64_t items_per_product(const ir::Op& product, int64_t length);
InnerStep product_of_items(const ir::Op& product, int64_t count, const Setup& setup);

}  // namespace fastlite::steps
