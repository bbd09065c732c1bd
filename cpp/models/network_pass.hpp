#pragma once

#include "models/network.hpp"

namespace eligo {

/// Takes four vectors of observations at a time through a network, forward and perhaps back, so
/// that each weight is loaded once for all four. The way back adds to Σ coefficient·∇output.
template <class T>
class NetworkPass {
  using V = Lanes<T>;
  using Layer = typename Network<T>::Layer;

 public:
  static constexpr size_t slots = 4, rows = slots * width<T>;

  explicit NetworkPass(const Network<T>& network)
      : network_(network),
        units_(network.units * slots),
        errors_(network.units * slots),
        turned_(rows * across),
        sum_(network.weights + width<T>),
        row_(2 * network.units) {}

  void put_inputs(size_t slot, const V* inputs) {
    for (size_t i = 0; i < network_.layers[0].inputs; ++i) units_[i * slots + slot] = inputs[i];
  }

  /// For the first `count` observations. The weights stand still until `backward`.
  void forward(const T* weights, size_t count) {
    weights_ = weights, used_ = ceil_div(count, width<T>);
    if (count > 1) return network_.template forward<slots>(weights, units_.data(), used_);
    for (size_t i = 0; i < network_.layers[0].inputs; ++i) row_[i] = at(units_[i * slots], 0);
    network_.forward(weights, row_.data());
    for (size_t u = 0; u < network_.units; ++u) units_[u * slots] = V(row_[u]);
  }

  void get_units(size_t slot, size_t first, size_t count, V* out) const {
    for (size_t i = 0; i < count; ++i) out[i] = units_[(first + i) * slots + slot];
  }

  /// Once the last slot has its coefficients, they are taken back through the network.
  void backward(size_t slot, const V* coefficients) {
    const Layer& last = network_.last();
    for (size_t k = 0; k < last.outputs; ++k)
      errors_[(last.to + k) * slots + slot] = coefficients[k];
    for (size_t l = network_.layers.size(); slot + 1 == used_ && l-- > 0;) {
      const Layer& layer = network_.layers[l];
      2 * layer.outputs < width<T> ? add_narrow(layer) : add_wide(layer);
      if (l > 0) propagate(layer);
    }
    fresh_ &= slot + 1 != used_;
  }

  /// out += Σ coefficient·∇output, for one observation.
  void add_gradient(size_t slot, size_t lane, const V* coefficients, T* out) {
    const Layer& last = network_.last();
    T *unit = row_.data(), *error = unit + network_.units;
    for (size_t u = 0; u < network_.units; ++u) unit[u] = at(units_[u * slots + slot], lane);
    for (size_t k = 0; k < last.outputs; ++k) error[last.to + k] = at(coefficients[k], lane);
    network_.backward(weights_, unit, error);
    network_.add_gradient(unit, error, 1, 1, out);
  }

  /// Begins a sum over this many observations. The first pass back overwrites what it can.
  void clear(size_t count) {
    fresh_ = true;
    for (const Layer& layer : network_.layers) {
      if (count == 0 || layer.outputs % width<T>)
        std::fill_n(&sum_[layer.weights], (layer.inputs + 1) * layer.outputs, T(0));
    }
  }

  T* sum() { return sum_.data(); }

 private:
  static constexpr size_t across = most_sums / 4;

  [[gnu::noinline, gnu::flatten]] void propagate(const Layer layer) {
    V* before = &errors_[layer.from * slots];
    const V* unit = &units_[layer.from * slots];
    const bool relu = network_.relu;
    multiply<4, across>(Strided{weights_ + layer.weights, layer.outputs, Constant<1>{}},
                        scalars(&errors_[layer.to * slots]), Constant<rows>{}, layer.inputs, used_,
                        layer.outputs, [=](size_t i, size_t slot, V sum) {
                          before[i * slots + slot] =
                              Network<T>::through(relu, sum, unit[i * slots + slot]);
                        });
  }

  /// The outputs go across the lanes. Past the last one the errors are 0, so the sums that spill
  /// into the next row of weights add nothing to it.
  [[gnu::noinline, gnu::flatten]] void add_wide(const Layer layer) {
    const size_t used = used_, outputs = layer.outputs;
    const bool overwrite = fresh_ && outputs % width<T> == 0;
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
                            (overwrite ? some : V::load_unaligned(to) + some).store_unaligned(to);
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
  bool fresh_ = false;
  Buffer<V> units_, errors_, turned_;
  Buffer<T> sum_, row_;
};

}  // namespace eligo
