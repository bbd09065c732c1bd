#pragma once

#include "envs/inputs.hpp"
#include "models/head.hpp"
#include "policies/policy.hpp"
#include "simd/matrix.hpp"

namespace eligo {

/// The arrays of one call, all with the same rows. Those with no data were not given.
struct Rows {
  Matrix observations, actions, mask;

  size_t count() const { return observations.rows; }

  Rows select(size_t size, const size_t* indices = nullptr) const {
    return {observations.select(size, indices), actions.select(size, indices),
            mask.select(size, indices)};
  }
};

/// A policy or value function of every run, and how to read its arguments.
template <class T>
struct Subject {
  Function<T> function;
  std::shared_ptr<const Policy<T>> policy;  ///< Null for a value function.
  Inputs inputs, action_inputs;
  /// For values of continuous actions: with u each part's clipped value in the policy's units, the
  /// outputs are the coefficients of 1, of each u and of each u².
  std::vector<ActionRange> ranges = {};

  /// The outputs that users see.
  size_t outputs() const { return policy ? policy->rows() : function.outputs(); }
  size_t weight_rows() const { return function.basis().shape.one_row() ? 1 : outputs(); }
  size_t weights() const { return weight_rows() * function.features(); }
};

}  // namespace eligo
