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

  bool float32_actions = false;

  Outcome<T> step(Valley<T>::State& state, const V* action, auto&) const {
    const auto round_where = [](Mask<T> which) {
      return [which](V x) { return select(which, as_float32(x), x); };
    };
    const V force = clamp(action[0], T(-1), T(1));
    // The state is float64 just after a reset. A clipped force is a Python float, which takes on
    // the precision of whatever it meets.
    const auto stepped = as_float32(state[0]) == state[0], clipped = force != action[0];
    const auto as_force = round_where(~clipped & Mask<T>(float32_actions));
    const auto as_state = round_where(stepped & (clipped | Mask<T>(float32_actions)));
    const V gravity = this->gravity(round_where(stepped)(T(3) * state[0]));
    const V push = as_force(force * as_force(V(T(0.0015))));
    const auto arrived =
        this->drive(state, as_state(as_force(push - as_force(gravity))), T(0.45), as_state);
    state = {as_float32(state[0]), as_float32(state[1])};
    return {only(arrived, T(100)) - action[0] * action[0] * T(0.1), arrived};
  }
};

}  // namespace eligo
