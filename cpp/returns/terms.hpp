// Every return is a backward recurrence, G_t = now_t + keep_t·G_{t+1}. These are its terms.
#pragma once

#include "returns/operand.hpp"

namespace eligo {

enum class Return { discounted, td_error, n_step, lambda, gae };

struct Scan {
  Return kind;
  Shape shape;
  size_t outer, length, inner;  ///< The sizes before the axis of time, of it, and after it.
  Operand rewards, values, next_values, terminated, truncated, gamma, lambda;
  size_t n;
};

template <class T>
struct Terms {
  Lanes<T> now, keep;
};

/// A stretch of all the operands.
template <class T>
struct Steps {
  using V = Lanes<T>;

  const T *rewards, *values, *next_values, *gamma, *lambda;
  const bool *terminated, *truncated;

  /// Of the vector of steps from i on. Those in `last` are at the end of the array.
  template <Return kind>
  [[gnu::always_inline]] Terms<T> terms(size_t i, Mask<T> last) const {
    const auto goes_on = unset<T>(terminated + i);
    const V reward = V::load_unaligned(rewards + i), discount = V::load_unaligned(gamma + i);
    // What follows a termination counts for nothing, even if it is NaN.
    const V ahead = only(goes_on, discount * V::load_unaligned(next_values + i));
    if constexpr (kind == Return::td_error) {
      return {reward + ahead - V::load_unaligned(values + i), V(0)};
    }
    const auto uncut = goes_on & unset<T>(truncated + i) & ~last;
    if constexpr (kind == Return::discounted) {
      return {reward + only(~uncut, ahead), only(uncut, discount)};
    }
    const V share = only(uncut, V::load_unaligned(lambda + i));
    if constexpr (kind == Return::lambda) {
      return {fma(T(1) - share, ahead, reward), share * discount};
    }
    return {reward + ahead - V::load_unaligned(values + i), share * discount};
  }
};

/// Serves the steps of a scan, a stretch at a time.
template <class T>
class StepSource {
 public:
  static constexpr size_t capacity = 1024;

  explicit StepSource(const Scan& scan)
      : StepSource(scan, std::min(capacity, scan.length * scan.inner + width<T>)) {}

  [[gnu::always_inline]] Steps<T> operator()(size_t first, size_t count, size_t padding = 0) {
    return {rewards_(first, count, padding),     values_(first, count, padding),
            next_values_(first, count, padding), gamma_(first, count, padding),
            lambda_(first, count, padding),      terminated_(first, count, padding),
            truncated_(first, count, padding)};
  }

 private:
  StepSource(const Scan& scan, size_t longest)
      : rewards_(scan.rewards, scan.shape, longest),
        values_(scan.values, scan.shape, longest),
        next_values_(scan.next_values, scan.shape, longest),
        gamma_(scan.gamma, scan.shape, longest),
        lambda_(scan.lambda, scan.shape, longest),
        terminated_(scan.terminated, scan.shape, longest),
        truncated_(scan.truncated, scan.shape, longest) {}

  Window<T, capacity> rewards_, values_, next_values_, gamma_, lambda_;
  Window<bool, capacity> terminated_, truncated_;
};

/// The lanes of the vector at i that lie at or after `start`.
template <class T>
Mask<T> lanes_from(size_t start, size_t i) {
  return mask<T>(first_lanes(width<T>) &
                 ~first_lanes(std::min(width<T>, start - std::min(start, i))));
}

/// Notices whether any number that it is shown is not finite.
template <class T>
struct Watch {
  Mask<T> sound = Mask<T>(true);

  Lanes<T> operator()(Lanes<T> x) {
    sound = sound & finite(x);
    return x;
  }
};

}  // namespace eligo
