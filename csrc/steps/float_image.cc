#include "steps/float_image.h"

#include <algorithm>
#include <atomic>
#include <functional>

#include "base/shape.h"

namespace fastlite::steps {
namespace {

constexpr int64_t kValuesPerTask = 32768;

// Calls body(first pixel, values) for runs of adjacent values.
void for_each_run(const FloatImage& image, ThreadPool& pool, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t grain = divide_up(kValuesPerTask, std::max<int64_t>(image.channels, 1));
  pool.split(image.pixels, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
    if (image.pitch == image.channels) return body(begin, (end - begin) * image.channels);
    for (int64_t pixel = begin; pixel < end; ++pixel) body(pixel, image.channels);
  });
}

void extend(std::atomic<float>& bound, float value, auto is_beyond) {
  float seen = bound.load(std::memory_order_relaxed);
  while (is_beyond(value, seen) && !bound.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

}  // namespace

compute::DynamicQuantization FloatImage::measure(compute::DynamicRule rule, ThreadPool& pool) const {
  std::atomic<float> lowest = 0;
  std::atomic<float> highest = 0;
  for_each_run(*this, pool, [&](int64_t pixel, int64_t count) {
    const compute::ValueRange range = compute::widen_range({}, values + pixel * pitch, count);
    extend(lowest, range.min, std::less{});
    extend(highest, range.max, std::greater{});
  });
  return compute::choose_quantization({lowest, highest}, rule);
}

void FloatImage::quantize(const compute::DynamicQuantization& quantization, std::byte* bytes, ThreadPool& pool) const {
  for_each_run(*this, pool, [&](int64_t pixel, int64_t count) {
    compute::quantize_dynamically(values + pixel * pitch, count, quantization, bytes + pixel * channels);
  });
}

}  // namespace fastlite::steps
