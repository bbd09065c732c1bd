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
    [[gnu::always_inline]] void for_each(const V* table, const V* unit, Bits lanes,
                                         auto use) const {
      // With the number of inputs a constant, a vector's coefficients stay in registers.
      if (inputs == 1) return sweep<1>(table, unit + first, lanes, use);
      if (inputs == 2) return sweep<2>(table, unit + first, lanes, use);
      if (inputs == 3) return sweep<3>(table, unit + first, lanes, use);
      sweep<4>(table, unit + first, lanes, use);
    }

    /// One wave in every lane, to the same bit.
    [[gnu::always_inline]] SinCos<T> across(const V* table, const V* unit, size_t wave) const {
      table += wave / width<T> * inputs, unit += first;
      V phase = at(table[0], wave % width<T>) * unit[0];
      for (size_t i = 1; i < inputs; ++i)
        phase = fma(V(at(table[i], wave % width<T>)), unit[i], phase);
      return sincospi(phase);
    }

    template <size_t N>
    [[gnu::always_inline]] void sweep(const V* table, const V* unit, Bits lanes, auto use) const {
      const size_t count = N < 4 ? N : inputs, size = vectors;
      for (size_t v = 0; v < size; ++v, table += count) {
        V held[N];
        unrolled<N>([&](auto i) { held[i] = table[i]; });
        for_each_lane(lanes, [&](size_t lane) {
          V phase = held[0] * at(unit[0], lane);
          unrolled<N - 1>(
              [&](auto i) { phase = fma(held[i + 1], V(at(unit[i + 1], lane)), phase); });
          for (size_t i = N; i < count; ++i) phase = fma(table[i], V(at(unit[i], lane)), phase);
          use(v, lane, sincospi(phase));
        });
      }
    }
  };

 public:
  Fourier(size_t order, const std::vector<Range>& ranges)
      : Fourier(order, ranges, cheapest_split(order, ranges.size())) {}

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    const Group &outer = outer_, &inner = inner_;
    V *unit = out.scratch(), *outer_waves = unit + scaler_.size(), *rows = out.row(0);
    for (size_t i = 0; i < scaler_.size(); ++i) unit[i] = scaler_(observation, i);
    const size_t stride = out.stride();
    const Mask<T> all(true), last = mask<T>(first_lanes((inner.waves - 1) % width<T> + 1));
    const size_t vectors = inner.vectors, count = outer.waves, apart = outer.vectors;
    const auto used = [=](size_t v) { return v + 1 == vectors ? last : all; };
    if (outer.inputs == 0) {
      inner.for_each(inner_coefficients_.data(), unit, lanes, [=](size_t v, size_t lane, auto b) {
        rows[lane * stride + v] = only(used(v), b.cos);
      });
    } else {
      // The outer waves are only ever broadcast, so they may lie either way round.
      const bool across = count <= apart * std::popcount(lanes);
      const size_t per_lane = across ? 1 : apart * width<T>, per_wave = across ? width<T> : 1;
      V *cosines = outer_waves, *sines = cosines + apart * width<T>;
      for (size_t i = 1; across && i < count; ++i) {
        const SinCos<T> a = outer.across(outer_coefficients_.data(), unit, i);
        cosines[i] = a.cos, sines[i] = a.sin;
      }
      if (!across) {
        outer.for_each(outer_coefficients_.data(), unit, lanes, [=](size_t v, size_t lane, auto a) {
          cosines[lane * apart + v] = a.cos, sines[lane * apart + v] = a.sin;
        });
      }
      inner.for_each(inner_coefficients_.data(), unit, lanes, [=](size_t v, size_t lane, auto b) {
        const V cos_b = only(used(v), b.cos), sin_b = only(used(v), b.sin);
        const T *cos_a = scalars(cosines) + lane * per_lane,
                *sin_a = cos_a + apart * width<T> * width<T>;
        V* x = rows + lane * stride + v;
        *x = cos_b;
        for (size_t i = 1; i < count; ++i)
          x[i * vectors] = fms(V(cos_a[i * per_wave]), cos_b, sin_a[i * per_wave] * sin_b);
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
    constexpr size_t cosine = 7, sine_and_cosine = 10, product = 1, model = 6;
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
