#pragma once

#include "batch/reader.hpp"
#include "bindings/core/call.hpp"

namespace eligo {

/// The core's side of a policy or value function in Python.
template <class T>
struct Applier {
  Applier(Subject<T> subject, Keys keys, size_t threads, Signature shapes, py::array least,
          py::array most)
      : reader(std::move(subject), std::move(keys), threads),
        signature(std::move(shapes)),
        action_type(least.dtype()),
        low(to_vector(Array<double>(least))),
        high(to_vector(Array<double>(most))) {}

  /// The coefficients of ψ, or of the gradient of a value.
  static Lanes<T>* coefficients(Worker<T>& worker, Lanes<T> scale) {
    if (worker.policy) worker.evaluate();
    return worker.coefficients(scale);
  }

  Reader<T> reader;
  Signature signature;
  py::dtype action_type;
  std::vector<double> low, high;  ///< The bounds of an action.
};

}  // namespace eligo
