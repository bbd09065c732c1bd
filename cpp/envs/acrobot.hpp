#pragma once

#include "envs/dynamics.hpp"

namespace eligo {

/// Gymnasium's Acrobot (Sutton, 1996): two links of unit length, mass and moment of inertia.
template <class T>
struct Acrobot {
  using V = Lanes<T>;
  using State = std::array<V, 4>;  // two angles, then their rates
  static constexpr size_t observation_size = 6, action_size = 1;

  Interval<T> start;

  explicit Acrobot(const Arguments& arguments) : start(arguments, -0.1, 0.1) {}

  State reset(auto& uniform) const {
    State state;
    for (V& x : state) x = as_float32(start.draw(uniform));
    return state;
  }

  Outcome<T> step(State& state, const V* action, auto&) const {
    constexpr T dt = T(0.2);
    const V torque = action[0] - T(1);
    // The classical Runge-Kutta method.
    const State k1 = rates(state, torque);
    const State k2 = rates(moved(state, k1, dt / 2), torque);
    const State k3 = rates(moved(state, k2, dt / 2), torque);
    const State k4 = rates(moved(state, k3, dt), torque);
    const State next = moved(state, moved(moved(moved(k1, k2, 2), k3, 2), k4, 1), dt / 6);
    state = {wrap_angle(next[0]), wrap_angle(next[1]), clamp(next[2], -4 * pi<T>, 4 * pi<T>),
             clamp(next[3], -9 * pi<T>, 9 * pi<T>)};
    const auto upper = sin_cos(state[0]), lower = sin_cos(state[1]);
    const V height = fms(upper.sin, lower.sin, fma(upper.cos, lower.cos, upper.cos));
    const auto above = height > T(1);
    return {only(~above, T(-1)), above};
  }

  std::array<V, 6> observe(const State& state) const {
    const auto upper = sin_cos(state[0]), lower = sin_cos(state[1]);
    return {upper.cos, upper.sin, lower.cos, lower.sin, state[2], state[3]};
  }

 private:
  [[gnu::always_inline]] static State moved(State state, const State& rate, T dt) {
    unrolled<4>([&](auto i) { state[i] = fma(V(dt), rate[i], state[i]); });
    return state;
  }

  [[gnu::always_inline]] static State rates(const State& state, V torque) {
    constexpr T gravity = T(9.8);
    const auto upper = sin_cos(state[0]), lower = sin_cos(state[1]);
    const V spin1 = state[2], spin2 = state[3], half_sin = T(0.5) * lower.sin;
    const V d1 = T(3.5) + lower.cos, d2 = fma(V(0.5), lower.cos, V(1.25));
    const V phi2 = gravity / 2 * fma(upper.sin, lower.cos, upper.cos * lower.sin);
    const V phi1 =
        fnma(half_sin, spin2 * (spin2 + spin1 + spin1), fma(V(3 * gravity / 2), upper.sin, phi2));
    const V drive = fnma(half_sin, spin1 * spin1, torque) - phi2;
    const V per_determinant = T(1) / fms(V(1.25), d1, d2 * d2);
    return {spin1, spin2, -fma(d2, drive, T(1.25) * phi1) * per_determinant,
            fma(d1, drive, d2 * phi1) * per_determinant};
  }
};

}  // namespace eligo
