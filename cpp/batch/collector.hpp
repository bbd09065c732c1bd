#pragma once

#include "batch/actors.hpp"

namespace eligo {

/// Where the steps of one run's batch go, a row each. Observations are still relative to their
/// origin and followed by any masks, and discrete actions count from 0.
template <class T>
struct Columns {
  T *observations, *next_observations, *actions, *rewards, *log_probabilities;
  bool *terminated, *truncated;
  int64_t* start_steps;  ///< How far each environment was into its episode. Zeros to begin with.
};

/// Runs that each fill a batch with the steps of their policy, and then wait until it is taken.
/// A run's environments, or its episodes, go across the lanes.
template <class T>
class Collector : public Actors<T> {
 public:
  using Actors<T>::Actors;

  /// The rows of the run's batch if it is full, and otherwise 0.
  virtual size_t rows(size_t run) const = 0;
  /// Writes out a full batch, and begins the next. Returns whether it has whole episodes only.
  virtual bool take(size_t run, const Columns<T>& out) = 0;

 private:
  bool waits(size_t run) const final { return rows(run); }
};

}  // namespace eligo
