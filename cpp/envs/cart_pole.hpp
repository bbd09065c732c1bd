#pragma once

#include "envs/dynamics.hpp"

namespace eligo {

/// Gymnasium's CartPole (Barto, Sutton and Anderson, 1983).
template <class T>
struct CartPole {
  using V = Lanes<T>;
  using State = std::array<V, 4>;
  static constexpr size_t observation_size = 4, action_size = 1;

  Interval<T> start;
  T upright_reward, fallen_reward;

  explicit CartPole(const Arguments& arguments)
      : start(arguments, -0.05, 0.05),
        upright_reward(arguments.get("sutton_barto_reward", 0) != 0 ? 0 : 1),
        fallen_reward(arguments.get("sutton_barto_reward", 0) != 0 ? -1 : 1) {}

  State reset(auto& uniform) const {
    return {start.draw(uniform), start.draw(uniform), start.draw(uniform), start.draw(uniform)};
  }

  Outcome<T> step(State& state, const V* action, auto&) const {
    constexpr double gravity = 9.8, pole_mass = 0.1, mass = 1.1, half_length = 0.5, push = 10;
    constexpr T dt = T(0.02), lever = T(pole_mass * half_length / mass);
    auto& [x, velocity, angle, spin] = state;
    const auto [sin, cos] = sin_cos(angle);
    // The division does not wait for the action, which is the last thing to be known.
    const V per_inertia = T(1) / fnma(lever * cos, cos, V(T(half_length * 4 / 3)));
    const V drive = fma(lever * spin * spin, sin,
                        select(action[0] == T(1), V(T(push / mass)), V(T(-push / mass))));
    const V angular = fnma(cos * per_inertia, drive, T(gravity) * sin * per_inertia);
    const V linear = fnma(lever * cos, angular, drive);
    x = fma(V(dt), velocity, x);
    velocity = fma(V(dt), linear, velocity);
    angle = fma(V(dt), spin, angle);
    spin = fma(V(dt), angular, spin);
    const auto fallen = (abs(x) > T(2.4)) | (abs(angle) > T(12 * 2 * pi<double> / 360));
    return {select(fallen, V(fallen_reward), V(upright_reward)), fallen};
  }

  State observe(const State& state) const { return state; }
};

}  // namespace eligo
