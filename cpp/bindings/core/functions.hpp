#pragma once

#include "batch/reader.hpp"
#include "bindings/core/action_space.hpp"
#include "bindings/core/call.hpp"

namespace eligo {

/// The core's side of a policy or value function in Python.
template <class T>
struct Applier {
  Applier(Subject<T> subject, Keys keys, size_t threads, Signature shapes, ActionSpace space)
      : reader(std::move(subject), std::move(keys), threads),
        signature(std::move(shapes)),
        actions(std::move(space)) {}

  /// The coefficients of ψ, or of the gradient of a value.
  static Lanes<T>* coefficients(Worker<T>& worker, Lanes<T> scale) {
    if (worker.policy) worker.evaluate();
    return worker.coefficients(scale);
  }

  Reader<T> reader;
  Signature signature;
  ActionSpace actions;
};

}  // namespace eligo
