#pragma once

#include <algorithm>
#include <functional>

#include "envs/inputs.hpp"
#include "simd/buffer.hpp"
#include "simd/matrix.hpp"
#include "simd/shuffle.hpp"

namespace eligo {

/// A pass over a matrix may start at any multiple of this many rows.
inline constexpr size_t feed_rows = 256;

/// Turns the rows of a matrix across the lanes. It works some vectors ahead, because a vector load
/// stalls on numbers that were only just stored one by one.
template <class T>
class Feed {
  using V = Lanes<T>;

 public:
  explicit Feed(size_t columns)
      : ahead_(std::bit_floor(std::clamp<size_t>(256 / (columns + 1), 1, feed_rows / width<T>))),
        staged_(columns * ahead_),
        current_(columns) {}

  size_t size() const { return current_.size(); }
  V* data() { return current_.data(); }
  const V* data() const { return current_.data(); }
  const V& operator[](size_t i) const { return current_[i]; }

  /// Moves on to the rows from `first`, which follow the last ones or begin a pass.
  void next(const Matrix& matrix, size_t run, size_t first, const double* origin = nullptr) {
    const size_t place = first / width<T> & (ahead_ - 1), columns = size();
    if (place == 0) {
      const size_t count = std::min(ahead_ * width<T>, matrix.rows - first);
      const bool turned = count % width<T> == 0 && matrix.packed<T>() &&
                          (turn<2>(matrix, run, first, count, origin) ||
                           turn<4>(matrix, run, first, count, origin));
      for (size_t i = 0; !turned && i < columns; ++i) {
        matrix.read(run, first, count, i, scalars(&staged_[i * ahead_]), origin ? origin[i] : 0);
      }
    }
    for (size_t i = 0; i < columns; ++i) current_[i] = staged_[i * ahead_ + place];
    // Lanes with no row would keep an earlier call's numbers, and 0 times one of those may be NaN.
    if (const size_t left = matrix.rows - first; left < width<T>) {
      for (size_t i = 0; i < columns; ++i)
        current_[i] = only(mask<T>(first_lanes(left)), current_[i]);
    }
  }

  /// The same for observations or actions, which are checked.
  void next(const Matrix& matrix, size_t run, size_t first, size_t count, const Inputs& inputs,
            const char* what) {
    next(matrix, run, first, inputs.origin.data());
    Mask<T> sound(true);
    // A fraction could be lost in rounding to T, so such states are checked one by one.
    const bool rounded = matrix.type == Matrix::Type::float64 && sizeof(T) == 4;
    for (size_t i = 0; i < size(); ++i) {
      const V x = current_[i];
      const T states = T(inputs.counts[i]);
      sound = sound &
              (states ? (x >= T(0)) & (x < (rounded ? 0 : states)) & (x == floor(x)) : finite(x));
    }
    if (!(first_lanes(count) & ~bits(sound))) return;
    for (size_t row = first; row < first + count; ++row) {
      for (size_t i = 0; i < size(); ++i) inputs.encode<T>(matrix(run, row, i), i, what);
    }
  }

 private:
  /// Packed rows of N numbers are turned by shuffles.
  template <size_t N>
  bool turn(const Matrix& matrix, size_t run, size_t first, size_t count, const double* origin) {
    if (size() != N || (origin && std::any_of(origin, origin + N, std::identity{}))) return false;
    const T* from = reinterpret_cast<const T*>(matrix.address(run, first, 0));
    for (size_t v = 0; v < count / width<T>; ++v, from += N * width<T>) {
      std::array<V, N> some;
      unrolled<N>([&](auto i) { some[i] = V::load_unaligned(from + i * width<T>); });
      some = deinterleave(some);
      unrolled<N>([&](auto i) { staged_[i * ahead_ + v] = some[i]; });
    }
    return true;
  }

  size_t ahead_;
  Buffer<V> staged_, current_;
};

}  // namespace eligo
