#pragma once

#include <algorithm>
#include <vector>

#include "features/basis.hpp"

namespace eligo {

/// Features looked up by state: x is [states, actions, size], or [states, size] if actions is 0.
template <class T>
class Table final : public Basis<T> {
  using V = Lanes<T>;

 public:
  Table(const T* x, size_t states, size_t actions, size_t size)
      : Basis<T>({.layout = Layout::rows,
                  .size = size,
                  .extent = ceil_div(size, width<T>),
                  .actions = actions}),
        rows_(states * Features<T>::stride(this->shape)),
        squared_norms_(states) {
    const size_t rows_each = std::max<size_t>(actions, 1);
    for (size_t row = 0; row < states * rows_each; ++row, x += size) {
      std::copy_n(x, size, scalars(&rows_[row * this->shape.extent]));
      for (size_t i = 0; i < size; ++i) squared_norms_[row / rows_each] += x[i] * x[i] / rows_each;
    }
  }

  void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    const auto states = as_index(observation[0], squared_norms_.size());
    const size_t stride = out.stride();
    for_each_lane(lanes, [&](size_t lane) {
      const size_t state = at(states, lane);
      V* row = out.row(lane);
      for (size_t i = 0; i < stride; ++i) row[i] = rows_[state * stride + i];
      at(out.squared_norm, lane) = squared_norms_[state];
    });
  }

 private:
  Buffer<V> rows_;
  std::vector<T> squared_norms_;
};

}  // namespace eligo
