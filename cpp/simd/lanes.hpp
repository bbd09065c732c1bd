// The lane types. One vector holds one number of each run in a block.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include <xsimd/xsimd.hpp>

namespace eligo {

using std::int64_t;
using std::size_t;
using std::uint64_t;

template <class T>
using Lanes = xsimd::batch<T>;
template <class T>
using Mask = xsimd::batch_bool<T>;
/// The unsigned integer as wide as T, so that both have the same number of lanes.
template <class T>
using Word = xsimd::as_unsigned_integer_t<T>;
template <class T>
inline constexpr size_t width = Lanes<T>::size;

/// A set of lanes, one bit each.
using Bits = std::uint32_t;

constexpr Bits bit(size_t lane) { return Bits{1} << lane; }
constexpr Bits first_lanes(size_t count) { return bit(count) - 1; }
constexpr size_t ceil_div(size_t a, size_t b) { return (a + b - 1) / b; }

template <class T>
Bits bits(Mask<T> mask) {
  return static_cast<Bits>(mask.mask());
}

template <class T>
Mask<T> mask(Bits lanes) {
  return Mask<T>::from_mask(lanes);
}

/// The lanes whose flag is false. xsimd's own load gathers the bits with scalar multiplications.
template <class T>
[[gnu::always_inline]] inline Mask<T> unset(const bool* flags) {
#if defined(__AVX2__)
  __m128i bytes{};
  std::memcpy(&bytes, flags, width<T>);
#if defined(__AVX512F__)
  return mask<T>(_mm_testn_epi8_mask(bytes, bytes) & first_lanes(width<T>));
#else
  const Lanes<Word<T>> words =
      sizeof(T) == 4 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepu8_epi64(bytes);
  return xsimd::batch_bool_cast<T>(words == Word<T>(0));
#endif
#else
  return ~Mask<T>::load_unaligned(flags);
#endif
}

template <class F>
[[gnu::always_inline]] inline void for_each_lane(Bits lanes, F&& f) {
  for (; lanes; lanes &= lanes - 1) f(static_cast<size_t>(std::countr_zero(lanes)));
}

/// Calls f(0), ..., f(N - 1) with constants, so that small arrays stay in registers.
template <size_t N, class F>
[[gnu::always_inline]] inline void unrolled(F&& f) {
  [&]<size_t... i>(std::index_sequence<i...>) __attribute__((always_inline)) {
    (f(std::integral_constant<size_t, i>{}), ...);
  }(std::make_index_sequence<N>{});
}

/// Calls f(count), as a constant if it is from 1 to 4.
[[gnu::always_inline]] inline void with_small_constant(size_t count, auto f) {
  if (count - 1 >= 4) return f(count);
  unrolled<4>([&](auto less) __attribute__((always_inline)) {
    if (count == less + 1) f(std::integral_constant<size_t, less + 1>{});
  });
}

/// The numbers of an array of vectors, end to end.
template <class T>
T* scalars(Lanes<T>* vectors) {
  return reinterpret_cast<T*>(vectors);
}
template <class T>
const T* scalars(const Lanes<T>* vectors) {
  return reinterpret_cast<const T*>(vectors);
}

template <class T>
T& at(Lanes<T>& vector, size_t lane) {
  return scalars(&vector)[lane];
}
template <class T>
T at(const Lanes<T>& vector, size_t lane) {
  return scalars(&vector)[lane];
}

/// Assigns to the chosen lanes only.
template <class T>
void assign(Mask<T> which, Lanes<T>& to, std::type_identity_t<Lanes<T>> from) {
  to = select(which, from, to);
}

/// x in the chosen lanes and 0 in the others, even where x is NaN.
template <class T>
Lanes<T> only(Mask<T> which, std::type_identity_t<Lanes<T>> x) {
  return select(which, x, Lanes<T>(0));
}

template <class T>
Mask<T> finite(Lanes<T> x) {
  return abs(x) <= std::numeric_limits<T>::max();
}

/// A whole number as an index below `size`, whatever the lane holds.
template <class T>
[[gnu::always_inline]] inline Lanes<Word<T>> as_index(Lanes<T> x, size_t size) {
  return min(xsimd::bitwise_cast<Word<T>>(to_int(x)), Lanes<Word<T>>(size - 1));
}

/// What becomes of NaN depends on the processor.
template <class T>
Lanes<T> clamp(Lanes<T> x, std::type_identity_t<Lanes<T>> low,
               std::type_identity_t<Lanes<T>> high) {
  return min(max(x, low), high);
}

}  // namespace eligo
