// What the core serves as Gymnasium's vector environments: float64, with NumPy's random streams.
#pragma once

#include <atomic>

#include "envs/dynamics.hpp"
#include "envs/inputs.hpp"
#include "simd/matrix.hpp"
#include "simd/pcg.hpp"
#include "simd/threads.hpp"

namespace eligo {

enum class Autoreset { next_step, same_step, disabled };

/// What observations are given as: one int64 each, or rows of floats.
enum class Form { state, float32, float64 };

struct VectorSettings {
  size_t count;
  Inputs actions;
  std::vector<size_t> action_shape;
  Form form;
  int64_t time_limit;
  Autoreset autoreset;
  size_t threads;
};

/// Where observations go, with the numbers that `info` is made of if `detail` is set.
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

/// Checks actions, and applies the time limit and autoreset, for groups of environments that each
/// fill the lanes. A subclass says how a group moves, restarts and shows itself.
class VectorEnvironment {
 public:
  VectorEnvironment(const VectorSettings& how, size_t inputs, size_t details)
      : settings(how),
        observation_size(inputs),
        detail_size(details),
        actions_(how.actions.size() * groups()),
        steps_(groups()),
        ended_(groups()) {}
  virtual ~VectorEnvironment() = default;

  virtual void seed(size_t env, uint128 seed) = 0;
  /// Resets the environments that are `chosen`, or all if that is null, and shows all.
  virtual void reset(const bool* chosen, const Arguments& options, Sight sight) = 0;
  /// Changes nothing if it throws. Returns whether any episode ended.
  virtual bool step(const Matrix& actions, const StepResult& result) = 0;
  virtual std::vector<double> state(size_t env) const = 0;

  /// Whether the environment's episode has ended, and it is yet to be reset.
  bool ended(size_t env) const { return ended_[env / lanes] & bit(env % lanes); }

  const VectorSettings settings;
  const size_t observation_size, detail_size;

 protected:
  using V = Lanes<double>;
  static constexpr size_t lanes = width<double>, groups_per_job = 256;

  size_t groups() const { return ceil_div(settings.count, lanes); }
  size_t size(size_t g) const { return std::min(lanes, settings.count - g * lanes); }

  void reset_groups(const bool* chosen, Sight sight, auto restart, auto show) {
    for (size_t g = 0; g < groups(); ++g) {
      Bits which = 0;
      for (size_t lane = 0; lane < size(g); ++lane) {
        which |= Bits{!chosen || chosen[g * lanes + lane]} << lane;
      }
      restart(g, which);
      assign(mask<double>(which), steps_[g], V(0));
      ended_[g] &= ~which;
      show(g, sight);
    }
  }

  /// Checks everything before any environment moves.
  void take(const Matrix& actions) {
    for (size_t part = 0; part < settings.actions.size(); ++part) take(actions, part);
    for (size_t g = 0; settings.autoreset == Autoreset::disabled && g < groups(); ++g) {
      if (!ended_[g]) continue;
      refuse(
          "environment ", g * lanes + std::countr_zero(ended_[g]), " has ended its episode: with ",
          "autoreset disabled, call reset(options={'reset_mask': terminated | truncated}) first");
    }
  }

  /// Calls job(first, last) on ranges of groups, and says whether any call returned true.
  bool in_jobs(auto job) {
    std::atomic<bool> any = false;
    const size_t threads = std::min(settings.threads, settings.count / 16384);
    parallel_for(ceil_div(groups(), groups_per_job), threads, [&](size_t i, size_t) {
      if (job(i * groups_per_job, std::min((i + 1) * groups_per_job, groups()))) any = true;
    });
    return any;
  }

  /// The resets are a loop of their own, so that their unpredictable branches do not keep the
  /// dynamics of one group from overlapping with those of the next.
  bool step_groups(size_t first, size_t last, const StepResult result, auto move, auto restart,
                   auto show) {
    const bool same_step = settings.autoreset == Autoreset::same_step;
    const V limit(static_cast<double>(settings.time_limit));
    std::array<Bits, groups_per_job> due;
    std::array<size_t, groups_per_job + 1> listed;
    size_t count = 0;
    Bits any_ended = 0;
    for (size_t g = first; g < last; ++g) {
      const size_t used = size(g);
      const Bits waiting = ended_[g], which = first_lanes(used) & ~waiting;
      const Mask<double> moving = mask<double>(which);
      const Outcome<double> outcome = move(g, which);
      const V steps = steps_[g] += 1.0;
      const Mask<double> terminated = moving & outcome.terminated;
      const Mask<double> truncated = moving & (steps >= limit);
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
      const size_t g = listed[i];
      if (same_step) show(g, result.final_sight);
      restart(g, due[g - first]);
      assign(mask<double>(due[g - first]), steps_[g], V(0));
    }
    for (size_t g = first; g < last; ++g) show(g, result.sight);
    return any_ended;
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

  Buffer<V> actions_;  ///< [parts, groups]. Discrete ones count from 0.
  Buffer<V> steps_;
  Buffer<Bits> ended_;

 private:
  void take(const Matrix& actions, size_t part) {
    const double first = settings.actions.origin[part];
    const auto choices = static_cast<double>(settings.actions.counts[part]);
    V* taken = &actions_[part * groups()];
    actions.read(0, 0, settings.count, part, scalars(taken), first);
    const auto allowed = [choices](V a) {
      return choices > 0 ? (a >= 0.0) & (a < choices) & (a == floor(a)) : finite(a);
    };
    Mask<double> all_allowed(true);
    for (size_t g = 0; g < groups(); ++g) all_allowed = all_allowed & allowed(taken[g]);
    for (size_t env = 0; !all(all_allowed) && env < settings.count; ++env) {
      if (all(allowed(V(scalars(taken)[env])))) continue;
      const double action = actions(0, env, part);
      if (choices == 0) refuse("actions must be finite, got ", action, " for environment ", env);
      refuse("actions must be whole numbers from ", first, " to ", first + choices - 1, ", got ",
             action, " for environment ", env);
    }
  }

  static void store_flags(Mask<double> flags, bool* out) {
    // Copies the bits into every byte, keeps bit i of byte i, and turns that into 0 or 1.
    const uint64_t kept = bits(flags) * uint64_t{0x0101010101010101} & 0x8040201008040201;
    const uint64_t bytes = (kept + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
    std::memcpy(out, &bytes, lanes);
  }
};

}  // namespace eligo
