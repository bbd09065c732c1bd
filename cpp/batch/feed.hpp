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
/// stalls on numbers that were only just stored one by one, and so that most moves cost nothing.
template <class T>
class Feed {
  using V = Lanes<T>;

 public:
  explicit Feed(size_t columns)
      : columns_(columns),
        ahead_(std::bit_floor(std::clamp<size_t>(256 / (columns + 1), 1, feed_rows / width<T>))),
        staged_(columns * ahead_),
        column_(ahead_),
        current_(staged_.data()) {}

  size_t size() const { return columns_; }
  V* data() { return current_; }
  const V* data() const { return current_; }
  const V& operator[](size_t i) const { return current_[i]; }

  /// Moves on to the rows from `first`, which follow the last ones or begin a pass.
  [[gnu::always_inline]] void next(const Matrix& matrix, size_t run, size_t first) {
    if (move_to(first)) stage(matrix, run, first, nullptr);
  }

  /// The same for observations or actions, which are checked.
  [[gnu::always_inline]] void next(const Matrix& matrix, size_t run, size_t first,
                                   const Inputs& inputs, const char* what) {
    if (move_to(first))
      check(matrix, run, first, stage(matrix, run, first, inputs.origin.data()), inputs, what);
  }

 private:
  /// Says whether those rows have yet to be staged.
  [[gnu::always_inline]] bool move_to(size_t first) {
    const size_t place = first / width<T> & (ahead_ - 1);
    current_ = staged_.data() + place * columns_;
    return place == 0;
  }

  /// Returns the number of rows.
  [[gnu::noinline, gnu::flatten]] size_t stage(const Matrix& matrix, size_t run, size_t first,
                                               const double* origin) {
    const size_t count = std::min(ahead_ * width<T>, matrix.rows - first), columns = columns_;
    const size_t vectors = ceil_div(count, width<T>);
    if (count % width<T> == 0 && matrix.packed<T>() &&
        (turn<2>(matrix, run, first, vectors, origin) ||
         turn<4>(matrix, run, first, vectors, origin))) {
      return count;
    }
    V *staged = staged_.data(), *column = columns == 1 ? staged : column_.data();
    for (size_t i = 0; i < columns; ++i) {
      // Lanes with no row would keep an earlier call's numbers, and 0 times one of those may be
      // NaN.
      column[vectors - 1] = V(0);
      matrix.read(run, first, count, i, scalars(column), origin ? origin[i] : 0);
      for (size_t v = 0; columns > 1 && v < vectors; ++v) staged[v * columns + i] = column[v];
    }
    return count;
  }

  /// Packed rows of N numbers are turned by shuffles.
  template <size_t N>
  bool turn(const Matrix& matrix, size_t run, size_t first, size_t vectors, const double* origin) {
    if (size() != N || (origin && std::any_of(origin, origin + N, std::identity{}))) return false;
    const T* from = reinterpret_cast<const T*>(matrix.address(run, first, 0));
    for (V *to = staged_.data(), *end = to + vectors * N; to != end;
         to += N, from += N * width<T>) {
      std::array<V, N> some;
      unrolled<N>([&](auto i) { some[i] = V::load_unaligned(from + i * width<T>); });
      some = deinterleave(some);
      unrolled<N>([&](auto i) { to[i] = some[i]; });
    }
    return true;
  }

  [[gnu::noinline]] void check(const Matrix& matrix, size_t run, size_t first, size_t count,
                               const Inputs& inputs, const char* what) const {
    const size_t columns = columns_, end = ceil_div(count, width<T>) * columns;
    // A fraction could be lost in rounding to T, so such states are checked one by one.
    const bool rounded = matrix.type == Matrix::Type::float64 && sizeof(T) == 4;
    Bits wrong = 0;
    for (size_t i = 0; i < columns; ++i) {
      const T states = T(inputs.counts[i]);
      for (size_t v = i; !states && v < end; v += columns) wrong |= bits(~finite(staged_[v]));
      for (size_t v = i; states && v < end; v += columns)
        wrong |= bits(staged_[v] != clamp(floor(staged_[v]), 0, states - 1)) | rounded;
    }
    for (size_t row = first; wrong && row < first + count; ++row) {
      for (size_t i = 0; i < columns; ++i) inputs.encode<T>(matrix(run, row, i), i, what);
    }
  }

  size_t columns_, ahead_;
  Buffer<V> staged_, column_;  ///< [ahead, columns] and [ahead]
  V* current_;
};

}  // namespace eligo
