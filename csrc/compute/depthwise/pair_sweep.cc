#include <algorithm>
#include <cstring>
#include <span>
#include <type_traits>

#include "compute/depthwise/depthwise.h"

#define HWY_TARGET_INCLUDE "compute/depthwise/pair_sweep.cc"
#include "compute/simd/foreach_target.h"

#include "compute/depthwise/sweep-inl.h"
#include "compute/epilogue/epilogue-inl.h"
#include "compute/simd/dot-inl.h"

// A 3x3 or 5x5 window on bytes, for two output rows of half a vector of channels. The window stays in registers as it
// sweeps along the rows, and each column that enters it is interleaved once for both.
FL_SIMD_BEGIN
#if HWY_TARGET == HWY_AVX2 || (HWY_TARGET_IS_NEON && HWY_ARCH_ARM_A64)
namespace {

constexpr int kChannels = 2 * kLanes;
constexpr hn::Half<hn::ScalableTag<uint8_t>> kHalf;

// The sums of one pixel's channels.
using Sums = I32[2];

template <typename Visit>
HWY_INLINE void for_each_sum(Sums (&sums)[2], const Visit& visit) {
  FL_UNROLL for (int i = 0; i < 4; ++i) visit(sums[i / 2][i % 2], i / 2, i % 2);
}

// Each way to multiply makes an operand from two pairs of interleaved rows, or from the first alone, and adds the
// products of a column's kCount operands to both output rows. RowPairLayout describes the weights.
struct DotOfQuads {
  static constexpr RowOperand kOperand = RowOperand::kByteQuads;
  using Operand = I32[2];

  static HWY_INLINE void make(U8 first, U8 second, Operand& quads) {
    quads[0] = hn::BitCast(kI32, hn::InterleaveLower(kU16, hn::BitCast(kU16, first), hn::BitCast(kU16, second)));
    quads[1] = hn::BitCast(kI32, hn::InterleaveUpper(kU16, hn::BitCast(kU16, first), hn::BitCast(kU16, second)));
  }
  template <int kCount>
  static HWY_INLINE void add(Sums (&sums)[2], const Operand* const (&rows)[2], const I32* const (&weights)[2]) {
    FL_UNROLL for (int i = 0; i < kCount; ++i) {
      for_each_sum(sums, [&](I32& sum, int row, int v) FL_INLINE_LAMBDA {
        sum = NativeDot::quads(sum, rows[row][2 * i][v], weights[row][2 * i + v]);
      });
    }
  }
};

#if HWY_TARGET_IS_NEON
// No weight is -128, so two products fit in 16 bits.
struct WithoutDot {
  static constexpr RowOperand kOperand = RowOperand::kBytePairs;
  using Operand = I32[1];

  static HWY_INLINE void make(U8 first, U8 /*second*/, Operand& pairs) { pairs[0] = hn::BitCast(kI32, first); }
  template <int kCount>
  static HWY_INLINE void add(Sums (&sums)[2], const Operand* const (&rows)[2], const I32* const (&weights)[2]) {
    FL_UNROLL for (int i = 0; i < kCount; i += 2) {
      // Assembly, since GCC gives the lower half of a vector a register of its own.
      int16x8_t products[2][2];
      FL_UNROLL for (int row = 0; row < 2; ++row) {
        asm("smull %0.8h, %2.8b, %3.8b\n smull2 %1.8h, %2.16b, %3.16b"
            : "=&w"(products[row][0]), "=w"(products[row][1])
            : "w"(rows[row][i][0].raw), "w"(weights[row][i].raw));
      }
      FL_UNROLL for (int row = 0; row < 2; ++row) {
        if (i + 1 == kCount) continue;
        asm("smlal %0.8h, %2.8b, %3.8b\n smlal2 %1.8h, %2.16b, %3.16b"
            : "+&w"(products[row][0]), "+w"(products[row][1])
            : "w"(rows[row][i + 1][0].raw), "w"(weights[row][i + 1].raw));
      }
      for_each_sum(
          sums, [&](I32& sum, int row, int v) FL_INLINE_LAMBDA { sum.raw = vpadalq_s16(sum.raw, products[row][v]); });
    }
  }
};
#else
struct WithoutDot {
  static constexpr RowOperand kOperand = RowOperand::kWidePairs;
  using Operand = I32[2];

  static HWY_INLINE void make(U8 first, U8 /*second*/, Operand& pairs) {
    pairs[0] = hn::BitCast(kI32, hn::InterleaveLower(kU8, first, hn::Zero(kU8)));
    pairs[1] = hn::BitCast(kI32, hn::InterleaveUpper(kU8, first, hn::Zero(kU8)));
  }
  template <int kCount>
  static HWY_INLINE void add(Sums (&sums)[2], const Operand* const (&rows)[2], const I32* const (&weights)[2]) {
    FL_UNROLL for (int i = 0; i < kCount; ++i) {
      for_each_sum(sums, [&](I32& sum, int row, int v) FL_INLINE_LAMBDA {
        sum = PortableDot::pairs(sum, rows[row][i][v], weights[row][2 * i + v]);
      });
    }
  }
};
#endif

// Places the channels so that interleaving, which keeps within each 16 bytes, leaves them in order.
HWY_INLINE U8 load_channels(const std::byte* from) {
  const U8 bytes = hn::ResizeBitCast(kU8, hn::LoadU(kHalf, reinterpret_cast<const uint8_t*>(from)));
  if constexpr (kVectorBytes == 16) return bytes;
  HWY_ALIGN static constexpr int32_t kWords[]{0, 2, 0, 0, 1, 3, 0, 0};
  return hn::BitCast(kU8, hn::TableLookupLanes(hn::BitCast(kI32, bytes), hn::SetTableIndices(kI32, kWords)));
}

// Two output rows and the input rows under them, at column 0 and channel 0.
struct RowPair {
  const std::byte* from[7];
  std::byte* to[2];
};

// The ways to finish sums. kPlain ones are only for weights of one part, and inputs that need no flip.
template <typename Scaler>
class ToBytes {
 public:
  static constexpr bool kPlain = Scaler::kSumOffset != 0;
  static constexpr int kOutputSize = 1;

  HWY_INLINE ToBytes(const DepthwiseOperands& operands, int channel)
      : scale_{{*operands.epilogue, channel}, {*operands.epilogue, channel + kLanes}},
        pack_(operands.epilogue->integers) {}

  static constexpr int32_t kSumOffset = Scaler::kSumOffset;
  HWY_INLINE void store(const Sums (&sums)[2], std::byte* upper, std::byte* lower) const {
    const I32 scaled[]{scale_[0](sums[0][0]), scale_[1](sums[0][1]), scale_[0](sums[1][0]), scale_[1](sums[1][1])};
    const U8 bytes = pack_(scaled);
    if constexpr (kVectorBytes == 16) {
      // NEON stores a lane without moving it first.
      const uint64_t half = hn::ExtractLane(hn::BitCast(hn::ScalableTag<uint64_t>(), bytes), 1);
      std::memcpy(lower, &half, sizeof(half));
    } else {
      hn::StoreU(hn::UpperHalf(kHalf, bytes), kHalf, reinterpret_cast<uint8_t*>(lower));
    }
    hn::StoreU(hn::LowerHalf(kHalf, bytes), kHalf, reinterpret_cast<uint8_t*>(upper));
  }

 private:
  Scaler scale_[2];
  typename Scaler::Packer pack_;
};

class ToFloats {
 public:
  static constexpr bool kPlain = false;
  static constexpr int kOutputSize = sizeof(float);

  HWY_INLINE ToFloats(const DepthwiseOperands& operands, int channel)
      : rescale_{{*operands.epilogue, channel, *operands.to.inputs},
                 {*operands.epilogue, channel + kLanes, *operands.to.inputs}},
        min_(hn::Set(kF32, operands.epilogue->floats.clamp.min)),
        max_(hn::Set(kF32, operands.epilogue->floats.clamp.max)) {}

  // A window of 25 products is always bounded.
  static constexpr int32_t kSumOffset = BoundedScaler::kSumOffset;
  HWY_INLINE void store(const Sums (&sums)[2], std::byte* upper, std::byte* lower) const {
    FL_UNROLL for (int row = 1; row >= 0; --row) {
      FL_UNROLL for (int v = 0; v < 2; ++v) {
        hn::StoreU(math::capped(math::floored(rescale_[v](sums[row][v]), min_), max_), kF32,
                   reinterpret_cast<float*>(row == 0 ? upper : lower) + v * kLanes);
      }
    }
  }

 private:
  Rescaler<true> rescale_[2];
  F32 min_, max_;
};

template <int kSize, int kStride, typename Product, typename Finish>
class Sweep {
 public:
  HWY_INLINE Sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, const int32_t* block, int channel,
                   int32_t* starts)
      : finish_(operands, channel),
        starts_(starts),
        stored_(reinterpret_cast<const I32*>(block) + RowPairLayout::kHeader),
        parts_(RowPairLayout::parts(block, kLanes)),
        flip_(hn::Set(kU8, depthwise.flip)) {
    FL_UNROLL for (int v = 0; v < 2; ++v) {
      hn::Store(hn::Load(kI32, block + v * kLanes) + hn::Set(kI32, Finish::kSumOffset), kI32, starts + v * kLanes);
    }
    FL_UNROLL for (int i = 0; i < kHeld; ++i) held_[i] = in_register(stored_[i]);
    const U8 padding = hn::Set(kU8, operands.padding ^ depthwise.flip);
    Operand operand;
    Product::make(padding, padding, operand);
    padding_ = operand[0];
  }

  HWY_INLINE void run(const RowPair rows, Pass pass) const {
    Column window[kSize];
    FL_UNROLL for (int k = 0; k < kKept; ++k) load(rows, pass, window[k]);
    const auto next_pixel = [&]() FL_INLINE_LAMBDA {
      Sums sums[2];
      for_each_sum(
          sums, [&](I32& sum, int /*row*/, int v) FL_INLINE_LAMBDA { sum = load_afresh(kI32, starts_ + v * kLanes); });
      FL_UNROLL for (int k = 0; k < kSize; ++k) {
        if (k >= kKept) load(rows, pass, window[k]);
        add(sums, window[k], k);
      }
      finish_.store(sums, rows.to[0] + pass.to, rows.to[1] + pass.to);
      pass.to += pass.to_step;
      FL_UNROLL for (int k = 0; k < kKept; ++k) window[k] = window[k + kStride];
      return --pass.pixels > 0;
    };
    // Each round replaces the whole window, so that no column has to change its registers.
    while (next_pixel() && (kKept <= kStride || next_pixel()) &&
           (kKept <= 2 * kStride || (next_pixel() && next_pixel()))) {
    }
  }

 private:
  using Operand = typename Product::Operand;
  static constexpr RowPairLayout kLayout{kSize, kStride, Product::kOperand};
  static constexpr int kInputRows = kSize + kStride;
  static constexpr int kPairs = (kInputRows + 1) / 2;
  static constexpr int kKept = kSize - kStride;  // columns from one pixel to the next
  static constexpr int kHeld = kSize == 3 && kRegisters == 32 ? kLayout.part_vectors() : 0;  // weights in registers

  // An operand from each pair of rows on. The compiler drops those that no product reads.
  struct Column {
    Operand from_pair[kPairs];
  };

  HWY_INLINE void load(const RowPair& rows, Pass& pass, Column& column) const {
    if (HWY_LIKELY(pass.is_inside())) {
      U8 pairs[kPairs];
      FL_UNROLL for (int n = 0; n < kPairs; ++n) {
        pairs[n] = hn::InterleaveLower(kU8, load_channels(rows.from[2 * n] + pass.from),
                                       load_channels(rows.from[HWY_MIN(2 * n + 1, kInputRows - 1)] + pass.from));
        if constexpr (!Finish::kPlain && Finish::kOutputSize == 1) pairs[n] ^= flip_;
      }
      FL_UNROLL for (int n = 0; n < kPairs; ++n) {
        Product::make(pairs[n], pairs[HWY_MIN(n + 1, kPairs - 1)], column.from_pair[n]);
      }
    } else {
      FL_UNROLL for (Operand& operand : column.from_pair) { FL_UNROLL for (I32& vector : operand) vector = padding_; }
    }
    pass.from += pass.step;
  }

  HWY_INLINE void add(Sums (&sums)[2], const Column& column, int k) const {
    const auto add_part = [&](const I32* weights) FL_INLINE_LAMBDA {
      Product::template add<kLayout.operands()>(
          sums, {column.from_pair, column.from_pair + kStride - 1},
          {weights + kLayout.first_vector(0, k), weights + kLayout.first_vector(kLayout.copies() - 1, k)});
    };
    add_part(kHeld > 0 ? held_ : stored_);
    if constexpr (!Finish::kPlain && Product::kOperand != RowOperand::kWidePairs) {
      HWY_UNROLL(1)
      for (int part = 1; HWY_UNLIKELY(part < parts_); ++part) add_part(stored_ + part * kLayout.part_vectors());
    }
  }

  Finish finish_;
  const int32_t* starts_;
  const I32* stored_;
  int parts_;
  U8 flip_;
  I32 padding_;
  I32 held_[HWY_MAX(kHeld, 1)];
};

// What the channels of some rows share.
struct Band {
  const Depthwise& depthwise;
  const DepthwiseOperands& operands;
  std::span<const RowPair> rows;
  Pass pass;  // for channel 0
};

template <int kSize, int kStride, typename Product, typename Finish>
HWY_NOINLINE void sweep_channels(const Band& band, const int32_t* block, int channel) {
  HWY_ALIGN int32_t starts[kChannels];
  const Sweep<kSize, kStride, Product, Finish> sweep(band.depthwise, band.operands, block, channel, starts);
  Pass pass = band.pass;
  pass.from += channel;
  pass.to += channel * Finish::kOutputSize;
  for (const RowPair& rows : band.rows) sweep.run(rows, pass);
}

template <int kSize, int kStride, typename Product>
void sweep_band(const Band& band) {
  const Depthwise& depthwise = band.depthwise;
  const Epilogue& epilogue = *band.operands.epilogue;
  const ptrdiff_t block_size = RowPairLayout{kSize, kStride, Product::kOperand}.block_vectors(depthwise.parts) * kLanes;
  const auto* block = reinterpret_cast<const int32_t*>(band.operands.weights);
  for (int next = 0; next < depthwise.channels; next += kChannels, block += block_size) {
    // The last block overlaps the one before.
    const int channel = std::min(next, depthwise.channels - kChannels);
    if (epilogue.rule == Epilogue::Rule::kHybrid) {
      sweep_channels<kSize, kStride, Product, ToFloats>(band, block, channel);
      continue;
    }
    const bool plain = depthwise.flip == 0 && RowPairLayout::parts(block, kLanes) <= 1;
    with_scaler(epilogue, {channel, channel + kChannels}, plain,
                [&]<typename Scaler>(std::type_identity<Scaler>) FL_INLINE_LAMBDA {
                  sweep_channels<kSize, kStride, Product, ToBytes<Scaler>>(band, block, channel);
                });
  }
}

using BandSweep = void (*)(const Band&);

void sweep_bands(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region,
                 BandSweep sweep) {
  const Sliding& y = depthwise.y;
  if (const Span reach = y.reach(region.rows); reach.begin < 0 || reach.end > y.inputs) {
    const Span columns = depthwise.x.inputs_of(region.columns);
    const size_t pitch = depthwise.channels;
    std::memset(operands.scratch + columns.begin * pitch, operands.padding, columns.size() * pitch);
  }
  // Each block of channels loads its weights once for a band, which stays in the first cache for the next block.
  constexpr int kMostPairs = 8;
  constexpr int kBandColumns = 64;
  const int band_pairs = std::clamp(kBandColumns / (region.columns.size() * y.stride), 1, kMostPairs);
  const SweptRows<uint8_t> image(depthwise, operands, region);
  RowPair band[kMostPairs];
  for (int phase = 0; phase < y.dilation && phase < region.rows.size(); ++phase) {
    for (int64_t row = region.rows.begin + phase; row < region.rows.end;) {
      int pairs = 0;
      for (; pairs < band_pairs && row < region.rows.end; ++pairs, row += 2 * int64_t{y.dilation}) {
        // A missing lower row is computed from any input, and the upper one is then stored over it.
        const bool has_lower = row + y.dilation < region.rows.end;
        for (int k = 0; k < y.size + y.stride; ++k) {
          band[pairs].from[k] = image.input(static_cast<int>(row), has_lower || k < y.size ? k : 0);
        }
        band[pairs].to[0] = image.output(row);
        band[pairs].to[1] = image.output(has_lower ? row + y.dilation : row);
      }
      for (int pass = 0; pass < image.passes(); ++pass)
        sweep({depthwise, operands, std::span(band, pairs), image.pass(pass)});
    }
  }
}

template <int kSize, int kStride, typename Product>
void sweep(const Depthwise& depthwise, const DepthwiseOperands& operands, const DepthwiseRegion& region) {
  sweep_bands(depthwise, operands, region, sweep_band<kSize, kStride, Product>);
}

template <typename Product>
DepthwiseKernel sweep_for(const Window& window) {
  if (window.size == 3) return window.stride == 1 ? sweep<3, 1, Product> : sweep<3, 2, Product>;
  return window.stride == 1 ? sweep<5, 1, Product> : sweep<5, 2, Product>;
}

}  // namespace

DepthwiseKernel pair_sweep_kernel(const Window& window) {
  return cpu().byte_dot ? sweep_for<DotOfQuads>(window) : sweep_for<WithoutDot>(window);
}

#else

DepthwiseKernel pair_sweep_kernel(const Window& /*window*/) { return nullptr; }

#endif
FL_SIMD_END

#if HWY_ONCE
namespace fastlite::compute {

DepthwiseKernel pair_sweep_kernel(const Window& window) { return FL_DISPATCH(pair_sweep_kernel)(window); }

}  // namespace fastlite::compute
#endif
