#include "steps/image/image_step.h"

#include <algorithm>

#include "base/buffer.h"
#include "compute/simd/machine.h"
#include "steps/cost.h"

namespace fastlite::steps {
namespace {

size_t image_bytes(const ir::Tensor& tensor) { return tensor.shape.elements(1, 4) * element_size(tensor.type); }

}  // namespace

Sliding sliding_along(int axis, const Window& window, const ir::Op& op) {
  return {window, op.input().shape[axis], op.output().shape[axis]};
}

void share_lines(ImageLines all, int threads, ThreadPool& pool, FunctionRef<void(int64_t, Span, int)> body) {
  const int64_t units = divide_up(all.lines, all.multiple);
  const auto line = [&](int64_t unit) {
    return static_cast<int>(std::clamp<int64_t>(unit * all.multiple, 0, all.lines));
  };
  ThreadPool serial;
  (threads > 1 ? pool : serial).split(all.images * units, 1, [&](int64_t begin, int64_t end, int thread) {
    for (int64_t image = begin / units; image * units < end; ++image) {
      body(image, {line(begin - image * units), line(end - image * units)}, thread);
    }
  });
}

ImageStep::ImageStep(const ir::Op& op, const Setup& setup, size_t thread_scratch, int64_t row_elements)
    : batch_(op.output().shape[0]),
      height_(op.output().shape[1]),
      input_image_bytes_(image_bytes(op.input())),
      output_image_bytes_(image_bytes(op.output())),
      threads_(threads_for(2.0 * batch_ * height_ * row_elements / compute::machine().cache_bytes_per_ns, setup)),
      thread_scratch_(round_up(thread_scratch, kAlignment)) {}

void ImageStep::run(const ir::Arguments& arguments) {
  share_lines({batch_, height_}, threads_, arguments.pool, [&](int64_t image, Span rows, int thread) {
    compute_rows(arguments.input<std::byte>() + image * input_image_bytes_,
                 arguments.output<std::byte>() + image * output_image_bytes_, rows,
                 arguments.scratch + thread * thread_scratch_);
  });
}

void ImageStep::run_rows(const ir::Arguments& arguments, Span rows) const {
  compute_rows(arguments.inputs[0], arguments.outputs[0], rows, arguments.scratch);
}

}  // namespace fastlite::steps
