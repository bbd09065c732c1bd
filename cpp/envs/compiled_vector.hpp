#pragma once

#include "envs/compiled_copies.hpp"
#include "envs/vector.hpp"

namespace eligo {

/// Compiled functions as a vector environment. The detail that it shows is the mask.
class CompiledVector final : public VectorEnvironment {
 public:
  CompiledVector(const std::shared_ptr<const CompiledTask>& task, const VectorSettings& how)
      : VectorEnvironment(how, task->inputs(), task->mask_size()), copies_(task, how.count) {}

  void seed(size_t env, uint128 seed) override { copies_.seed(env, seed); }

  void reset(const bool* chosen, const Arguments&, Sight sight) override {
    all_or_none([&] {
      reset_groups(
          chosen, sight, [&](size_t g, Bits which) { restart(g, which); },
          [&](size_t g, Sight to) { show(g, to); });
    });
  }

  bool step(const Matrix& actions, const StepResult& result) override {
    take(actions);
    bool any_ended = false;
    all_or_none([&] {
      any_ended = in_jobs([&](size_t first, size_t last) {
        return step_groups(
            first, last, result, [&](size_t g, Bits which) { return move(g, which); },
            [&](size_t g, Bits which) { restart(g, which); },
            [&](size_t g, Sight to) { show(g, to); });
      });
    });
    return any_ended;
  }

  std::vector<double> state(size_t env) const override {
    const double* numbers = copies_.frame(env).state;
    return {numbers, numbers + copies_.task()->state_size};
  }

 private:
  void all_or_none(auto change) {
    const std::vector<V> steps(steps_.data(), steps_.data() + groups());
    const std::vector<Bits> ended(ended_.data(), ended_.data() + groups());
    copies_.keep(0, settings.count);
    try {
      change();
    } catch (...) {
      for (size_t env = 0; env < settings.count; ++env) copies_.undo(env);
      std::ranges::copy(steps, steps_.data()), std::ranges::copy(ended, ended_.data());
      throw;
    }
  }

  Outcome<double> move(size_t g, Bits which) {
    return copies_.step(g * lanes, which, &actions_[g], groups());
  }

  void restart(size_t g, Bits which) { copies_.reset(g * lanes, which); }

  void show(size_t g, Sight sight) const {
    for (size_t env = g * lanes; env < g * lanes + size(g); ++env) {
      const CompiledTask::Frame& frame = copies_.frame(env);
      std::copy_n(frame.observation, observation_size,
                  static_cast<double*>(sight.observations) + env * observation_size);
      if (sight.detail) std::copy_n(frame.mask, detail_size, sight.detail + env * detail_size);
    }
  }

  CompiledCopies copies_;
};

}  // namespace eligo
