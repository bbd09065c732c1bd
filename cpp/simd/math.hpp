// Sine and cosine without branches. Those of xsimd choose a method by looking at all lanes, which
// would let one run change the bits of its neighbours.
#pragma once

#include <array>
#include <numbers>

#include "simd/lanes.hpp"

namespace eligo {

template <class T>
inline constexpr T pi = std::numbers::pi_v<T>;

template <class T>
struct SinCos {
  Lanes<T> sin, cos;
};

namespace detail {

/// N terms in r² for sin(unit·r) / r (power 1) or cos(unit·r) (power 0), up to a quarter turn.
/// They are Taylor's series with its higher terms folded into the lower ones by Chebyshev
/// polynomials (Lanczos's economisation). The first term stays, so small angles lose nothing.
template <class T, size_t N>
constexpr std::array<T, N> series(int power, long double unit) {
  constexpr size_t size = N + 4;
  const long double end = pi<long double> * pi<long double> / (4 * unit * unit);
  std::array<long double, size> terms{power ? unit : 1};
  for (size_t i = 1; i < size; ++i, power += 2)
    terms[i] = -terms[i - 1] * unit * unit / ((power + 1) * (power + 2));
  for (size_t last = size - 1; last >= N; --last) {
    // The Chebyshev polynomial of degree n on [0, end], times r² and the last term.
    const long double n = last - 1;
    long double term = terms[last];
    for (size_t k = last - 1; k > 0; --k) {
      term *= -end * k * (2 * k - 1) / (2 * (n + k - 1) * (n - k + 1));
      terms[k] -= term;
    }
  }
  std::array<T, N> kept{};
  for (size_t i = 0; i < N; ++i) kept[i] = static_cast<T>(terms[i]);
  return kept;
}

/// Estrin's scheme, whose chain of dependent operations is much shorter than Horner's.
template <size_t N, class T>
[[gnu::always_inline]] inline Lanes<T> polynomial(const T* terms, Lanes<T> x) {
  if constexpr (N == 1) {
    return Lanes<T>(terms[0]);
  } else {
    constexpr size_t low = std::bit_floor(N - 1);
    auto power = x;
    unrolled<std::bit_width(low) - 1>([&](auto) { power *= power; });
    return fma(polynomial<N - low>(terms + low, x), power, polynomial<low>(terms, x));
  }
}

/// Adding this leaves the nearest integer in the lowest bits of the mantissa.
template <class T>
inline constexpr T rounder = T(3) * T(uint64_t{1} << (std::numeric_limits<T>::digits - 2));

/// Of the angle r + k·π, with |r| at most a quarter turn and `rounded` = k + rounder.
template <bool in_half_turns, class T>
[[gnu::always_inline]] inline SinCos<T> reduced_sincos(Lanes<T> r, Lanes<T> rounded) {
  constexpr bool single = sizeof(T) == 4;
  constexpr long double unit = in_half_turns ? pi<long double> : 1;
  static constexpr auto sin = series<T, single ? 5 : 9>(1, unit);
  static constexpr auto cos = series<T, single ? 6 : 9>(0, unit);
  const auto sign =
      xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Word<T>>(rounded) << (8 * sizeof(T) - 1));
  return {(r ^ sign) * polynomial<sin.size()>(sin.data(), r * r),
          sign ^ polynomial<cos.size()>(cos.data(), r * r)};
}

}  // namespace detail

/// Of π·x.
template <class T>
[[gnu::always_inline]] inline SinCos<T> sincospi(Lanes<T> x) {
  const auto rounded = x + detail::rounder<T>;
  return detail::reduced_sincos<true>(x - (rounded - detail::rounder<T>), rounded);
}

/// Accurate to a few units in the last place of 1, for angles up to some thousands of turns.
template <class T>
[[gnu::always_inline]] inline SinCos<T> sin_cos(Lanes<T> x) {
  using V = Lanes<T>;
  // π in two parts, the first so short that its multiples are exact.
  constexpr T head = sizeof(T) == 4 ? T(3.140625) : T(3.1415927410125732421875);
  constexpr T tail = sizeof(T) == 4 ? T(9.676535897932385e-4) : T(-8.742278000372486e-8);
  const V rounded = fma(x, V(std::numbers::inv_pi_v<T>), V(detail::rounder<T>));
  const V k = rounded - detail::rounder<T>;
  return detail::reduced_sincos<false>(fnma(k, V(tail), fnma(k, V(head), x)), rounded);
}

/// exp(x) for x ≤ 0, with a shorter chain of operations than the general function. It is 0 where
/// the result would be denormal.
template <class T>
[[gnu::always_inline]] inline Lanes<T> exp_of_negative(Lanes<T> x) {
  using V = Lanes<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr auto series = [] {
    std::array<T, sizeof(T) == 4 ? 8 : 14> terms{};
    long double term = 1;
    for (size_t i = 0; i < terms.size(); term /= ++i) terms[i] = static_cast<T>(term);
    return terms;
  }();
  // ln 2 in two parts, the first so short that its multiples are exact.
  constexpr T head = T(0.693359375), tail = T(-2.1219444005469058e-4);
  const V rounded = fma(x, V(std::numbers::log2e_v<T>), V(detail::rounder<T>));
  const V k = rounded - detail::rounder<T>, r = fnma(k, V(tail), fnma(k, V(head), x));
  const auto exponent = xsimd::bitwise_cast<Word<T>>(rounded) << (Limits::digits - 1);
  const V power = xsimd::bitwise_cast<T>(exponent + xsimd::bitwise_cast<Word<T>>(V(1)));
  return only(x > (Limits::min_exponent + 1) * std::numbers::ln2_v<T>,
              power * detail::polynomial<series.size()>(series.data(), r));
}

/// In float32 it is a convergent of Lambert's continued fraction, within 1e-6.
template <class T>
[[gnu::always_inline]] inline Lanes<T> hyperbolic_tangent(Lanes<T> x) {
  if constexpr (sizeof(T) == 8) {
    const Lanes<T> e = exp_of_negative(T(-2) * abs(x));
    return copysign((T(1) - e) / (T(1) + e), x);
  } else {
    // x·P(x²) / Q(x²) for x / (1 + x² / (3 + x² / (5 + … + x² / 21))).
    constexpr size_t size = 6;
    static constexpr auto terms = [] {
      std::array<double, size> p{}, q{1};
      for (int odd = 21; odd > 0; odd -= 2) {
        const auto rest = std::exchange(p, q);
        for (size_t i = 0; i < size; ++i) q[i] = odd * q[i] + (i ? rest[i - 1] : 0);
      }
      std::array<std::array<T, size>, 2> both{};
      for (size_t i = 0; i < size; ++i) both[0][i] = T(p[i] / q[0]), both[1][i] = T(q[i] / q[0]);
      return both;
    }();
    const Lanes<T> near = clamp(x, T(-7.6), T(7.6)), square = near * near;
    Lanes<T> p(terms[0].back()), q(terms[1].back());
    unrolled<size - 1>([&](auto i) {
      p = fma(p, square, Lanes<T>(terms[0][size - 2 - i]));
      q = fma(q, square, Lanes<T>(terms[1][size - 2 - i]));
    });
    return near * p / q;
  }
}

/// Of factor·x.
template <class T>
T sum_of_squares(const T* x, size_t size, T factor = 1) {
  using V = Lanes<T>;
  V sums[4] = {V(0), V(0), V(0), V(0)};
  size_t i = 0;
  for (; i + 4 * width<T> <= size; i += 4 * width<T>) {
    unrolled<4>([&](auto j) {
      const V some = V::load_unaligned(x + i + j * width<T>) * factor;
      sums[j] = fma(some, some, sums[j]);
    });
  }
  T sum = reduce_add(sums[0] + sums[1] + (sums[2] + sums[3]));
  for (; i < size; ++i) sum += x[i] * factor * (x[i] * factor);
  return sum;
}

/// The same angle, within [-π, π].
template <class T>
Lanes<T> wrap_angle(Lanes<T> x) {
  const auto turns = (x * (1 / (2 * pi<T>)) + detail::rounder<T>)-detail::rounder<T>;
  return x - turns * (2 * pi<T>);
}

/// Rounds to float32, as NumPy does wherever one operand is a float32.
template <class T>
Lanes<T> as_float32(Lanes<T> x) {
  if constexpr (sizeof(T) == 4) {
    return x;
  } else {
    typedef float Singles __attribute__((vector_size(width<T> * sizeof(float))));
    typedef T Doubles __attribute__((vector_size(sizeof(x))));
    const Singles singles = __builtin_convertvector(std::bit_cast<Doubles>(x), Singles);
    return std::bit_cast<Lanes<T>>(__builtin_convertvector(singles, Doubles));
  }
}

}  // namespace eligo
