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
      : Basis<T>(dense_shape<T>(origin.size() + 1)), origin_(origin.begin(), origin.end()) {}

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    const size_t inputs = origin_.size();
    const T* origin = origin_.data();
    V squared_norm(0);
    const auto feature = [&](size_t i) {
      const V x = i < inputs ? observation[i] + origin[i] : V(1);
      squared_norm = fma(x, x, squared_norm);
      return x;
    };
    put_dense(this->shape, lanes, feature, out);
    out.squared_norm = squared_norm;
  }

 private:
  std::vector<T> origin_;
};

}  // namespace eligo
