#pragma once

#include <vector>

#include "features/basis.hpp"
#include "features/scaler.hpp"

namespace eligo {

/// Each real input standardised, and each discrete one as a 1 among zeros. These are either a
/// network's inputs or, followed by a 1, the features of a linear model.
template <class T>
class Flattened final : public Basis<T> {
  using V = Lanes<T>;

 public:
  Flattened(const std::vector<Range>& inputs, const std::vector<size_t>& counts, Hidden hidden)
      : Basis<T>(shape_of(counts, std::move(hidden))) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto [middle, gain, tail] = inputs[i];
      if (!counts[i]) terms_.push_back({i, T(middle), T(gain), T(tail), false});
      for (size_t k = 0; k < counts[i]; ++k) terms_.push_back({i, T(k), 0, 0, true});
    }
  }

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    V squared_norm(0);
    const auto feature = [&](size_t i) {
      const V x = i < terms_.size() ? terms_[i](observation) : V(1);
      squared_norm = fma(x, x, squared_norm);
      return x;
    };
    put_dense(this->shape, lanes, feature, out);
    if (!this->shape.hidden) out.squared_norm = squared_norm;
  }

 private:
  /// A real input becomes (x − middle)·gain. With a tail, that grows as a square root beyond ±1.
  struct Term {
    size_t input;
    T middle, gain, tail;
    bool indicator;

    V operator()(const V* observation) const {
      if (indicator) return only(observation[input] == middle, T(1));
      if (tail < 0) return T(8) * logarithmic(observation[input] - middle, gain, tail);
      const V x = (observation[input] - middle) * gain;
      if (tail == 0 || all(abs(x) <= T(1))) return x;
      return select(abs(x) > T(1), copysign(fms(V(2), sqrt(abs(x)), V(1)), x), x);
    }
  };

  static BasisShape shape_of(const std::vector<size_t>& counts, Hidden hidden) {
    size_t size = 0;
    for (size_t count : counts) size += std::max<size_t>(count, 1);
    if (!hidden) return dense_shape<T>(size + 1);
    return {.layout = Layout::columns, .size = size, .extent = size, .hidden = std::move(hidden)};
  }

  std::vector<Term> terms_;
};

}  // namespace eligo
