// The matrix product behind every pass of a network.
#pragma once

#include "simd/lanes.hpp"

namespace eligo {

/// Half the registers hold sums, which is enough to keep two multiply-add units busy.
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr size_t most_sums = 16;
#else
inline constexpr size_t most_sums = 8;
#endif

template <size_t N>
using Constant = std::integral_constant<size_t, N>;

/// Calls f(first, size) for parts that cover [first, count): of size N, and then ever smaller.
template <size_t N>
[[gnu::always_inline]] inline void for_each_tile(size_t count, auto f, size_t first = 0) {
  for (; count - first >= N; first += N) f(first, Constant<N>{});
  if constexpr (N > 1) for_each_tile<(N > 4 ? N / 4 : N / 2)>(count, f, first);
}

/// A matrix of numbers. Either stride may be a `Constant`.
template <class T, class Down, class Across>
struct Strided {
  const T* data;
  Down down;
  Across across;
};
// Clang before 17 does not deduce the arguments of an aggregate.
template <class T, class Down, class Across>
Strided(const T*, Down, Across) -> Strided<T, Down, Across>;

/// Calls put(m, n, Σ_k a[m][k]·b[k][n]) for m < rows and n < vectors, where row k of b is vectors
/// that start at b + k·stride. The terms are added in order, so the sum does not depend on the
/// tiling, nor on which factor lies across the lanes.
template <size_t M, size_t N, class T, class Down, class Across>
[[gnu::always_inline]] inline void multiply(Strided<T, Down, Across> a, const T* b, auto stride,
                                            size_t rows, size_t vectors, size_t terms, auto put) {
  using V = Lanes<T>;
  for_each_tile<N>(vectors, [&](size_t n, auto across) __attribute__((always_inline)) {
    for_each_tile<M>(rows, [&](size_t m, auto down) __attribute__((always_inline)) {
      constexpr size_t height = decltype(down)::value, length = decltype(across)::value;
      V sums[height * length];
      unrolled<height * length>([&](auto i) { sums[i] = V(0); });
      const T *left = a.data + m * a.down, *right = b + n * width<T>;
      size_t k = terms;
      do {
        V loaded[length];
        unrolled<length>([&](auto j) { loaded[j] = V::load_unaligned(right + j * width<T>); });
        unrolled<height>([&](auto i) {
          const V spread(left[i * a.down]);
          unrolled<length>(
              [&](auto j) { sums[i * length + j] = fma(spread, loaded[j], sums[i * length + j]); });
        });
        left += a.across, right += stride;
      } while (--k);
      unrolled<height * length>([&](auto i) { put(m + i / length, n + i % length, sums[i]); });
    });
  });
}

}  // namespace eligo
