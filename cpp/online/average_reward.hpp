#pragma once

#include "online/step_sizes.hpp"

namespace eligo {

/// What a learner on a continuing task keeps: its estimate R̄ (Sutton and Barto, section 10.3), and
/// the window of steps whose mean reward goes into its log in place of an episode's return.
template <class T>
class AverageReward {
  using V = Lanes<T>;

 public:
  static constexpr int window = 100;

  AverageReward(const StepSizeSettings& settings, size_t first_run, size_t runs)
      : step_size_(settings, first_run, runs) {}

  V estimate() const { return estimate_; }

  void learn(V delta, const Clock<T>& clock, Mask<T> which) {
    assign(which, estimate_, fma(step_size_.next(clock, V(1), V(1), which), delta, estimate_));
  }

  /// Calls finished(lane, mean reward) for each window that this step completes.
  void count(V reward, Mask<T> which, auto finished) {
    sum_ += only(which, reward), steps_ += only(which, T(1));
    const Mask<T> full = steps_ == T(window);
    for_each_lane(bits(full), [&](size_t lane) { finished(lane, mean_so_far(lane)); });
    sum_ = only(~full, sum_), steps_ = only(~full, steps_);
  }

  double mean_so_far(size_t lane) const {
    return at(sum_, lane) / std::max<double>(at(steps_, lane), 1);
  }

  void transfer(const Transfer& state) {
    state.lanes("estimate", &estimate_);
    state.lanes("sum", &sum_);
    state.lanes("steps", &steps_);
    state.require_index(steps_, window, "steps");
  }

 private:
  StepSize<T> step_size_;
  V estimate_ = V(0), sum_ = V(0), steps_ = V(0);
};

}  // namespace eligo
