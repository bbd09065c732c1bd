#pragma once

#include <array>
#include <vector>

#include "simd/state.hpp"

namespace eligo {

/// At update t: (start + (end − start)·min(t/steps, 1)) / (1 + t/scale). Either time may be
/// infinite.
struct Schedule {
  double start, end, steps, scale;

  /// For one number, or for a vector with a schedule in each lane.
  template <class X>
  static X value(X t, X start, X end, X per_steps, X per_scale) {
    using std::min;
    return (start + (end - start) * min(t * per_steps, X(1))) / (X(1) + t * per_scale);
  }

  double operator()(double t) const { return value(t, start, end, 1 / steps, 1 / scale); }
};

struct StepSizeSettings {
  std::vector<Schedule> schedules;  ///< One per run.
  /// Whether the schedule gives, in place of α, the share of an error that one update corrects.
  bool automatic;
};

/// The number of updates so far, in two parts so that float32 can go on counting.
template <class T>
class Clock {
  using V = Lanes<T>;

 public:
  V now() const { return high_ + low_; }

  void tick(Mask<T> which) {
    low_ += only(which, T(1));
    const V carry = only(low_ == T(1 << 24), low_);
    high_ += carry, low_ -= carry;
  }

  /// The weight of the newest value in a mean that is plain at first and then moving.
  V averaging_rate() const { return T(1) / min(now() + T(1), V(window)); }

  void transfer(const Transfer& state) {
    state.lanes("high", &high_);
    state.lanes("low", &low_);
  }

 private:
  V high_ = V(0), low_ = V(0);
  static constexpr T window = 1000;
};

/// One head's step size in each run.
template <class T>
class StepSize {
  using V = Lanes<T>;

 public:
  StepSize(const StepSizeSettings& settings, size_t first_run, size_t runs)
      : automatic(settings.automatic) {
    for (size_t lane = 0; lane < runs; ++lane) {
      const Schedule& schedule = settings.schedules[first_run + lane];
      at(start_, lane) = T(schedule.start), at(end_, lane) = T(schedule.end);
      at(per_steps_, lane) = T(1 / schedule.steps), at(per_scale_, lane) = T(1 / schedule.scale);
    }
    varies_ = any((per_steps_ != T(0)) | (per_scale_ != T(0)));
  }

  /// The step for this update, at features of this ‖x‖² and with traces that add up `reach` of
  /// them. The automatic rule is the book's, share / E‖x‖² (section 9.6), made smaller where
  /// unusually large features or long traces would overshoot.
  [[gnu::always_inline]] V next(const Clock<T>& clock, V squared_norm, V reach, Mask<T> which) {
    const V step =
        varies_ ? Schedule::value(clock.now(), start_, end_, per_steps_, per_scale_) : start_;
    if (!automatic) return step;
    assign(which, mean_norm_, fma(clock.averaging_rate(), squared_norm - mean_norm_, mean_norm_));
    const V norm = max(mean_norm_, squared_norm) * max(V(1), T(0.1) * reach);
    return only(norm > T(0), step / norm);
  }

  void transfer(const Transfer& state) { state.lanes("mean_norm", &mean_norm_); }

  const bool automatic;

 private:
  V start_ = V(0), end_ = V(0), per_steps_ = V(0), per_scale_ = V(0), mean_norm_ = V(0);
  bool varies_;
};

/// Divides errors by their running root mean square, which frees the actor's automatic step from
/// the units of the rewards.
template <class T>
class Standardiser {
  using V = Lanes<T>;

 public:
  /// 1 / rms, with this error included. It is NaN once the errors are too large to square.
  [[gnu::always_inline]] V per_unit(V error, const Clock<T>& clock, Mask<T> which) {
    return divide(V(1), error, clock, which, std::numeric_limits<T>::max());
  }

  [[gnu::always_inline]] V operator()(V error, const Clock<T>& clock, Mask<T> which) {
    return divide(error, error, clock, which, 20);
  }

  void transfer(const Transfer& state) { state.lanes("mean_square", &mean_square_); }

 private:
  [[gnu::always_inline]] V divide(V x, V error, const Clock<T>& clock, Mask<T> which, T most) {
    const V rate = clock.averaging_rate();
    const V mean = fma(rate * error, error, fnma(rate, mean_square_, mean_square_));
    assign(which, mean_square_, mean);
    const V quotient = only(mean > T(0), x / sqrt(mean));
    return select(finite(mean), clamp(quotient, -most, most),
                  V(std::numeric_limits<T>::quiet_NaN()));
  }

  V mean_square_ = V(0);
};

}  // namespace eligo
