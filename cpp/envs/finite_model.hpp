#pragma once

#include <algorithm>
#include <vector>

#include "simd/lanes.hpp"

namespace eligo {

/// A finite Markov decision process, as lists of the outcomes that can happen.
struct FiniteModel {
  struct Outcome {
    double cumulative;  ///< Its probability, plus those before it in its list.
    double probability, reward;
    std::int32_t next;
    bool terminated;
  };

  size_t states, actions;
  /// List s·actions + a is outcomes[starts[list]] to outcomes[starts[list + 1]]. One more list, the
  /// last, holds the first states. None is empty.
  std::vector<int64_t> starts;
  std::vector<Outcome> outcomes;

  size_t list_of_first_states() const { return states * actions; }

  /// The first outcome whose cumulative probability is above u, as Gymnasium draws it.
  const Outcome& sample(size_t list, double u) const {
    const Outcome* found = outcomes.data() + starts[list];
    for (auto count = static_cast<size_t>(starts[list + 1] - starts[list]); count > 1;) {
      const size_t half = count / 2;
      found += (found[half - 1].cumulative <= u) * half;
      count -= half;
    }
    return *found;
  }
};

}  // namespace eligo
