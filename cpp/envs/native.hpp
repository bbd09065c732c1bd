#pragma once

#include "envs/dynamics.hpp"

namespace eligo {

/// Any dynamics as a learner's environment.
template <class T, class Dynamics>
class NativeEnvironment final : public Environment<T> {
  using V = Lanes<T>;
  using DynamicState = typename Dynamics::State;

 public:
  NativeEnvironment(const Dynamics& dynamics, int64_t time_limit)
      : Environment<T>({.observation_size = Dynamics::observation_size,
                        .copies = width<T>,
                        .time_limit = time_limit,
                        .always_ends = time_limit != unlimited,
                        .native = true}),
        dynamics_(dynamics) {
    state_.fill(V(0));
  }

  std::unique_ptr<Environment<T>> another() const override {
    return std::make_unique<NativeEnvironment>(dynamics_, this->shape.time_limit);
  }

  void seed(size_t lane, Key key) override { random_.seed(lane, key); }

  [[gnu::flatten]] void reset(Mask<T> which, V* observation) override {
    Uniform uniform{random_, which, bits(which)};
    enter(dynamics_.reset(uniform), which, observation);
  }

  [[gnu::flatten]] Outcome<T> step(const V* action, Mask<T> which, V* observation) override {
    Uniform uniform{random_, which, bits(which)};
    DynamicState next = state_;
    const Outcome<T> outcome = dynamics_.step(next, action, uniform);
    enter(next, which, observation);
    return outcome;
  }

  void transfer(const Transfer& state) override {
    state.lanes("state", state_.data(), state_.size());
    random_.transfer(state);
  }

 private:
  struct Uniform {
    Random<T>& random;
    Mask<T> which;
    Bits lanes;

    V operator()() const { return random.uniform(which); }
  };

  void enter(const DynamicState& next, Mask<T> which, V* observation) {
    const auto seen = dynamics_.observe(next);
    unrolled<Dynamics::observation_size>([&](auto i) { assign(which, observation[i], seen[i]); });
    unrolled<std::tuple_size_v<DynamicState>>([&](auto i) { assign(which, state_[i], next[i]); });
  }

  Dynamics dynamics_;
  DynamicState state_;
  Random<T> random_;
};

}  // namespace eligo
