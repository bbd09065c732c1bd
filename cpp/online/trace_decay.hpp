#pragma once

#include "simd/state.hpp"

namespace eligo {

/// What the traces are multiplied by at the next step: γλ, or 0 after a cut.
template <class T>
class TraceDecay {
  using V = Lanes<T>;

 public:
  explicit TraceDecay(V gamma_lambda) : gamma_lambda_(gamma_lambda) {}

  void cut(Mask<T> which) { assign(which, decay_, V(0)); }

  /// The most that Σ (γλ)^k has been since a cut, this step included.
  V reach(Mask<T> which) {
    assign(which, reach_, fma(decay_, reach_, V(1)));
    return longest_reach_ = max(longest_reach_, reach_);
  }

  /// This step's decay.
  V take(Mask<T> which) { return std::exchange(decay_, select(which, gamma_lambda_, decay_)); }

  void transfer(const Transfer& state) {
    state.lanes("decay", &decay_);
    state.lanes("reach", &reach_);
    state.lanes("longest_reach", &longest_reach_);
  }

 private:
  V gamma_lambda_, decay_ = V(0), reach_ = V(0), longest_reach_ = V(0);
};

}  // namespace eligo
