// The one pass over dense weights, for every layout.
#pragma once

#include "models/model.hpp"

namespace eligo {

/// What a pass does to the weights before it multiplies them by the next features.
struct Pass {
  bool traced, tracing, direct;
};

template <class T>
struct Sweep {
  using V = Lanes<T>;

  V* cells;  ///< For each vector of features: base and, if traced, trace, of each output.
  size_t cell_size, length;
  const V *now, *next;
  const V *decay, *owed, *gradient, *direct;
  V* sums;
  size_t sums_stride;

  /// For K outputs. spread(v) gives a coefficient as a vector; load and store move weights.
  template <size_t K, Pass pass>
  [[gnu::always_inline]] void run(auto spread, auto load, auto store) const {
    constexpr size_t parts = pass.traced ? 2 : 1;
    V keep(0), pay[K], extend[K], add[K], sum[K * parts];
    if constexpr (pass.tracing) keep = spread(*decay);
    unrolled<K>([&](auto k) {
      if constexpr (pass.tracing) pay[k] = spread(owed[k]), extend[k] = spread(gradient[k]);
      if constexpr (pass.direct) add[k] = spread(direct[k]);
    });
    unrolled<K * parts>([&](auto j) { sum[j] = V(0); });
    V* cell = cells;
    size_t i = 0;
    do {
      const V x = pass.tracing || pass.direct ? now[i] : V(0), next_x = next[i];
      unrolled<K>([&](auto k) {
        V base = load(cell[k * parts]);
        if constexpr (pass.traced) {
          V trace = load(cell[k * parts + 1]);
          if constexpr (pass.tracing) {
            base = fma(pay[k], trace, base);
            trace = fma(keep, trace, extend[k] * x);
            store(cell[k * parts + 1], trace);
          }
          sum[k * parts + 1] = fma(trace, next_x, sum[k * parts + 1]);
        }
        if constexpr (pass.direct) base = fma(add[k], x, base);
        if constexpr (pass.tracing || pass.direct) store(cell[k * parts], base);
        sum[k * parts] = fma(base, next_x, sum[k * parts]);
      });
      cell += cell_size;
    } while (++i < length);
    unrolled<K * parts>([&](auto j) { sums[j * sums_stride] = sum[j]; });
  }

  /// The same for a row of one run, with the coefficients of one lane.
  template <size_t K, Pass pass>
  [[gnu::always_inline]] void run_row(size_t lane) const {
    run<K, pass>([&](const V& v) { return V(at(v, lane)); }, [](V v) { return v; },
                 [](V& to, V v) { to = v; });
  }
};

/// Calls f(first, size) for groups of outputs few enough for the registers, with a constant size.
[[gnu::always_inline]] inline void for_each_group(size_t outputs, auto f) {
  size_t first = 0;
  for (; outputs - first >= 4; first += 4) f(first, std::integral_constant<size_t, 4>{});
  if (outputs - first == 3) f(first, std::integral_constant<size_t, 3>{});
  if (outputs - first == 2) f(first, std::integral_constant<size_t, 2>{});
  if (outputs - first == 1) f(first, std::integral_constant<size_t, 1>{});
}

}  // namespace eligo
