#pragma once

#include <vector>

#include "features/basis.hpp"

namespace eligo {

/// The inputs, each plus its origin, and then a 1. With no inputs it is the constant basis.
template <class T>
class Identity final : public Basis<T> {
  using V = Lanes<T>;

 public:
  explicit Identity(const std::vector<double>& origin)
      : Basis<T>(shape_for(origin.size() + 1)), origin_(origin.begin(), origin.end()) {}

  void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    V squared_norm(1);
    const auto put = [&](size_t i, const V& x) {
      if (this->shape.layout == Layout::columns) {
        out.columns()[i] = x;
      } else {
        for_each_lane(lanes, [&](size_t lane) { scalars(out.row(lane))[i] = at(x, lane); });
      }
    };
    for (size_t i = 0; i < origin_.size(); ++i) {
      const V x = observation[i] + origin_[i];
      squared_norm = fma(x, x, squared_norm);
      put(i, x);
    }
    put(origin_.size(), V(1));
    out.squared_norm = squared_norm;
  }

 private:
  static BasisShape shape_for(size_t size) {
    if (size <= 16) return {.layout = Layout::columns, .size = size, .extent = size};
    return {.layout = Layout::rows, .size = size, .extent = ceil_div(size, width<T>)};
  }

  std::vector<T> origin_;
};

}  // namespace eligo
