#include "steps/image/image_step.h"

#include <algorithm>

#include "base/buffer.h"

namespace fastlite::steps {
namespace {

// What is worth waking a thread for.
constexpr int64_t kElementsPerTask = 65536;

size_t image_bytes(const ir::Tensor& tensor) { return tensor.shape.elements(1, 4) * element_size(tensor.type); }

}  // namespace

Sliding sliding_along(int axis, const Window& window, const ir::Op& op) {
  return {window, op.input().shape[axis], op.output().shape[axis]};
}

ImageStep::ImageStep(const ir::Op& op, const Setup& setup, size_t thread_scratch, int64_t row_elements)
    : batch_(op.output().shape[0]),
      height_(op.output().shape[1]),
      input_image_bytes_(image_bytes(op.input())),
      output_image_bytes_(image_bytes(op.output())),
      threads_(setup.threads),
      thread_scratch_(round_up(thread_scratch, kAlignment)),
      grain_(divide_up(kElementsPerTask, std::max<int64_t>(row_elements, 1))) {}

void ImageStep::run(const ir::Arguments& arguments) {
  arguments.pool.split(int64_t{batch_} * height_, grain_, [&](int64_t begin, int64_t end, int thread) {
    for_each_image(begin, end, height_, [&](int64_t image, Span rows) {
      compute_rows(arguments.input<std::byte>() + image * input_image_bytes_,
                   arguments.output<std::byte>() + image * output_image_bytes_, rows,
                   arguments.scratch + thread * thread_scratch_);
    });
  });
}

void ImageStep::run_rows(const ir::Arguments& arguments, Span rows) const {
  compute_rows(arguments.inputs[0], arguments.outputs[0], rows, arguments.scratch);
}

}  // namespace fastlite::steps
