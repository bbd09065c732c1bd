#pragma once

#include <numbers>
#include <vector>

#include "simd/lanes.hpp"

namespace eligo {

/// How one input maps to [0, 1]: `middle` to 0.5, with slope `gain`. Within `tail` of either end
/// the line bends, and never reaches the end; with no tail it is clipped. A negative tail asks
/// for `logarithmic` about 0.5.
struct Range {
  double middle, gain, tail;
};

/// −tail·ln(1 + gain·|x|) with the sign of x, for an input whose scale is not known. Between powers
/// of 2 it is a straight line, which a number's bits give with no call to slow the callers' loops.
template <class T>
[[gnu::always_inline]] inline Lanes<T> logarithmic(Lanes<T> x, T gain, T tail) {
  using Whole = xsimd::as_integer_t<T>;
  constexpr T per_bit = std::numbers::ln2_v<T> * std::numeric_limits<T>::epsilon();
  const Lanes<T> one(1), y = fma(abs(x), Lanes<T>(gain), one);
  const auto bits = xsimd::bitwise_cast<Whole>(y) - xsimd::bitwise_cast<Whole>(one);
  return copysign(-tail * per_bit * xsimd::to_float(bits), x);
}

template <class T>
class Scaler {
  using V = Lanes<T>;

 public:
  explicit Scaler(const std::vector<Range>& ranges) {
    for (const Range& range : ranges) {
      inputs_.push_back({T(range.middle), T(range.gain), T(range.tail)});
    }
  }

  size_t size() const { return inputs_.size(); }

  [[gnu::always_inline]] V operator()(const V* observation, size_t i) const {
    const auto [middle, gain, tail] = inputs_[i];
    V unit = fma(observation[i] - middle, V(gain), V(0.5));
    if (tail > 0) {
      const V inside = clamp(unit, tail, 1 - tail), beyond = unit - inside;
      // Far quicker when there is nothing to bend, and the same bits.
      if (all(beyond == T(0))) return unit;
      unit = inside + tail * beyond / (tail + abs(beyond));
    } else if (tail < 0) [[unlikely]] {
      unit = T(0.5) + logarithmic(observation[i] - middle, gain, tail);
    }
    return clamp(unit, T(0), T(1));
  }

  /// The same in units of cells. An input on the edge of a cell, as the states of a grid world
  /// often are, falls inside it whichever way the scaling rounded.
  [[gnu::always_inline]] V cells(const V* observation, size_t i, T bins) const {
    return fma((*this)(observation, i), V(bins), V(2 * std::numeric_limits<T>::epsilon() * bins));
  }

 private:
  struct Input {
    T middle, gain, tail;
  };
  std::vector<Input> inputs_;
};

}  // namespace eligo
