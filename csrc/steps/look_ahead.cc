#include "steps/look_ahead.h"

#include <algorithm>
#include <cstring>

#include "base/buffer.h"
#include "steps/movement/indices.h"

namespace fastlite::steps {
namespace {

// Enough rows for a matrix product to run at full speed; a loop that ends early wastes no more than these.
constexpr int64_t kRowsPerBatch = 128;

int64_t rows_of(const ir::Op& product) { return product.output().elements() / product.input(1).shape[0]; }

class LookAhead final : public Step {
 public:
  LookAhead(const ir::Op& product, const ir::Tensor& sequence, DType counter, const Setup& setup)
      : counter_type_(counter),
        counter_input_(product.inputs.size()),
        length_(sequence.shape[0]),
        batch_(items_per_product(product, length_)),
        item_bytes_(bytes_of(product.input())),
        result_bytes_(bytes_of(product.output())),
        items_(batch_ * item_bytes_),
        results_(batch_ * result_bytes_),
        product_(product_of_items(product, batch_, setup)) {}

  size_t scratch_bytes() const override { return product_.scratch_bytes(); }
  bool reads(size_t input) const override { return input == 0 || input == counter_input_; }

  // Nothing tells the step when a loop starts again, so a result serves only the next index, with the item unchanged.
  void run(const ir::Arguments& arguments) override {
    int64_t index = 0;
    Indices(counter_type_, arguments.inputs.back(), 1).widen_below(length_, &index);
    const std::byte* item = arguments.input<std::byte>() + index * item_bytes_;
    if (index != next_ || index >= first_ + batch_ ||
        std::memcmp(item, items_.data() + (index - first_) * item_bytes_, item_bytes_) != 0) {
      multiply_from(std::min(index, length_ - batch_), arguments);
    }
    next_ = index + 1;
    std::memcpy(arguments.outputs[0], results_.data() + (index - first_) * result_bytes_, result_bytes_);
  }

 private:
  void multiply_from(int64_t first, const ir::Arguments& arguments) {
    next_ = -1;
    first_ = first;
    std::memcpy(items_.data(), arguments.input<std::byte>() + first * item_bytes_, items_.size());
    product_.run({items_.data()}, results_.data(), arguments.scratch, arguments.pool);
  }

  DType counter_type_;
  size_t counter_input_;
  int64_t length_;
  int64_t batch_;  // items in one product
  size_t item_bytes_;
  size_t result_bytes_;
  Buffer items_;
  Buffer results_;
  InnerStep product_;
  int64_t first_ = 0;  // the index that the batch starts at
  int64_t next_ = -1;
};

}  // namespace

int64_t items_per_product(const ir::Op& product, int64_t length) {
  return divide_up(length, divide_up(length, divide_up(kRowsPerBatch, rows_of(product))));
}

InnerStep product_of_items(const ir::Op& product, int64_t count, const Setup& setup) {
  const Shape& weights = product.input(1).shape;
  const ir::Tensor items = made_up(DType::kFloat32, {count * rows_of(product), weights[1]});
  const ir::Tensor results = made_up(DType::kFloat32, {count * rows_of(product), weights[0]});
  ir::Op batched{product.attributes, product.inputs, {&results}};
  batched.inputs[0] = &items;
  return {batched, setup};
}

bool can_look_ahead(const ir::Op& product, const ir::Tensor& sequence) {
  const auto is_fixed = [](const ir::Tensor* input) { return input == nullptr || input->constant; };
  return sequence.type == DType::kFloat32 && product.output().type == DType::kFloat32 && sequence.shape[0] > 1 &&
         sequence.elements() > 0 && product.output().elements() > 0 && product.input(1).shape.rank() == 2 &&
         std::all_of(product.inputs.begin() + 1, product.inputs.end(), is_fixed) && rows_of(product) < kRowsPerBatch;
}

std::unique_ptr<Step> compile_look_ahead(const ir::Op& product, const ir::Tensor& sequence, DType counter,
                                         const Setup& setup) {
  return std::make_unique<LookAhead>(product, sequence, counter, setup);
}

}  // namespace fastlite::steps
