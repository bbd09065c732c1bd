#pragma once

#include "models/network.hpp"

namespace eligo {

/// Σ coefficient·∇output of a network, over many observations. They are kept until there are four
/// vectors of them, so that each weight is loaded once for all four.
template <class T>
class NetworkGradient {
  using V = Lanes<T>;
  using Layer = typename Network<T>::Layer;
  static constexpr size_t slots = 4, rows = slots * width<T>, across = most_sums / 4;

 public:
  explicit NetworkGradient(const Network<T>& network)
      : network_(network),
        units_(network.units * slots),
        errors_(network.units * slots),
        turned_(rows * across),
        sum_(network.weights + width<T>) {}

  /// `units` are those of a forward pass with these weights, which stand still until `total`.
  void add(const T* weights, const V* units, const V* coefficients) {
    const Layer& last = network_.last();
    V *kept = &units_[used_], *errors = &errors_[last.to * slots + used_];
    for (const Layer layer : network_.layers) {
      for (size_t u = layer.from; u <= layer.from + layer.inputs; ++u) kept[u * slots] = units[u];
    }
    for (size_t k = 0; k < last.outputs; ++k) errors[k * slots] = coefficients[k];
    weights_ = weights;
    if (++used_ == slots) flush();
  }

  T* total() {
    if (used_) flush();
    return sum_.data();
  }

  void clear() { used_ = 0, std::fill_n(sum_.data(), sum_.size(), T(0)); }

 private:
  void flush() {
    for (size_t l = network_.layers.size(); l-- > 0;) {
      const Layer& layer = network_.layers[l];
      2 * layer.outputs < width<T> ? add_narrow(layer) : add_wide(layer);
      if (l > 0) propagate(layer);
    }
    used_ = 0;
  }

  [[gnu::noinline, gnu::flatten]] void propagate(const Layer layer) {
    V* before = &errors_[layer.from * slots];
    multiply<4, across>(Strided{weights_ + layer.weights, layer.outputs, Constant<1>{}},
                        scalars(&errors_[layer.to * slots]), Constant<rows>{}, layer.inputs, used_,
                        layer.outputs,
                        [before](size_t i, size_t slot, V sum) { before[i * slots + slot] = sum; });
    const V* unit = &units_[layer.from * slots];
    for (size_t n = 0; n < layer.inputs * slots; ++n) before[n] *= network_.slope(unit[n]);
  }

  /// The outputs go across the lanes. Past the last one the errors are 0, so the sums that spill
  /// into the next row of weights add nothing to it.
  [[gnu::noinline, gnu::flatten]] void add_wide(const Layer layer) {
    const size_t used = used_, outputs = layer.outputs;
    V* turned = turned_.data();
    for (size_t first = 0; first < outputs; first += across * width<T>) {
      const size_t count = std::min(across * width<T>, outputs - first);
      for (size_t slot = 0; slot < used; ++slot) {
        const V* errors = &errors_[(layer.to + first) * slots + slot];
        for (size_t v = 0; v * width<T> < count; ++v, errors += width<T> * slots) {
          std::array<V, width<T>> block;
          unrolled<width<T>>([&](auto j) { block[j] = errors[j * slots]; });
          block = interleave(block);
          unrolled<width<T>>(
              [&](auto r) { turned[(slot * width<T> + r) * across + v] = block[r]; });
        }
      }
      T* sum = &sum_[layer.weights + first];
      multiply<4, across>(Strided{scalars(&std::as_const(units_)[layer.from * slots]),
                                  Constant<rows>{}, Constant<1>{}},
                          scalars(turned), Constant<across * width<T>>{}, layer.inputs + 1,
                          ceil_div(count, width<T>), used * width<T>,
                          [=](size_t i, size_t v, V some) {
                            T* to = sum + i * outputs + v * width<T>;
                            (V::load_unaligned(to) + some).store_unaligned(to);
                          });
    }
  }

  /// Few outputs would leave most lanes idle, so each weight takes a dot product.
  [[gnu::noinline, gnu::flatten]] void add_narrow(const Layer layer) {
    const V *unit = &units_[layer.from * slots], *errors = &errors_[layer.to * slots];
    const size_t used = used_;
    for (size_t j = 0; j < layer.outputs; ++j) {
      for (size_t first = 0; first <= layer.inputs; first += width<T>) {
        V sums[width<T>];
        unrolled<width<T>>([&](auto i) { sums[i] = V(0); });
        for (size_t slot = 0; slot < used; ++slot) {
          const V error = errors[j * slots + slot];
          unrolled<width<T>>(
              [&](auto i) { sums[i] = fma(unit[(first + i) * slots + slot], error, sums[i]); });
        }
        const V some = row_sums(sums, width<T>);
        T* to = &sum_[layer.weights + first * layer.outputs + j];
        for (size_t i = 0; i < std::min(width<T>, layer.inputs + 1 - first); ++i)
          to[i * layer.outputs] += at(some, i);
      }
    }
  }

  const Network<T>& network_;
  const T* weights_ = nullptr;
  size_t used_ = 0;
  Buffer<V> units_, errors_, turned_;
  Buffer<T> sum_;
};

}  // namespace eligo
