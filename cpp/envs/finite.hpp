#pragma once

#include "envs/dynamics.hpp"

namespace eligo {

/// Any finite model: FrozenLake, CliffWalking, Taxi, or a user's own.
template <class T>
struct Finite {
  using V = Lanes<T>;
  using State = std::array<V, 2>;  // the state, and the probability of the move that led to it
  static constexpr size_t observation_size = 1, action_size = 1;

  std::shared_ptr<const FiniteModel> model;

  explicit Finite(const Arguments& arguments) : model(arguments.model) {}

  State reset(auto& uniform) const {
    State state{V(0), V(1)};
    const V u = uniform();
    for_each_lane(uniform.lanes, [&](size_t lane) {
      at(state[0], lane) = T(model->sample(model->list_of_first_states(), at(u, lane)).next);
    });
    return state;
  }

  Outcome<T> step(State& state, const V* action, auto& uniform) const {
    const FiniteModel& mdp = *model;
    const V u = uniform();
    const auto from = as_index(state[0], mdp.states), choice = as_index(action[0], mdp.actions);
    V reward(0);
    Bits terminated = 0;
    for_each_lane(uniform.lanes, [&](size_t lane) {
      const auto& outcome =
          mdp.sample(at(from, lane) * mdp.actions + at(choice, lane), at(u, lane));
      at(state[0], lane) = T(outcome.next), at(state[1], lane) = T(outcome.probability);
      at(reward, lane) = T(outcome.reward);
      terminated |= Bits{outcome.terminated} << lane;
    });
    return {reward, mask<T>(terminated)};
  }

  std::array<V, 1> observe(const State& state) const { return {state[0]}; }
};

}  // namespace eligo
