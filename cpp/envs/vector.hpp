// Native dynamics as Gymnasium's vector environments: float64, with NumPy's random streams.
#pragma once

#include <atomic>

#include "envs/dynamics.hpp"
#include "envs/inputs.hpp"
#include "simd/matrix.hpp"
#include "simd/pcg.hpp"
#include "simd/shuffle.hpp"
#include "simd/threads.hpp"

namespace eligo {

enum class Autoreset { next_step, same_step, disabled };

struct VectorSettings {
  size_t count;
  size_t choices;  ///< 0 for continuous actions.
  bool discrete;   ///< Whether observations are int64 states, and not rows of float32.
  int64_t time_limit;
  Autoreset autoreset;
  size_t threads;
};

/// Where observations go, with the last number of each environment's state if `detail` is set.
struct Sight {
  void* observations;
  double* detail;
};

struct StepResult {
  Sight sight;
  Sight final_sight;  ///< With same-step autoreset; written only around episodes that end.
  double* rewards;
  bool *terminated, *truncated;
};

class VectorEnvironment {
 public:
  VectorEnvironment(VectorSettings how, size_t inputs)
      : settings(how), observation_size(inputs), random_(how.count), ended_(groups()) {}
  virtual ~VectorEnvironment() = default;

  void seed(size_t env, uint128 seed) { random_[env].seed(seed); }
  /// Resets the environments that are `chosen`, or all if that is null, and shows all.
  virtual void reset(const bool* chosen, const Arguments& options, Sight sight) = 0;
  /// Changes nothing if it throws. Returns whether any episode ended.
  virtual bool step(const Matrix& actions, const StepResult& result) = 0;
  virtual std::vector<double> state(size_t env) const = 0;

  /// Whether the environment's episode has ended, and it is yet to be reset.
  bool ended(size_t env) const { return ended_[env / lanes] & bit(env % lanes); }

  const VectorSettings settings;
  const size_t observation_size;

 protected:
  using V = Lanes<double>;
  static constexpr size_t lanes = width<double>;

  size_t groups() const { return ceil_div(settings.count, lanes); }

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

  Buffer<Pcg> random_;
  Buffer<Bits> ended_;
};

template <class Dynamics>
class NativeVector final : public VectorEnvironment {
  using DynamicState = typename Dynamics::State;
  static_assert(Dynamics::action_size == 1);
  static constexpr size_t groups_per_job = 256;

 public:
  NativeVector(const Dynamics& dynamics, VectorSettings how)
      : VectorEnvironment(how, Dynamics::observation_size),
        dynamics_(dynamics),
        groups_(groups()),
        actions_(groups()) {}

  [[gnu::flatten]] void reset(const bool* chosen, const Arguments& options, Sight sight) override {
    const Dynamics starter(options);
    for (size_t g = 0; g < groups(); ++g) {
      Bits which = 0;
      for (size_t lane = 0; lane < size(g); ++lane) {
        which |= Bits{!chosen || chosen[g * lanes + lane]} << lane;
      }
      restart(starter, g, which);
      ended_[g] &= ~which;
      show(g, sight);
    }
  }

  bool step(const Matrix& actions, const StepResult& result) override {
    take(actions);
    if constexpr (requires { dynamics_.float32_actions; }) {
      dynamics_.float32_actions = actions.type == Matrix::Type::float32;
    }
    std::atomic<bool> any_ended = false;
    const size_t threads = std::min(settings.threads, settings.count / 16384);
    parallel_for(ceil_div(groups(), groups_per_job), threads, [&](size_t job, size_t) {
      const size_t first = job * groups_per_job;
      if (step_groups(first, std::min(first + groups_per_job, groups()), result)) any_ended = true;
    });
    return any_ended;
  }

  std::vector<double> state(size_t env) const override {
    std::vector<double> numbers;
    for (const V& x : groups_[env / lanes].state) numbers.push_back(at(x, env % lanes));
    return numbers;
  }

 private:
  struct Group {
    DynamicState state;
    V steps;
  };

  size_t size(size_t g) const { return std::min(lanes, settings.count - g * lanes); }

  /// Checks everything before any environment moves.
  void take(const Matrix& actions) {
    actions.read(0, 0, settings.count, 0, scalars(actions_.data()));
    const auto allowed = [choices = static_cast<double>(settings.choices)](V a) {
      return choices ? (a >= 0.0) & (a < choices) & (a == floor(a)) : finite(a);
    };
    Mask<double> all_allowed(true);
    for (size_t g = 0; g < groups(); ++g) all_allowed = all_allowed & allowed(actions_[g]);
    for (size_t env = 0; !all(all_allowed) && env < settings.count; ++env) {
      const double action = scalars(actions_.data())[env];
      if (all(allowed(V(action)))) continue;
      if (!settings.choices)
        refuse("actions must be finite, got ", action, " for environment ", env);
      refuse("actions must be whole numbers from 0 to ", settings.choices - 1, ", got ", action,
             " for environment ", env);
    }
    for (size_t g = 0; settings.autoreset == Autoreset::disabled && g < groups(); ++g) {
      if (!ended_[g]) continue;
      refuse(
          "environment ", g * lanes + std::countr_zero(ended_[g]), " has ended its episode: with ",
          "autoreset disabled, call reset(options={'reset_mask': terminated | truncated}) first");
    }
  }

  /// The resets are a loop of their own, so that their unpredictable branches do not keep the
  /// dynamics of one group from overlapping with those of the next.
  [[gnu::flatten]] bool step_groups(size_t first, size_t last, const StepResult result) {
    const Dynamics dynamics = dynamics_;
    const bool same_step = settings.autoreset == Autoreset::same_step;
    const V limit(static_cast<double>(settings.time_limit));
    std::array<Bits, groups_per_job> due;
    std::array<size_t, groups_per_job + 1> listed;
    size_t count = 0;
    Bits any_ended = 0;
    for (size_t g = first; g < last; ++g) {
      Group& group = groups_[g];
      const size_t used = size(g);
      const Bits waiting = ended_[g];
      Uniform uniform{&random_[g * lanes], first_lanes(used) & ~waiting};
      const Mask<double> moving = mask<double>(uniform.lanes);
      DynamicState state = group.state;
      const Outcome<double> outcome = dynamics.step(state, &actions_[g], uniform);
      group = {state, group.steps + 1.0};
      const Mask<double> terminated = moving & outcome.terminated;
      const Mask<double> truncated = moving & (group.steps >= limit);
      const V reward = only(moving, outcome.reward);
      put(result.rewards + g * lanes, used, [&](double* out) { reward.store_unaligned(out); });
      put(result.terminated + g * lanes, used, [&](bool* out) { store_flags(terminated, out); });
      put(result.truncated + g * lanes, used, [&](bool* out) { store_flags(truncated, out); });
      const Bits ended = bits(terminated | truncated);
      any_ended |= ended;
      ended_[g] = same_step ? 0 : ended;
      listed[count] = g;
      count += (due[g - first] = same_step ? ended : waiting) != 0;
    }
    for (size_t i = 0; i < count; ++i) {
      if (same_step) show(listed[i], result.final_sight);
      restart(dynamics, listed[i], due[listed[i] - first]);
    }
    for (size_t g = first; g < last; ++g) show(g, result.sight);
    return any_ended;
  }

  void restart(const Dynamics& dynamics, size_t g, Bits which) {
    Uniform uniform{&random_[g * lanes], which};
    const DynamicState start = dynamics.reset(uniform);
    const Mask<double> chosen = mask<double>(which);
    for (size_t i = 0; i < start.size(); ++i) assign(chosen, groups_[g].state[i], start[i]);
    assign(chosen, groups_[g].steps, V(0));
  }

  void show(size_t g, Sight sight) const {
    constexpr size_t inputs = Dynamics::observation_size;
    const auto seen = dynamics_.observe(groups_[g].state);
    const auto write = [&]<class U>(U) {
      put<inputs>(static_cast<U*>(sight.observations) + g * lanes * inputs, size(g), [&](U* out) {
        const auto rows = to_rows(seen);
        for (size_t i = 0; i < lanes * inputs; ++i)
          out[i] = static_cast<U>(scalars(rows.data())[i]);
      });
    };
    if (inputs == 1 && settings.discrete)
      write(int64_t{});
    else
      write(float{});
    if (!sight.detail) return;
    put(sight.detail + g * lanes, size(g),
        [&](double* out) { groups_[g].state.back().store_unaligned(out); });
  }

  /// Lets `write` fill N numbers for every lane, of which only the lanes in use reach `out`.
  template <size_t N = 1, class U>
  static void put(U* out, size_t used, auto write) {
    if (used == lanes) [[likely]]
      return write(out);
    U all[lanes * N];
    write(all);
    for (size_t i = 0; i < used * N; ++i) out[i] = all[i];
  }

  static void store_flags(Mask<double> flags, bool* out) {
    // Copies the bits into every byte, keeps bit i of byte i, and turns that into 0 or 1.
    const uint64_t kept = bits(flags) * uint64_t{0x0101010101010101} & 0x8040201008040201;
    const uint64_t bytes = (kept + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
    std::memcpy(out, &bytes, lanes);
  }

  Dynamics dynamics_;
  Buffer<Group> groups_;
  Buffer<V> actions_;
};

}  // namespace eligo
