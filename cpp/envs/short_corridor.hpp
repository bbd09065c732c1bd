#pragma once

#include "envs/dynamics.hpp"

namespace eligo {

/// The short corridor with switched actions (Sutton and Barto, example 13.1). State 3 is the goal.
template <class T>
struct ShortCorridor {
  using V = Lanes<T>;
  using State = std::array<V, 1>;
  static constexpr size_t observation_size = 1, action_size = 1;

  explicit ShortCorridor(const Arguments&) {}

  State reset(auto&) const { return {V(0)}; }

  Outcome<T> step(State& state, const V* action, auto&) const {
    const auto rightwards = (action[0] == T(1)) ^ (state[0] == T(1));
    state[0] = clamp(state[0] + select(rightwards, V(1), V(-1)), T(0), T(3));
    return {V(-1), state[0] == T(3)};
  }

  State observe(const State& state) const { return state; }
};

}  // namespace eligo
