// Included once for each target.
#if defined(FASTLITE_BLOCK_PACKER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FASTLITE_BLOCK_PACKER_INL_H
#undef FASTLITE_BLOCK_PACKER_INL_H
#else
#define FASTLITE_BLOCK_PACKER_INL_H
#endif

#include "compute/epilogue/epilogue-inl.h"

FL_SIMD_BEGIN

// Turns four vectors of scaled sums into stored bytes, for an epilogue that is `in_registers`. Each 16 bytes come from
// the same 16 bytes of the four vectors.
class BlockPacker {
 public:
  HWY_INLINE explicit BlockPacker(const IntegerStages& stages) : packer_(stages), table_(stages.table) {}

  HWY_INLINE U8 operator()(const I32 (&values)[4]) const {
    const U8 bytes = packer_.in_blocks(values);
    return HWY_UNLIKELY(table_ != nullptr) ? look_up(table_, bytes, true) : bytes;
  }

 private:
  BytePacker packer_;
  const uint8_t* table_;
};

FL_SIMD_END

#endif
