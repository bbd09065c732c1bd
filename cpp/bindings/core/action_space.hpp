#pragma once

#include "bindings/core/bindings.hpp"

namespace eligo {

/// Turns a policy's commands into the actions of a Gymnasium space.
struct ActionSpace {
  /// From its bounds, in the shape and dtype of an action.
  ActionSpace(const py::array& least, const py::array& most)
      : dtype(least.dtype()),
        shape(least.shape(), least.shape() + least.ndim()),
        low(to_vector(Array<double>(least))),
        high(to_vector(Array<double>(most))),
        discrete(dtype.kind() != 'f') {}

  /// A real part is clipped once more, since rounding the bounds may have moved them outward.
  double part(double command, size_t i) const {
    return discrete ? low[i] + command : std::clamp(command, low[i], high[i]);
  }

  /// Calls fill(U{}) for the type U that is quickest, and gives its array the space's dtype.
  py::array typed(auto fill) const {
    if (dtype.normalized_num() == py::dtype::num_of<int64_t>()) return fill(int64_t{});
    if (dtype.normalized_num() == py::dtype::num_of<float>()) return fill(float{});
    return fill(double{}).attr("astype")(dtype);
  }

  py::dtype dtype;
  std::vector<size_t> shape;
  std::vector<double> low, high;
  bool discrete;
};

}  // namespace eligo
