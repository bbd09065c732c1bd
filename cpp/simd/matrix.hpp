#pragma once

#include <cstring>

#include "simd/lanes.hpp"

namespace eligo {

/// A caller's array of [runs, rows, columns], read where it lies. A stride of 0 shares an axis.
struct Matrix {
  enum class Type { float32, float64, int64, int32, uint8 };

  const char* data = nullptr;
  Type type = Type::float64;
  size_t rows = 0, columns = 0;
  std::ptrdiff_t run_stride = 0, row_stride = 0, column_stride = 0;

  /// Calls f(lane, column, value) for `count` rows from `first` on.
  [[gnu::always_inline]] void for_each(size_t run, size_t first, size_t count, auto f) const {
    const auto read = [&]<class U>(U value) __attribute__((always_inline)) {
      const char* start = data + std::ptrdiff_t(run) * run_stride + std::ptrdiff_t(first) * row_stride;
      const std::ptrdiff_t down = row_stride;
      for (size_t column = 0; column < columns; ++column, start += column_stride) {
        const char* item = start;
        for (size_t lane = 0; lane < count; ++lane, item += down) {
          std::memcpy(&value, item, sizeof value);
          f(lane, column, static_cast<double>(value));
        }
      }
    };
    switch (type) {
      case Type::float32: return read(float{});
      case Type::float64: return read(double{});
      case Type::int64: return read(int64_t{});
      case Type::int32: return read(std::int32_t{});
      case Type::uint8: return read(std::uint8_t{});
    }
  }
};

}  // namespace eligo
