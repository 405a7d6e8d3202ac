#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "compute/simd/cpu.h"
#include "steps/epilogue.h"
#include "steps/gemm/mixed_filters.h"
#include "steps/gemm/toom_cook.h"
#include "steps/gemm/winograd.h"

// A strip of output rows takes eight one-row convolutions, of mixtures of eight input rows. Mixing whole rows is cheap
// however few the channels are. A filter too tall for that is cut into segments, each a strip lower than the last, so
// that the strips share their mixed rows.
namespace fastlite::steps::gemm {
namespace {

constexpr std::array<double, 7> kPoints{0, 1, -1, 0.5, -0.5, 2, -2};
constexpr int kProducts = kPoints.size() + 1;

struct Strips {
  int rows = 0;  // of outputs
  int segments = 0;
  int taps() const { return kProducts + 1 - rows; }
  double products_per_row() const { return static_cast<double>(kProducts) * segments / rows; }
};

Strips choose_strips(int filter_rows) {
  Strips best;
  for (int rows = 2; rows <= 6; ++rows) {
    Strips strips{rows, 1};
    if (strips.taps() < filter_rows && strips.taps() < rows) continue;
    strips.segments += divide_up(std::max(filter_rows - strips.taps(), 0), rows);
    if (best.rows == 0 || strips.products_per_row() < best.products_per_row()) best = strips;
  }
  return best;
}

std::vector<compute::MixingWeights> to_mixing(const ToomCook::Matrix& matrix) {
  std::vector<compute::MixingWeights> mixing(matrix.size());
  for (size_t i = 0; i < matrix.size(); ++i) std::ranges::copy(matrix[i], mixing[i].begin());
  return mixing;
}

class VerticalWinograd final : public Step {
 public:
  VerticalWinograd(const ir::Op& op, const Setup& setup, const Fusion& fusion, Strips strips)
      : conv_(*op.as<ir::Conv>()),
        input_(op.input().shape),
        output_(op.output().shape),
        strips_(strips),
        threads_(setup.threads),
        band_strips_(strips.segments == 1 ? 1 : 8 * (strips.segments - 1)),
        mixed_row_(padded(
            std::max<int64_t>(conv_.x.before + input_[2], int64_t{output_[2] - 1} * conv_.x.stride + conv_.x.size) *
            input_[3])),
        sum_row_(padded(int64_t{output_[2]} * output_[3])),
        matrices_(kPoints, strips.taps()),
        spreading_(to_mixing(matrices_.spreading)),
        gathering_(to_mixing(matrices_.gathering)),
        epilogue_(op, conv_.clamp, setup, fusion),
        filters_(mix_filter_rows(op)),
        bias_row_(sizeof(float) * sum_row_) {
    for (ptrdiff_t x = 0; x < output_[2]; ++x) {
      pixel_offsets_.push_back(x * conv_.x.stride * input_[3] * 4);
      std::copy_n(filters_.bias(), output_[3], bias_row_.as<float>() + x * output_[3]);
    }
    for (compute::MixingWeights& weights : gathering_) weights[kProducts] = 1;
  }

  size_t scratch_bytes() const override { return row_scratch_bytes(0) * threads_; }
  bool reads(size_t input) const override { return input != 1 && input != 2; }

  void run(const ir::Arguments& arguments) override {
    const int strips = divide_up(output_[1], strips_.rows);
    const int bands = std::min(round_up(divide_up(strips, band_strips_), threads_), strips);
    arguments.pool.run(int64_t{input_[0]} * bands, [&](int64_t task, int thread) {
      const auto edge = [&](int64_t band) { return std::min<int>(band * strips / bands * strips_.rows, output_[1]); };
      run_band(arguments, task / bands, {edge(task % bands), edge(task % bands + 1)},
               arguments.scratch + thread * row_scratch_bytes(0));
    });
  }

  bool splits_by_rows() const override { return input_[0] == 1; }
  int row_multiple() const override { return strips_.rows; }
  size_t row_scratch_bytes(int /*rows*/) const override {
    return sizeof(float) * (mixed_floats() + (kProducts + strips_.rows) * sum_row_);
  }

  // A strip rounds differently without all of its inputs.
  Span input_rows(size_t input, Span output) const override {
    if (input != 0) return output;
    const auto inside = [&](int row) { return std::clamp(row - conv_.y.before, 0, input_[1]); };
    const int last_strip = (output.end - 1) / strips_.rows + strips_.segments - 1;
    return {inside(output.begin / strips_.rows * strips_.rows), inside(last_strip * strips_.rows + kProducts)};
  }

  void run_rows(const ir::Arguments& arguments, Span rows) const override {
    while (rows.begin < rows.end) {
      const int end = std::min((rows.begin / strips_.rows + band_strips_) * strips_.rows, rows.end);
      run_band(arguments, 0, {rows.begin, end}, arguments.scratch);
      rows.begin = end;
    }
  }

 private:
  static ptrdiff_t padded(int64_t floats) { return static_cast<ptrdiff_t>(round_up<int64_t>(floats, 32) + 16); }
  ptrdiff_t mixed_floats() const { return (band_strips_ + strips_.segments - 1) * kProducts * mixed_row_; }

  MixedFilters mix_filter_rows(const ir::Op& op) const {
    const Shape& shape = op.input(1).shape;
    std::vector<std::vector<int64_t>> taps(strips_.taps());
    std::vector<ptrdiff_t> offsets;
    for (int segment = 0, taken = 0; segment < strips_.segments; ++segment) {
      for (int tap = 0; tap < strips_.taps(); ++tap) {
        const bool is_next = segment * strips_.rows + tap == taken && taken < shape[1];
        taps[tap].push_back(is_next ? taken++ * shape.elements(2, 4) : Filter::kZeros);
      }
      offsets.push_back(segment * kProducts * mixed_row_ * 4);
    }
    const Filter row{.type = op.input(1).type,
                     .channels = shape[0],
                     .channel_stride = shape.elements(1, 4),
                     .runs = taps[0],
                     .run_length = static_cast<int>(shape.elements(2, 4))};
    return {op, row, taps, to_mixing(matrices_.filtering), offsets};
  }

  void mix_inputs(const float* image, int strip, float* mixed) const {
    const ptrdiff_t length = ptrdiff_t{input_[2]} * input_[3];
    const ptrdiff_t left = ptrdiff_t{conv_.x.before} * input_[3];
    std::array<const float*, compute::kMaxMixedRows> rows{};
    for (int i = 0; i < kProducts; ++i) {
      const int y = strip * strips_.rows - conv_.y.before + i;
      if (y >= 0 && y < input_[1]) rows[i] = image + y * length;
      std::fill_n(mixed + i * mixed_row_, left, 0.0F);
      std::fill(mixed + i * mixed_row_ + left + length, mixed + (i + 1) * mixed_row_, 0.0F);
    }
    compute::mix_rows(rows, spreading_, length, mixed + left, mixed_row_);
  }

  void run_band(const ir::Arguments& arguments, int64_t image, Span rows, std::byte* scratch) const {
    const int first_strip = rows.begin / strips_.rows;
    const int strips = divide_up(rows.end, strips_.rows) - first_strip;
    auto* mixed = reinterpret_cast<float*>(scratch);
    float* products = mixed + mixed_floats();
    float* sums = products + kProducts * sum_row_;
    const ptrdiff_t strip_floats = kProducts * mixed_row_;
    const float* input = arguments.input<float>() + image * input_.elements(1, 4);
    std::array<const float*, compute::kMaxMixedRows> terms{};
    for (int i = 0; i < kProducts; ++i) terms[i] = products + i * sum_row_;
    terms[kProducts] = bias_row_.as<float>();

    for (int strip = 0, ready = 0; strip < strips; ++strip) {
      for (; ready < strip + strips_.segments; ++ready)
        mix_inputs(input, first_strip + ready, mixed + ready * strip_floats);
      for (int i = 0; i < kProducts; ++i) {
        filters_.multiply(i, mixed + strip * strip_floats + i * mixed_row_, pixel_offsets_, products + i * sum_row_,
                          output_[3]);
      }
      compute::mix_rows(terms, gathering_, output_.elements(2, 4), sums, sum_row_);
      const int top = (first_strip + strip) * strips_.rows;
      for (int y = std::max(top, rows.begin); y < std::min(top + strips_.rows, rows.end); ++y) {
        compute::finish_block(epilogue_.get(), {sums + (y - top) * sum_row_, output_[3], output_[2], 0, output_[3]},
                              epilogue_.destination(arguments).from_pixel((image * output_[1] + y) * output_[2]));
      }
    }
  }

  ir::Conv conv_;
  Shape input_, output_;
  Strips strips_;
  int threads_;
  int band_strips_;
  ptrdiff_t mixed_row_, sum_row_;  // in floats
  ToomCook matrices_;
  std::vector<compute::MixingWeights> spreading_, gathering_;
  Epilogue epilogue_;
  MixedFilters filters_;
  Buffer bias_row_;
  std::vector<ptrdiff_t> pixel_offsets_;
};

}  // namespace

std::unique_ptr<Step> make_vertical_winograd(const ir::Op& op, const Setup& setup, const Fusion& fusion) {
  const ir::Conv& conv = *op.as<ir::Conv>();
  const Shape& filter = op.input(1).shape;
  const Shape& output = op.output().shape;
  if (conv.y.size < 3 || conv.y.size > 13 || conv.y.stride != 1 || conv.y.dilation != 1 || conv.x.dilation != 1 ||
      conv.x.before < 0 || output[2] < 16 || filter.elements() > (1 << 18)) {
    return nullptr;
  }
  // For one pixel, in the time of one multiplication of vectors.
  const Strips strips = choose_strips(conv.y.size);
  const double lanes = compute::cpu().vector_bytes / 4.0;
  const double row_cost = static_cast<double>(filter[0]) * filter[2] * filter[3] / lanes;
  const double overhead = (160 * filter[3] * conv.x.stride + 240 * filter[0]) / lanes / strips.rows + 4;
  const double waste = static_cast<double>(round_up(output[1], strips.rows)) / output[1];
  if ((row_cost * strips.products_per_row() + overhead) * waste > 0.85 * row_cost * conv.y.size) return nullptr;
  return std::make_unique<VerticalWinograd>(op, setup, fusion, strips);
}

}  // namespace fastlite::steps::gemm
