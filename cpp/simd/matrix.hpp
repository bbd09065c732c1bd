#pragma once

#include <cstring>
#include <vector>

#include "simd/lanes.hpp"

namespace eligo {

/// A caller's array of [runs, rows, columns], read where it lies. A stride of 0 shares an axis.
struct Matrix {
  enum class Type { float32, float64, int64, int32, uint8, boolean };

  const char* data = nullptr;
  Type type = Type::float64;
  size_t rows = 0, columns = 0;
  std::ptrdiff_t run_stride = 0, row_stride = 0, column_stride = 0;
  /// If set, the view has only these rows of the array, in this order.
  const size_t* chosen = nullptr;

  /// One column, which all runs share.
  static Matrix of(const std::vector<double>& numbers) {
    return {.data = reinterpret_cast<const char*>(numbers.data()),
            .rows = numbers.size(),
            .columns = 1,
            .row_stride = sizeof(double)};
  }

  /// Calls f with a value of the type that the array holds.
  [[gnu::always_inline]] void with_type(auto f) const {
    switch (type) {
      case Type::float32:
        return f(float{});
      case Type::float64:
        return f(double{});
      case Type::int64:
        return f(int64_t{});
      case Type::int32:
        return f(std::int32_t{});
      case Type::boolean:
      case Type::uint8:
        return f(std::uint8_t{});
    }
  }

  size_t source_row(size_t row) const { return chosen ? chosen[row] : row; }

  const char* address(size_t run, size_t row, size_t column) const {
    using Offset = std::ptrdiff_t;
    return data + Offset(run) * run_stride + Offset(source_row(row)) * row_stride +
           Offset(column) * column_stride;
  }

  /// Copies `count` numbers of one column, from row `first` on, less `origin`.
  template <class T>
  void read(size_t run, size_t first, size_t count, size_t column, T* __restrict out,
            double origin = 0) const {
    if (count == 0) return;
    const char* start = address(run, first, column);
    with_type([&]<class U>(U) __attribute__((always_inline)) {
      const auto put = [&](size_t i, const char* from) __attribute__((always_inline)) {
        U value;
        std::memcpy(&value, from, sizeof value);
        out[i] = static_cast<T>(static_cast<double>(value) - origin);
      };
      const auto copy = [&](std::ptrdiff_t stride) __attribute__((always_inline)) {
        for (size_t i = 0; i < count; ++i) put(i, start + std::ptrdiff_t(i) * stride);
      };
      if (chosen) {
        const char* origin_row = start - std::ptrdiff_t(chosen[first]) * row_stride;
        for (size_t i = 0; i < count; ++i)
          put(i, origin_row + std::ptrdiff_t(chosen[first + i]) * row_stride);
        return;
      }
      if constexpr (std::is_same_v<U, T>) {
        if (origin == 0 && row_stride == sizeof(U))
          return static_cast<void>(std::memcpy(out, start, count * sizeof(U)));
      }
      // With the stride a constant, the compiler makes vector code of it.
      if (row_stride == sizeof(U)) return copy(sizeof(U));
      copy(row_stride);
    });
  }

  /// Whether the rows lie end to end as numbers of type T.
  template <class T>
  bool packed() const {
    return type == (sizeof(T) == 4 ? Type::float32 : Type::float64) && !chosen &&
           column_stride == sizeof(T) &&
           row_stride == static_cast<std::ptrdiff_t>(columns * sizeof(T));
  }

  /// The first `count` rows, or those of them that `indices` names.
  Matrix select(size_t count, const size_t* indices = nullptr) const {
    Matrix view = *this;
    view.rows = count, view.chosen = indices;
    return view;
  }

  double operator()(size_t run, size_t row, size_t column) const {
    double value = 0;
    with_type([&](auto number) {
      std::memcpy(&number, address(run, row, column), sizeof number);
      value = static_cast<double>(number);
    });
    return value;
  }
};

}  // namespace eligo
