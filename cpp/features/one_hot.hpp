#pragma once

#include "features/basis.hpp"

namespace eligo {

/// A discrete observation as an index below `states`, whatever the lane holds.
template <class T>
Lanes<Word<T>> state_index(Lanes<T> observation, size_t states) {
  return min(xsimd::bitwise_cast<Word<T>>(to_int(observation)), Lanes<Word<T>>(states - 1));
}

/// One feature per state.
template <class T>
class OneHot final : public Basis<T> {
 public:
  explicit OneHot(size_t states)
      : Basis<T>({.layout = Layout::sparse, .size = states, .extent = 1}) {}

  void compute(const Lanes<T>* observation, Bits lanes, Features<T>& out) const override {
    const auto state = state_index(observation[0], this->shape.size);
    for_each_lane(lanes, [&](size_t lane) { *out.active(lane) = at(state, lane); });
  }
};

}  // namespace eligo
