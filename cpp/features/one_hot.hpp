#pragma once

#include "features/basis.hpp"

namespace eligo {

/// One feature per state.
template <class T>
class OneHot final : public Basis<T> {
 public:
  explicit OneHot(size_t states)
      : Basis<T>({.layout = Layout::sparse, .size = states, .extent = 1}) {}

  void compute(const Lanes<T>* observation, Bits lanes, Features<T>& out) const override {
    const auto state = as_index(observation[0], this->shape.size);
    for_each_lane(lanes, [&](size_t lane) { *out.active(lane) = at(state, lane); });
  }
};

}  // namespace eligo
