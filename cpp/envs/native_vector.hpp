#pragma once

#include "envs/vector.hpp"
#include "simd/shuffle.hpp"

namespace eligo {

/// Any dynamics as a vector environment. The detail that it shows is the last number of the state.
template <class Dynamics>
class NativeVector final : public VectorEnvironment {
  using DynamicState = typename Dynamics::State;
  static_assert(Dynamics::action_size == 1);

 public:
  NativeVector(const Dynamics& dynamics, const VectorSettings& how)
      : VectorEnvironment(how, Dynamics::observation_size, 1),
        dynamics_(dynamics),
        states_(groups()),
        random_(how.count) {}

  void seed(size_t env, uint128 seed) override { random_[env].seed(seed); }

  [[gnu::flatten]] void reset(const bool* chosen, const Arguments& options, Sight sight) override {
    const Dynamics starter(options);
    reset_groups(
        chosen, sight, [&](size_t g, Bits which) { restart(starter, g, which); },
        [&](size_t g, Sight to) { show(g, to); });
  }

  bool step(const Matrix& actions, const StepResult& result) override {
    take(actions);
    if constexpr (requires { dynamics_.float32_actions; }) {
      dynamics_.float32_actions = actions.type == Matrix::Type::float32;
    }
    return in_jobs([&](size_t first, size_t last) { return step_job(first, last, result); });
  }

  std::vector<double> state(size_t env) const override {
    std::vector<double> numbers;
    for (const V& x : states_[env / lanes]) numbers.push_back(at(x, env % lanes));
    return numbers;
  }

 private:
  /// Each chosen lane draws from the stream of its own environment.
  struct Uniform {
    Pcg* streams;
    Bits lanes;

    V operator()() const {
      V drawn(0);
      for_each_lane(lanes, [&](size_t lane) {
        assign(mask<double>(bit(lane)), drawn, streams[lane].uniform());
      });
      return drawn;
    }
  };

  [[gnu::flatten]] bool step_job(size_t first, size_t last, const StepResult& result) {
    const Dynamics dynamics = dynamics_;
    const auto move = [&](size_t g, Bits which) {
      Uniform uniform{&random_[g * lanes], which};
      DynamicState state = states_[g];
      const Outcome<double> outcome = dynamics.step(state, &actions_[g], uniform);
      states_[g] = state;
      return outcome;
    };
    return step_groups(
        first, last, result, move, [&](size_t g, Bits which) { restart(dynamics, g, which); },
        [&](size_t g, Sight to) { show(g, to); });
  }

  void restart(const Dynamics& dynamics, size_t g, Bits which) {
    Uniform uniform{&random_[g * lanes], which};
    const DynamicState start = dynamics.reset(uniform);
    const Mask<double> chosen = mask<double>(which);
    for (size_t i = 0; i < start.size(); ++i) assign(chosen, states_[g][i], start[i]);
  }

  void show(size_t g, Sight sight) const {
    constexpr size_t inputs = Dynamics::observation_size;
    const auto seen = dynamics_.observe(states_[g]);
    const auto write = [&]<class U>(U) {
      put<inputs>(static_cast<U*>(sight.observations) + g * lanes * inputs, size(g), [&](U* out) {
        const auto rows = to_rows(seen);
        for (size_t i = 0; i < lanes * inputs; ++i)
          out[i] = static_cast<U>(scalars(rows.data())[i]);
      });
    };
    if (inputs == 1 && settings.form == Form::state)
      write(int64_t{});
    else
      write(float{});
    if (!sight.detail) return;
    put(sight.detail + g * lanes, size(g),
        [&](double* out) { states_[g].back().store_unaligned(out); });
  }

  Dynamics dynamics_;
  Buffer<DynamicState> states_;
  Buffer<Pcg> random_;
};

}  // namespace eligo
