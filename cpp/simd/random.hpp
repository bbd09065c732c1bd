// Random streams, one per lane. A stream is named by its key, never by the lane that it is in.
#pragma once

#include <array>

#include "simd/math.hpp"
#include "simd/state.hpp"

namespace eligo {

/// The name of a stream. `key / n` names an unrelated one: seed / run / purpose.
struct Key {
  uint64_t value;

  Key operator/(uint64_t n) const { return {mix(mix(value) + 0x9e3779b97f4a7c15 * (n + 1))}; }
  /// A random whole number below `size`.
  size_t below(size_t size) const { return __extension__(unsigned __int128) value * size >> 64; }

 private:
  // The output function of SplitMix64 (Steele, Lea and Flood, 2014).
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
};

/// One key per run.
using Keys = std::vector<Key>;

/// xoshiro128+ for float and xoshiro256+ for double (Blackman and Vigna, 2021).
template <class T>
class Random {
  using V = Lanes<T>;
  using Words = Lanes<Word<T>>;

 public:
  void seed(size_t lane, Key key) {
    for (size_t i = 0; i < 4; ++i) at(words_[i], lane) = static_cast<Word<T>>((key / i).value);
  }

  /// In [0, 1). Only the streams of the chosen lanes move on.
  V uniform(Mask<T> which) {
    constexpr int word_bits = 8 * sizeof(T), mantissa_bits = std::numeric_limits<T>::digits - 1;
    constexpr int shift = word_bits == 32 ? 9 : 17, turn = word_bits == 32 ? 11 : 45;
    const auto [a, b, c, d] = words_;
    const auto moving = xsimd::batch_bool_cast<Word<T>>(which);
    assign(moving, words_[0], a ^ b ^ d);
    assign(moving, words_[1], a ^ b ^ c);
    assign(moving, words_[2], a ^ c ^ (b << shift));
    assign(moving, words_[3], ((b ^ d) << turn) | ((b ^ d) >> (word_bits - turn)));
    return (xsimd::bitwise_cast<T>((a + d) >> (word_bits - mantissa_bits)) | V(1)) - T(1);
  }

  /// Standard normal, by the Box-Muller transform.
  V normal(Mask<T> which) {
    const V radius = sqrt(T(-2) * log(T(1) - uniform(which)));
    return radius * sincospi(uniform(which)).cos;
  }

  void transfer(const Transfer& state) {
    state.lanes("random", words_.data(), words_.size());
    // From all zeros, the stream would stand still.
    state.require(at(words_[0] | words_[1] | words_[2] | words_[3], state.lane()) != 0, "random");
  }

 private:
  std::array<Words, 4> words_{Words(0), Words(0), Words(0), Words(0)};
};

}  // namespace eligo
