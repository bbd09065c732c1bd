#pragma once

#include "envs/dynamics.hpp"

namespace eligo {

/// The valley that both mountain cars drive in (Moore, 1990).
template <class T>
struct Valley {
  using V = Lanes<T>;
  using State = std::array<V, 2>;
  static constexpr size_t observation_size = 2, action_size = 1;

  Interval<T> start;
  T goal_velocity;

  explicit Valley(const Arguments& arguments)
      : start(arguments, -0.6, -0.4), goal_velocity(T(arguments.get("goal_velocity", 0))) {}

  State reset(auto& uniform) const { return {start.draw(uniform), V(0)}; }
  State observe(const State& state) const { return state; }

 protected:
  /// Moves the car and tells whether it has arrived. `round` gives the precision of the state.
  Mask<T> drive(State& state, V acceleration, T goal, auto round) const {
    auto& [position, velocity] = state;
    const V wall = round(V(T(-1.2))), top_speed = round(V(T(0.07)));
    velocity = clamp(round(velocity + acceleration), -top_speed, top_speed);
    position = clamp(round(position + velocity), wall, round(V(T(0.6))));
    assign((position == wall) & (velocity < T(0)), velocity, V(0));
    return (position >= round(V(goal))) & (velocity >= round(V(goal_velocity)));
  }

  static V gravity(V three_positions) { return T(0.0025) * sin_cos(three_positions).cos; }
};

/// Gymnasium's MountainCar.
template <class T>
struct MountainCar : Valley<T> {
  using V = Lanes<T>;
  using Valley<T>::Valley;

  Outcome<T> step(Valley<T>::State& state, const V* action, auto&) const {
    const V acceleration = (action[0] - T(1)) * T(0.001) - this->gravity(T(3) * state[0]);
    return {V(-1), this->drive(state, acceleration, T(0.5), [](V x) { return x; })};
  }
};

/// Gymnasium's MountainCarContinuous, which keeps its state in float32 from the first step on, and
/// charges for the action before clipping it.
template <class T>
struct ContinuousMountainCar : Valley<T> {
  using V = Lanes<T>;
  using Valley<T>::Valley;

  Outcome<T> step(Valley<T>::State& state, const V* action, auto&) const {
    const auto stepped = as_float32(state[0]) == state[0];
    const auto round = [&](V x) { return select(stepped, as_float32(x), x); };
    const V force = clamp(action[0], T(-1), T(1));
    const V gravity = this->gravity(round(T(3) * state[0]));
    // A clipped force is a Python float, and the action's float32 no longer sets the precision.
    const V acceleration = select(
        force == action[0], as_float32(as_float32(force * T(0.0015f)) - as_float32(gravity)),
        round(force * T(0.0015) - gravity));
    const auto arrived = this->drive(state, acceleration, T(0.45), round);
    state = {as_float32(state[0]), as_float32(state[1])};
    return {only(arrived, T(100)) - action[0] * action[0] * T(0.1), arrived};
  }
};

}  // namespace eligo
