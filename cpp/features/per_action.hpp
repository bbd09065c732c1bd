#pragma once

#include <vector>

#include "features/basis.hpp"

namespace eligo {

/// x(s, a) is row a of the observation, each input plus its origin.
template <class T>
class PerAction final : public Basis<T> {
  using V = Lanes<T>;

 public:
  PerAction(const std::vector<double>& origin, size_t actions)
      : Basis<T>({.layout = Layout::rows,
                  .size = origin.size() / actions,
                  .extent = ceil_div(origin.size() / actions, width<T>),
                  .actions = actions}),
        origin_(origin.begin(), origin.end()) {}

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    const BasisShape& layout = this->shape;
    V sum(0);
    for (size_t action = 0; action < layout.actions; ++action) {
      const auto feature = [&](size_t i) {
        const V x = observation[action * layout.size + i] + origin_[action * layout.size + i];
        sum = fma(x, x, sum);
        return x;
      };
      turn_to_rows<T>(layout.size, lanes, feature, [&](size_t lane, size_t v, V x) {
        out.row(lane)[action * layout.extent + v] = x;
      });
    }
    out.squared_norm = sum / T(layout.actions);
  }

 private:
  std::vector<T> origin_;
};

}  // namespace eligo
