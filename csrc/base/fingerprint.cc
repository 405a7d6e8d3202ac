#include "base/fingerprint.h"

#include <bit>
#include <cstring>
#include <utility>

namespace fastlite {
namespace {

constexpr uint64_t kPrime0 = 0xC3A5C85C97CB3127;
constexpr uint64_t kPrime1 = 0xB492B66FBE98F273;
constexpr uint64_t kPrime2 = 0x9AE16A3B2F90404F;
constexpr size_t kBlock = 64;

struct Pair {
  uint64_t low = 0;
  uint64_t high = 0;
};

template <typename Word = uint64_t>
uint64_t word_at(const std::byte* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

uint64_t fold(uint64_t value) { return value ^ (value >> 47); }

uint64_t merge(Pair pair, uint64_t factor) {
  return fold((pair.high ^ fold((pair.low ^ pair.high) * factor)) * factor) * factor;
}

Pair stir(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt) {
  return {std::rotr(a + b, 43) + std::rotr(c, 30) + d, a + std::rotr(b + salt, 18) + c};
}

uint64_t of_one_block(const std::byte* begin, size_t size) {
  const std::byte* end = begin + size;
  const uint64_t factor = kPrime2 + 2 * uint64_t{size};
  if (size < 8) return merge({size + (word_at<uint32_t>(begin) << 3), word_at<uint32_t>(end - 4)}, factor);
  const uint64_t last = word_at(end - 8);
  if (size <= 16) {
    const uint64_t first = word_at(begin) + kPrime2;
    return merge({std::rotr(last, 37) * factor + first, (std::rotr(first, 25) + last) * factor}, factor);
  }
  const uint64_t first = word_at(begin) * (size <= 32 ? kPrime1 : kPrime2);
  const Pair outer = stir(first, word_at(begin + 8), last * factor, word_at(end - 16) * kPrime2, kPrime2);
  const uint64_t of_outer = merge(outer, factor);
  if (size <= 32) return of_outer;
  return merge(stir(word_at(begin + 16) * factor, word_at(begin + 24), (outer.low + word_at(end - 32)) * factor,
                    (of_outer + word_at(end - 24)) * factor, first),
               factor);
}

Pair absorb_half(const std::byte* half, Pair seeds) {
  const uint64_t start = seeds.low + word_at(half);
  const uint64_t middle = start + word_at(half + 8) + word_at(half + 16);
  const uint64_t last = word_at(half + 24);
  return {middle + last, std::rotr(seeds.high + start + last, 21) + std::rotr(middle, 44) + start};
}

struct LongState {
  uint64_t x, y, z;
  Pair front{};
  Pair back{};

  void absorb(const std::byte* block, uint64_t factor, uint64_t weight) {
    x = (std::rotr(x + y + front.low + word_at(block + 8), 37) * factor) ^ (back.high * weight);
    y = std::rotr(y + front.high + word_at(block + 48), 42) * factor + front.low * weight + word_at(block + 40);
    z = std::rotr(z + back.low, 33) * factor;
    front = absorb_half(block, {front.high * factor, x + back.low});
    back = absorb_half(block + kBlock / 2, {z + back.high, y + word_at(block + 16)});
    std::swap(x, z);
  }
};

}  // namespace

uint64_t fingerprint(std::span<const std::byte> key) {
  if (key.size() <= kBlock) return of_one_block(key.data(), key.size());
  constexpr uint64_t kSeed = 81;
  constexpr uint64_t kSecondSeed = kSeed * kPrime1 + 113;
  LongState state{kSeed * kPrime2 + word_at(key.data()), kSecondSeed, fold(kSecondSeed * kPrime2 + 113) * kPrime2};
  for (size_t at = 0; at + kBlock < key.size(); at += kBlock) state.absorb(&key[at], kPrime1, 1);
  // The last block may overlap the one before it.
  const uint64_t factor = kPrime1 + 2 * (state.z & 0xFF);
  state.back.low += (key.size() - 1) % kBlock;
  state.front.low += state.back.low;
  state.back.low += state.front.low;
  state.absorb(key.last(kBlock).data(), factor, 9);
  return merge({merge({state.front.low, state.back.low}, factor) + fold(state.y) * kPrime0 + state.z,
                merge({state.front.high, state.back.high}, factor) + state.x},
               factor);
}

}  // namespace fastlite
