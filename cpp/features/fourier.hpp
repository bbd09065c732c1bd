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

    V phase(const V* coefficient, const V* unit, size_t lane) const {
      V sum = coefficient[0] * at(unit[first], lane);
      for (size_t i = 1; i < inputs; ++i) {
        sum = fma(coefficient[i], V(at(unit[first + i], lane)), sum);
      }
      return sum;
    }
  };

 public:
  Fourier(size_t order, const std::vector<Range>& ranges)
      : Fourier(order, ranges, cheapest_split(order, ranges.size())) {}

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    const Group outer = outer_, inner = inner_;
    const V *outer_table = outer_coefficients_.data(), *inner_table = inner_coefficients_.data();
    V *unit = out.scratch(), *cos_a = unit + scaler_.size(), *sin_a = cos_a + outer.vectors;
    for (size_t i = 0; i < scaler_.size(); ++i) unit[i] = scaler_(observation, i);
    const Mask<T> all(true), last = mask<T>(first_lanes((inner.waves - 1) % width<T> + 1));
    const auto inner_wave = [&](size_t v, size_t lane) {
      const auto [sin, cos] = sincospi(inner.phase(inner_table + v * inner.inputs, unit, lane));
      const Mask<T> used = v + 1 == inner.vectors ? last : all;
      return SinCos<T>{only(used, sin), only(used, cos)};
    };
    if (outer.inputs == 0) {
      for_each_lane(lanes, [&](size_t lane) {
        V* row = out.row(lane);
        for (size_t v = 0; v < inner.vectors; ++v) row[v] = inner_wave(v, lane).cos;
      });
    } else {
      for_each_lane(lanes, [&](size_t lane) {
        for (size_t v = 0; v < outer.vectors; ++v) {
          const auto a = sincospi(outer.phase(outer_table + v * outer.inputs, unit, lane));
          cos_a[v] = a.cos, sin_a[v] = a.sin;
        }
        for (size_t v = 0; v < inner.vectors; ++v) {
          const auto b = inner_wave(v, lane);
          V* x = out.row(lane) + v;
          for (size_t i = 0; i < outer.waves; ++i, x += inner.vectors) {
            *x = fms(V(scalars(cos_a)[i]), b.cos, scalars(sin_a)[i] * b.sin);
          }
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
                  .scratch = ranges.size() + 2 * outer.vectors}),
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
