#include "steps/image/float_image.h"

#include <algorithm>
#include <atomic>
#include <functional>

#include "base/shape.h"

namespace fastlite::steps {
namespace {

constexpr int64_t kValuesPerTask = 32768;

// Calls body(first, count) for runs of values. Threads meet where a cache line of bytes ends.
void for_each_run(const FloatImage& image, ThreadPool& pool, FunctionRef<void(int64_t, int64_t)> body) {
  constexpr int64_t kLine = 64;
  pool.split(divide_up(image.count, kLine), kValuesPerTask / kLine, [&](int64_t begin, int64_t end, int /*thread*/) {
    body(begin * kLine, std::min(end * kLine, image.count) - begin * kLine);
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
  for_each_run(*this, pool, [&](int64_t first, int64_t length) {
    const compute::ValueRange range = compute::widen_range({}, values + first, length);
    extend(lowest, range.min, std::less{});
    extend(highest, range.max, std::greater{});
  });
  return compute::choose_quantization({lowest, highest}, rule);
}

void FloatImage::quantize(const compute::DynamicQuantization& quantization, std::byte* bytes, ThreadPool& pool) const {
  for_each_run(*this, pool, [&](int64_t first, int64_t length) {
    compute::quantize_dynamically(values + first, length, quantization, bytes + first);
  });
}

}  // namespace fastlite::steps
