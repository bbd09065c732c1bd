#pragma once

#include "envs/dynamics.hpp"

namespace eligo {

/// Gymnasium's Pendulum. The angle is kept wrapped, so that a long spin loses no precision.
template <class T>
struct Pendulum {
  using V = Lanes<T>;
  using State = std::array<V, 2>;
  static constexpr size_t observation_size = 3, action_size = 1;

  Interval<T> start_angle, start_spin;
  T pull;
  bool float32_actions = false;

  explicit Pendulum(const Arguments& arguments)
      : start_angle(-arguments.get("x_init", pi<double>), arguments.get("x_init", pi<double>)),
        start_spin(-arguments.get("y_init", 1), arguments.get("y_init", 1)),
        pull(T(3 * arguments.get("g", 10) / 2)) {}

  State reset(auto& uniform) const {
    return {wrap_angle(start_angle.draw(uniform)), start_spin.draw(uniform)};
  }

  Outcome<T> step(State& state, const V* action, auto&) const {
    constexpr T dt = T(0.05);
    auto& [angle, spin] = state;
    const auto round = [&](V x) { return float32_actions ? as_float32(x) : x; };
    const V torque = clamp(action[0], T(-2), T(2));
    const V effort = round(round(V(T(0.001))) * round(torque * torque));
    const V cost = angle * angle + T(0.1) * (spin * spin) + effort;
    spin = clamp(spin + (pull * sin_cos(angle).sin + round(T(3) * torque)) * dt, T(-8), T(8));
    angle = wrap_angle(angle + spin * dt);
    return {-cost, Mask<T>(false)};
  }

  std::array<V, 3> observe(const State& state) const {
    const auto [sin, cos] = sin_cos(state[0]);
    return {cos, sin, state[1]};
  }
};

}  // namespace eligo
