// What the rest of the core needs to know of the ways to store a model.
#pragma once

#include <algorithm>

#include "models/model.hpp"

namespace eligo {

/// Defined in make_model.hpp, and compiled once.
template <class T>
std::shared_ptr<Model<T>> make_model(std::shared_ptr<const Basis<T>> basis, ModelShape shape,
                                     size_t runs);

/// How many outputs share a cell of a sparse model. A cell holds at most 8 numbers.
inline size_t sparse_group(const ModelShape& shape) {
  return std::clamp<size_t>(std::bit_ceil(shape.outputs), 2, 8 / shape.parts());
}

struct Footprint {
  double stored;    ///< The bytes that one run takes up.
  double per_step;  ///< The bytes of it that one step goes through.
};

template <class T>
Footprint footprint(const BasisShape& basis, const ModelShape& shape) {
  const double features = 2.0 * Features<T>::stride(basis) * sizeof(Lanes<T>);
  const double parts = shape.parts(), outputs = shape.outputs;
  if (basis.hidden) {
    const double bytes = parts * sizeof(T) * Network<T>(basis, shape.outputs).weights;
    return {bytes, bytes};
  }
  if (basis.layout == Layout::sparse) {
    const double cell =
        sparse_group(shape) * ceil_div(shape.outputs, sparse_group(shape)) * parts * sizeof(T);
    return {basis.size * (cell + (shape.traced ? 5 : 0)) + features,
            basis.extent * cell + features};
  }
  const double row = basis.extent * (basis.layout == Layout::rows ? sizeof(Lanes<T>) : sizeof(T));
  const double bytes = (basis.actions ? 1 : outputs) * parts * row + features;
  return {bytes, bytes};
}

/// What a block's model takes up besides its runs' weights.
template <class T>
double block_bytes(const BasisShape& basis, const ModelShape& shape) {
  const double columns = basis.hidden ? 3.0 * Workspace<T>::units(basis, shape) + 2.0 * basis.size
                         : basis.layout == Layout::columns
                             ? basis.size * (shape.outputs * shape.parts() + 2)
                             : 0;
  const double vectors =
      2.0 * basis.scratch + (shape.outputs + spare_outputs) * (shape.parts() * (width<T> + 1) + 4);
  return (columns + vectors) * sizeof(Lanes<T>) + 2048;
}

}  // namespace eligo
