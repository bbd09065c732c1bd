#pragma once

#include <vector>

#include "envs/rollout.hpp"

namespace eligo {

/// The observations acted on, one per row, in `walks` random walks of `steps` steps each.
///
/// Each part of an action is uniform between `low` and `high`, and rounded down if `discrete`. It
/// is held for a while, and for longer in later walks: dithering alone stays near the start. One
/// that is masked gives way to the next that is allowed.
inline std::vector<double> explore(const Environment<double>& task, const std::vector<double>& low,
                                   const std::vector<double>& high, bool discrete, size_t walks,
                                   size_t steps) {
  using V = Lanes<double>;
  const size_t inputs = task.shape.observation_size - task.shape.masks;
  Rollout<double> rollout(task);
  Random<double> random;
  Buffer<V> action(low.size());
  std::vector<double> seen;
  for (size_t first = 0; first < walks; first += task.shape.copies) {
    const Bits lanes = first_lanes(std::min(task.shape.copies, walks - first));
    const auto which = mask<double>(lanes);
    V hold(1);
    for_each_lane(lanes, [&](size_t lane) {
      const Key key = Key{0} / (first + lane);
      rollout.seed(lane, key / 0);
      rollout.allow(lane, unlimited, false);
      random.seed(lane, key / 1);
      at(hold, lane) = static_cast<double>(1 + (first + lane) * (first + lane) / 2);
    });
    for (size_t t = 0; t < steps; ++t) {
      const auto starting = mask<double>(rollout.restart(lanes));
      for_each_lane(lanes, [&](size_t lane) {
        for (size_t i = 0; i < inputs; ++i) seen.push_back(at(rollout.observation()[i], lane));
      });
      const auto changing = starting | (random.uniform(which) * hold < 1.0);
      for (size_t i = 0; i < low.size(); ++i) {
        const V drawn = low[i] + (high[i] - low[i]) * random.uniform(which);
        assign(changing, action[i], discrete ? floor(drawn) : drawn);
      }
      const V* allowed = rollout.allowed();
      for (size_t i = 0; allowed && i < low.size(); allowed += static_cast<size_t>(high[i++])) {
        for_each_lane(lanes, [&](size_t lane) {
          double& choice = at(action[i], lane);
          while (!at(allowed[static_cast<size_t>(choice)], lane))
            choice = std::fmod(choice + 1, high[i]);
        });
      }
      rollout.count(rollout.step(action.data(), which), which, [](size_t, double, int64_t) {});
    }
  }
  return seen;
}

}  // namespace eligo
