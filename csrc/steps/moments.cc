#include "steps/moments.h"

#include <algorithm>

#include "compute/reduction/moments.h"
#include "steps/elementwise/map_step.h"

namespace fastlite::steps {
namespace {

class RowMoments final : public Step {
 public:
  explicit RowMoments(const Moments& moments) : moments_(moments) {}

  void run(const ir::Arguments& arguments) override {
    const int64_t depth = moments_.length;
    arguments.pool.split(moments_.outer, divide_up(kCheapGrain, depth), [&](int64_t begin, int64_t end, int) {
      compute::row_moments(arguments.input<float>() + begin * depth, end - begin, depth, moments_.factor,
                           moments_.centred ? arguments.output<float>(1) + begin : nullptr,
                           arguments.output<float>(0) + begin);
    });
  }

 private:
  Moments moments_;
};

class RmsNormalization final : public Step {
 public:
  RmsNormalization(const Moments& moments, float epsilon) : moments_(moments), epsilon_(epsilon) {}

  void run(const ir::Arguments& arguments) override {
    const int64_t depth = moments_.length;
    arguments.pool.split(moments_.outer, divide_up(kCheapGrain / 2, depth), [&](int64_t begin, int64_t end, int) {
      compute::normalize_rms(arguments.input<float>() + begin * depth, end - begin, depth, moments_.factor, epsilon_,
                             arguments.input<float>(1), arguments.output<float>() + begin * depth);
    });
  }

 private:
  Moments moments_;
  float epsilon_;
};

// Measures pieces that fit in the cache, each about its own mean, and then combines them.
class ColumnMoments final : public Step {
 public:
  explicit ColumnMoments(const Moments& moments) : moments_(moments), rows_(moments.length), width_(moments.inner) {
    // Narrow rows are read several at a time, which fills the vectors.
    for (; width_ % 16 != 0 && width_ < 64 && rows_ % 2 == 0; rows_ /= 2) width_ *= 2;
    piece_rows_ = std::max<int64_t>(6144 / width_, 128);
    pieces_ = divide_up(rows_, piece_rows_);
  }

  size_t scratch_bytes() const override { return 2 * moments_.outer * pieces_ * width_ * sizeof(float); }

  void run(const ir::Arguments& arguments) override {
    auto* squares = reinterpret_cast<float*>(arguments.scratch);
    float* means = squares + moments_.outer * pieces_ * width_;
    const int64_t grain = divide_up(kCheapGrain, piece_rows_ * width_);
    arguments.pool.split(moments_.outer * pieces_, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i / pieces_ * rows_ + i % pieces_ * piece_rows_;
        compute::column_moments(arguments.input<float>() + row * width_, rows_of(i % pieces_), width_,
                                moments_.centred ? means + i * width_ : nullptr, squares + i * width_);
      }
    });
    for (int64_t i = 0; i < moments_.outer; ++i) {
      for (int64_t column = 0; column < moments_.inner; ++column) {
        const int64_t first = i * pieces_ * width_ + column;
        combine(means + first, squares + first, arguments, i * moments_.inner + column);
      }
    }
  }

 private:
  int64_t rows_of(int64_t piece) const { return std::min(piece_rows_, rows_ - piece * piece_rows_); }

  void combine(const float* means, const float* squares, const ir::Arguments& arguments, int64_t index) const {
    // About the first piece's mean, which is near enough to the true one for double precision.
    const double origin = moments_.centred ? means[0] : 0;
    double sum = 0;
    double total = 0;
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      const auto rows = static_cast<double>(rows_of(piece));
      for (int64_t i = piece * width_; i < (piece + 1) * width_; i += moments_.inner) {
        const double offset = moments_.centred ? means[i] - origin : 0;
        sum += rows * offset;
        total += squares[i] + rows * offset * offset;
      }
    }
    const double offset = sum / static_cast<double>(moments_.length);
    arguments.output<float>(0)[index] = static_cast<float>((total - sum * offset) * moments_.factor);
    if (moments_.centred) arguments.output<float>(1)[index] = static_cast<float>(origin + offset);
  }

  Moments moments_;
  int64_t rows_;
  int64_t width_;
  int64_t piece_rows_ = 0;
  int64_t pieces_ = 0;
};

}  // namespace

std::unique_ptr<Step> compile_moments(const Moments& moments) {
  if (moments.inner == 1) return std::make_unique<RowMoments>(moments);
  return std::make_unique<ColumnMoments>(moments);
}

std::unique_ptr<Step> compile_rms_normalization(const Moments& moments, float epsilon) {
  return std::make_unique<RmsNormalization>(moments, epsilon);
}

}  // namespace fastlite::steps
