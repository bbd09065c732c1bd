#pragma once

#include <optional>
#include <vector>

#include "envs/environment.hpp"
#include "online/episode_log.hpp"

namespace eligo {

/// A run's counts at the last call of `Runs::start`.
struct Start {
  int64_t steps = 0, episodes = 0;
};

/// When a run stops. The counts are from its start.
struct Goal {
  std::optional<int64_t> steps, episodes;
  std::optional<double> target;

  int64_t last_step(Start start) const {
    return start.steps + std::min(steps.value_or(unlimited), unlimited - start.steps);
  }

  /// Whether the run has met a limit other than that of its steps.
  bool met(const EpisodeLog& log, Start start) const {
    return (episodes && log.count() - start.episodes >= *episodes) ||
           (target && log.averages(*target));
  }
};

/// Runs that take steps toward a goal, and keep a record of them.
class Runs {
 public:
  struct Status {
    int64_t steps, steps_at_start;
    bool diverged;
    bool endless = false;  ///< Whether it has stopped in an episode with no end in sight.
  };

  /// An episode that is under way.
  struct Unfinished {
    int64_t steps;
    double return_so_far;
  };

  Runs(size_t number, bool without_python) : count(number), native(without_python) {}
  virtual ~Runs() = default;

  /// Makes the present the point from which goals are counted.
  virtual void start() = 0;
  /// One chunk of work. Returns whether there is more to do.
  virtual bool work(const Goal& goal, int64_t ticks, size_t threads) = 0;
  virtual Status status(size_t run) const = 0;
  /// One for each of the run's environments.
  virtual std::vector<Unfinished> unfinished(size_t run) const = 0;
  virtual EpisodeLog& log(size_t run) = 0;
  virtual void transfer(size_t run, State& state, Transfer::Direction direction) = 0;

  const size_t count;
  const bool native;
};

}  // namespace eligo
