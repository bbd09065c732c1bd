#pragma once

#include "batch/reader.hpp"
#include "bindings/core/call.hpp"

namespace eligo {

/// The core's side of a policy or value function in Python.
template <class T>
struct Applier {
  Applier(Subject<T> subject, std::vector<Key> keys, size_t threads, Signature shapes,
          py::array least, py::array most)
      : reader(std::move(subject), std::move(keys), threads),
        signature(std::move(shapes)),
        action_type(least.dtype()),
        low(to_vector(Array<double>(least))),
        high(to_vector(Array<double>(most))) {}

  /// The coefficients of ψ, or of the gradient of a value.
  static Lanes<T>* coefficients(Worker<T>& worker, Lanes<T> scale) {
    Lanes<T>* out = worker.results.data();
    worker.require_allowed_actions();
    if (worker.policy) {
      worker.evaluate();
      worker.policy->score(worker.action.data(), scale, out);
    } else if (worker.action.size() == 0) {
      out[0] = scale;
    } else {
      for (size_t a = 0; a < worker.results.size(); ++a)
        out[a] = only(worker.action[0] == T(a), scale);
    }
    return out;
  }

  Reader<T> reader;
  Signature signature;
  py::dtype action_type;
  std::vector<double> low, high;  ///< The bounds of an action.
};

}  // namespace eligo
