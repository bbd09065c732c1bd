#pragma once

#include <algorithm>

#include "features/basis.hpp"
#include "features/scaler.hpp"

namespace eligo {

/// Every product of one factor per input, the last input varying fastest. Factors::fill(s, count,
/// out) gives the factors of one scaled input.
///
/// As in `Fourier`, the inputs are split in two groups, and a row is their outer product.
template <class T, class Factors>
class Product final : public Basis<T> {
  using V = Lanes<T>;

  struct Split {
    size_t inputs = 0, outer = 1, inner = 1;
  };

 public:
  Product(const std::vector<size_t>& counts, const std::vector<Range>& ranges)
      : Product(counts, ranges, cheapest_split(counts)) {}

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    V *outer = out.scratch(), *inner = outer + split_.outer, *factors = inner + split_.inner;
    V squared_norm(1);
    const auto expand = [&](V* products, size_t first, size_t last) {
      products[0] = V(1);
      for (size_t size = 1, i = last; i-- > first; size *= counts_[i]) {
        Factors::fill(scaler_(observation, i), counts_[i], factors);
        V sum(0);
        for (size_t k = counts_[i]; k-- > 0;) {
          const V factor = factors[k];
          sum = fma(factor, factor, sum);
          for (size_t j = 0; j < size; ++j) products[k * size + j] = factor * products[j];
        }
        squared_norm *= sum;
      }
    };
    if (this->shape.layout == Layout::columns) {
      expand(out.columns(), 0, counts_.size());
    } else {
      expand(outer, 0, split_.inputs);
      expand(inner, split_.inputs, counts_.size());
      const size_t vectors = ceil_div(split_.inner, width<T>), count = split_.outer;
      turn_to_rows<T>(
          split_.inner, lanes, [&](size_t i) { return inner[i]; },
          [&](size_t lane, size_t v, V x) {
            V* row = out.row(lane) + v;
            for (size_t i = 0; i < count; ++i) row[i * vectors] = at(outer[i], lane) * x;
          });
    }
    out.squared_norm = squared_norm;
  }

  size_t place(size_t feature) const override {
    const size_t padded = ceil_div(split_.inner, width<T>) * width<T>;
    return feature / split_.inner * padded + feature % split_.inner;
  }

 private:
  Product(const std::vector<size_t>& counts, const std::vector<Range>& ranges, Split split)
      : Basis<T>(shape_for(split, std::ranges::max(counts))),
        scaler_(ranges),
        counts_(counts),
        split_(split) {}

  static BasisShape shape_for(Split split, size_t most_factors) {
    BasisShape shape = dense_shape<T>(split.outer * split.inner);
    if (shape.layout == Layout::rows) shape.extent = split.outer * ceil_div(split.inner, width<T>);
    shape.scratch = split.outer + split.inner + most_factors;
    return shape;
  }

  /// The costs are rough cycles: to turn a vector of the inner group, and to use one of a row.
  static Split cheapest_split(const std::vector<size_t>& counts) {
    const auto cost = [](Split s) { return ceil_div(s.inner, width<T>) * (12 + 7 * s.outer); };
    Split split;
    for (size_t count : counts) split.inner *= count;
    Split best = split;
    while (split.inputs + 1 < counts.size()) {
      split.outer *= counts[split.inputs], split.inner /= counts[split.inputs], ++split.inputs;
      if (cost(split) < cost(best)) best = split;
    }
    return best;
  }

  Scaler<T> scaler_;
  std::vector<size_t> counts_;
  Split split_;
};

}  // namespace eligo
