#pragma once

#include "features/basis.hpp"
#include "features/scaler.hpp"
#include "simd/math.hpp"

namespace eligo {

/// cos(π c·s) for every c in {0, ..., order}^inputs, the last input varying fastest (Konidaris,
/// Osentoski and Thomas, 2011).
///
/// The inputs are split into an outer and an inner group. Only each group's own waves need a sine
/// and a cosine; a feature is then cos(a + b) = cos a·cos b − sin a·sin b.
template <class T>
class Fourier final : public Basis<T> {
  using V = Lanes<T>;

  /// All the waves over the inputs first, ..., first + inputs - 1.
  struct Group {
    size_t first, inputs, waves = 1, vectors;

    Group(size_t order, size_t from, size_t to) : first(from), inputs(to - from) {
      for (size_t i = 0; i < inputs; ++i) waves *= order + 1;
      vectors = ceil_div(waves, width<T>);
    }

    /// [vectors, inputs]
    Buffer<V> coefficients(size_t order) const {
      Buffer<V> table(vectors * inputs);
      for (size_t wave = 0; wave < waves; ++wave) {
        for (size_t i = inputs, rest = wave; i-- > 0; rest /= order + 1) {
          at(table[wave / width<T> * inputs + i], wave % width<T>) = T(rest % (order + 1));
        }
      }
      return table;
    }

    /// Calls use(v, lane, waves) for each vector of waves in each of the lanes.
    void for_each(const V* table, const V* unit, Bits lanes, auto use) const {
      // With the number of inputs a constant, a vector's coefficients stay in registers.
      const auto with = [&](auto count) {
        const V* own = unit + first;
        for (size_t v = 0; v < vectors; ++v, table += count) {
          std::array<V, 4> held;
          for (size_t i = 0; i < 4 && i < count; ++i) held[i] = table[i];
          for_each_lane(lanes, [&](size_t lane) {
            V phase = held[0] * at(own[0], lane);
            for (size_t i = 1; i < 4 && i < count; ++i)
              phase = fma(held[i], V(at(own[i], lane)), phase);
            for (size_t i = 4; i < count; ++i) phase = fma(table[i], V(at(own[i], lane)), phase);
            use(v, lane, sincospi(phase));
          });
        }
      };
      if (inputs > 4) return with(inputs);
      unrolled<5>([&](auto count) {
        if (count > 0 && inputs == count) with(count);
      });
    }
  };

 public:
  Fourier(size_t order, const std::vector<Range>& ranges)
      : Fourier(order, ranges, cheapest_split(order, ranges.size())) {}

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    const Group outer = outer_, inner = inner_;
    V *unit = out.scratch(), *outer_waves = unit + scaler_.size(), *rows = out.row(0);
    for (size_t i = 0; i < scaler_.size(); ++i) unit[i] = scaler_(observation, i);
    const size_t stride = out.stride();
    const Mask<T> all(true), last = mask<T>(first_lanes((inner.waves - 1) % width<T> + 1));
    const auto used = [&](size_t v) { return v + 1 == inner.vectors ? last : all; };
    if (outer.inputs == 0) {
      inner.for_each(inner_coefficients_.data(), unit, lanes, [&](size_t v, size_t lane, auto b) {
        rows[lane * stride + v] = only(used(v), b.cos);
      });
    } else {
      const auto cos_a = [&](size_t lane) { return outer_waves + 2 * lane * outer.vectors; };
      const auto sin_a = [&](size_t lane) { return cos_a(lane) + outer.vectors; };
      outer.for_each(outer_coefficients_.data(), unit, lanes, [&](size_t v, size_t lane, auto a) {
        cos_a(lane)[v] = a.cos, sin_a(lane)[v] = a.sin;
      });
      inner.for_each(inner_coefficients_.data(), unit, lanes, [&](size_t v, size_t lane, auto b) {
        const V cos_b = only(used(v), b.cos), sin_b = only(used(v), b.sin);
        V* x = rows + lane * stride + v;
        for (size_t i = 0; i < outer.waves; ++i, x += inner.vectors) {
          *x = fms(V(scalars(cos_a(lane))[i]), cos_b, scalars(sin_a(lane))[i] * sin_b);
        }
      });
    }
    out.squared_norm = V(T(this->shape.size + 1) / 2);
  }

  size_t place(size_t feature) const override {
    return feature / inner_.waves * inner_.vectors * width<T> + feature % inner_.waves;
  }

 private:
  Fourier(size_t order, const std::vector<Range>& ranges, size_t split)
      : Fourier(order, ranges, Group(order, 0, split), Group(order, split, ranges.size())) {}

  Fourier(size_t order, const std::vector<Range>& ranges, Group outer, Group inner)
      : Basis<T>({.layout = Layout::rows,
                  .size = outer.waves * inner.waves,
                  .extent = outer.waves * inner.vectors,
                  .scratch = ranges.size() + 2 * outer.vectors * width<T>}),
        scaler_(ranges),
        outer_(outer),
        inner_(inner),
        outer_coefficients_(outer.coefficients(order)),
        inner_coefficients_(inner.coefficients(order)) {}

  /// How many inputs go in the outer group. Each inner row is padded to whole vectors, which the
  /// model then pays for too. The costs are rough cycles per vector.
  static size_t cheapest_split(size_t order, size_t inputs) {
    constexpr size_t cosine = 6, sine_and_cosine = 10, product = 1, model = 6;
    size_t best = 0, least = Group(order, 0, inputs).vectors * (cosine + model);
    for (size_t split = 1; split < inputs; ++split) {
      const Group outer(order, 0, split), inner(order, split, inputs);
      const size_t cost = (outer.vectors + inner.vectors) * sine_and_cosine +
                          outer.waves * inner.vectors * (product + model);
      if (cost < least) best = split, least = cost;
    }
    return best;
  }

  Scaler<T> scaler_;
  Group outer_, inner_;
  Buffer<V> outer_coefficients_, inner_coefficients_;
};

}  // namespace eligo
