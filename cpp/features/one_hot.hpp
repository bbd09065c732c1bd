#pragma once

#include "features/basis.hpp"

namespace eligo {

/// One feature per state.
template <class T>
class OneHot final : public Basis<T> {
 public:
  explicit OneHot(size_t states)
      : Basis<T>({.layout = Layout::sparse, .size = states, .extent = 1}) {}

  void compute(const Lanes<T>* observation, Bits, Features<T>& out) const override {
    as_index(observation[0], this->shape.size).store_aligned(out.active(0));
  }
};

}  // namespace eligo
