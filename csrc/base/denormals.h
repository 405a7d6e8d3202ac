#pragma once

#include <cstdint>

namespace fastlite {

// Treats denormal floats as zero on this thread while it lives, as LiteRT does: they are many times slower.
class FlushDenormals {
 public:
  // With false it keeps them, also within the life of another.
  explicit FlushDenormals(bool flushes = true);
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

  static bool active();

 private:
  uintptr_t saved_, mode_;
};

}  // namespace fastlite
