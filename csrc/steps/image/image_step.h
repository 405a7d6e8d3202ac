#pragma once

#include <cstddef>
#include <cstdint>

#include "base/window.h"
#include "steps/step.h"

namespace fastlite::steps {

// The operator's window along axis 1 or 2 of its input and output.
Sliding sliding_along(int axis, const Window& window, const ir::Op& op);

// The rows of some images, which threads take in whole multiples.
struct ImageLines {
  int images = 1;
  int lines = 0;  // in each
  int multiple = 1;
};
// Calls body(image, lines, thread) for parts that cover them, on the caller alone if `threads` is 1.
void share_lines(ImageLines all, int threads, ThreadPool& pool, FunctionRef<void(int64_t, Span, int)> body);

// A step from one batch of NHWC images to another, whose output rows can be computed apart. Threads share the rows.
class ImageStep : public Step {
 public:
  size_t scratch_bytes() const final { return threads_ * thread_scratch_; }
  size_t row_scratch_bytes(int /*rows*/) const final { return thread_scratch_; }
  bool splits_by_rows() const override { return batch_ == 1; }
  void run(const ir::Arguments& arguments) final;
  void run_rows(const ir::Arguments& arguments, Span rows) const final;

 protected:
  // `row_elements` is about how many elements are touched for an output row.
  ImageStep(const ir::Op& op, const Setup& setup, size_t thread_scratch, int64_t row_elements);

 private:
  virtual void compute_rows(const void* input, void* output, Span rows, std::byte* scratch) const = 0;

  int batch_;
  int height_;
  size_t input_image_bytes_;
  size_t output_image_bytes_;
  int threads_;
  size_t thread_scratch_;
};

}  // namespace fastlite::steps
