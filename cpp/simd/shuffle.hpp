// Moves between "one vector per quantity" and "one row per run".
#pragma once

#include <array>

#include "simd/lanes.hpp"

namespace eligo {
namespace detail {

/// Lane i of the result is element index(i) of a and b laid end to end.
template <auto index, class T>
Lanes<T> pick(Lanes<T> a, Lanes<T> b) {
  return [&]<size_t... i>(std::index_sequence<i...>) {
    return Lanes<T>(__builtin_shufflevector(a.data, b.data, index(i, width<T>)...));
  }(std::make_index_sequence<width<T>>{});
}

constexpr size_t even(size_t i, size_t) { return 2 * i; }
constexpr size_t odd(size_t i, size_t) { return 2 * i + 1; }
constexpr size_t zip_low(size_t i, size_t n) { return i / 2 + i % 2 * n; }
constexpr size_t zip_high(size_t i, size_t n) { return zip_low(i, n) + n / 2; }

/// Merges the partial sums of two sets of N/2 rows, halving the number that each row has. Pairs are
/// taken within 128-bit segments first, where shuffles are quickest, and then of whole segments.
template <size_t N, class T>
Lanes<T> add_pairs(Lanes<T> a, Lanes<T> b) {
  constexpr auto first = [](size_t i, size_t n) {
    constexpr size_t segment = 16 / sizeof(T);
    const size_t start = i / segment * segment, within = i % segment;
    if (N > segment) return 2 * start + within;
    return start + 2 * within % segment + 2 * within / segment * n;
  };
  constexpr auto second = [](size_t i, size_t n) {
    return decltype(first){}(i, n) + (N > 16 / sizeof(T) ? 16 / sizeof(T) : 1);
  };
  return pick<first>(a, b) + pick<second>(a, b);
}

template <size_t N, class T>
[[gnu::always_inline]] inline Lanes<T> add_tree(const Lanes<T>* rows) {
  if constexpr (N == 1) {
    return rows[0];
  } else {
    return add_pairs<N>(add_tree<N / 2>(rows), add_tree<N / 2>(rows + N / 2));
  }
}

}  // namespace detail

/// Lane i of the result is the sum of rows[i], for i < count. Every row is added up in the same
/// order, whatever its position and the count. `rows` has room for the next power of two.
template <class T, size_t N = width<T>>
[[gnu::always_inline]] inline Lanes<T> row_sums(const Lanes<T>* rows, size_t count) {
  if constexpr (N > 1) {
    if (count <= N / 2) {
      const auto half = row_sums<T, N / 2>(rows, count);
      return detail::add_pairs<N>(half, half);
    }
  }
  return detail::add_tree<N>(rows);
}

/// From N vectors to the N numbers of lane 0, then those of lane 1, and so on.
template <class T, size_t N>
[[gnu::always_inline]] inline std::array<Lanes<T>, N> interleave(std::array<Lanes<T>, N> v) {
  unrolled<std::bit_width(N) - 1>([&](auto) __attribute__((always_inline)) {
    const auto from = v;
    unrolled<N / 2>([&](auto i) __attribute__((always_inline)) {
      v[2 * i] = detail::pick<detail::zip_low>(from[i], from[i + N / 2]);
      v[2 * i + 1] = detail::pick<detail::zip_high>(from[i], from[i + N / 2]);
    });
  });
  return v;
}

/// The same for any N.
template <class T, size_t N>
[[gnu::always_inline]] inline std::array<Lanes<T>, N> to_rows(const std::array<Lanes<T>, N>& v) {
  if constexpr (std::has_single_bit(N)) return interleave(v);
  std::array<Lanes<T>, N> rows;
  unrolled<N>([&](auto j) {
    rows[j] = Lanes<T>(0);
    unrolled<N>([&](auto k) {
      constexpr auto index = [](size_t i, size_t n) {
        const size_t position = decltype(j)::value * n + i;
        return position % N == decltype(k)::value ? n + position / N : i;
      };
      rows[j] = detail::pick<index>(rows[j], v[k]);
    });
  });
  return rows;
}

/// Writes the first `count` lanes of `size` vectors as rows of `size` numbers.
template <class T>
void store_rows(const Lanes<T>* columns, size_t size, size_t count, T* out) {
  bool done = false;
  unrolled<4>([&](auto less) {
    constexpr size_t N = less + 1;
    if (size != N || count < width<T>) return;
    std::array<Lanes<T>, N> held;
    unrolled<N>([&](auto k) { held[k] = columns[k]; });
    held = to_rows(held);
    unrolled<N>([&](auto k) { held[k].store_unaligned(out + k * width<T>); });
    done = true;
  });
  // Wider rows go in pieces of four numbers, of which the last may overlap the one before.
  for (size_t k = 0; size > 4 && count == width<T> && k < size; k += 4) {
    const Lanes<T>* some = columns + std::min(k, size - 4);
    const auto rows = interleave<T, 4>({some[0], some[1], some[2], some[3]});
    unrolled<width<T>>([&](auto lane) __attribute__((always_inline)) {
      std::memcpy(out + lane * size + (some - columns), scalars(rows.data()) + 4 * lane,
                  4 * sizeof(T));
    });
    done = true;
  }
  for (size_t lane = 0; !done && lane < count; ++lane) {
    for (size_t k = 0; k < size; ++k) *out++ = at(columns[k], lane);
  }
}

/// Pieces piece(first), piece(first + 1), … end to end, as many as fill this many bytes. They are
/// joined in registers: a vector load would stall on pieces stored one by one.
template <size_t bytes, size_t first>
[[gnu::always_inline]] inline auto join(auto piece) {
  constexpr size_t each = sizeof(piece(0));
  if constexpr (bytes == each) {
    return piece(first);
  } else {
    const auto a = join<bytes / 2, first>(piece),
               b = join<bytes / 2, first + bytes / 2 / each>(piece);
    return [&]<size_t... i>(std::index_sequence<i...>) {
      return __builtin_shufflevector(a, b, i...);
    }(std::make_index_sequence<bytes / sizeof(a[0])>{});
  }
}

/// The inverse of `interleave`.
template <class T, size_t N>
[[gnu::always_inline]] inline std::array<Lanes<T>, N> deinterleave(std::array<Lanes<T>, N> v) {
  unrolled<std::bit_width(N) - 1>([&](auto) __attribute__((always_inline)) {
    const auto from = v;
    unrolled<N / 2>([&](auto i) __attribute__((always_inline)) {
      v[i] = detail::pick<detail::even>(from[2 * i], from[2 * i + 1]);
      v[i + N / 2] = detail::pick<detail::odd>(from[2 * i], from[2 * i + 1]);
    });
  });
  return v;
}

}  // namespace eligo
