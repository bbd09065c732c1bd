#pragma once

#include <cmath>
#include <vector>

#include "features/basis.hpp"
#include "simd/product.hpp"
#include "simd/random.hpp"

namespace eligo {

/// A multilayer perceptron, without its weights.
///
/// The weights are one flat array, which may be read a vector past its end. Each layer is a matrix
/// of [inputs + 1, outputs], whose last row is the bias. The *units* are each layer's inputs and a
/// 1, and last the outputs. They lie either across the lanes, a vector each, or in a row.
template <class T>
class Network {
  using V = Lanes<T>;

 public:
  struct Layer {
    size_t inputs, outputs;
    size_t weights, from, to;  ///< Where its weights, its input units and its output units start.
  };

  Network(const BasisShape& basis, size_t outputs) : relu(basis.hidden.relu) {
    std::vector<size_t> sizes = basis.hidden.sizes;
    sizes.push_back(outputs);
    size_t inputs = basis.size;
    for (size_t size : sizes) {
      layers.push_back({inputs, size, weights, units, units + padded(inputs + 1)});
      weights += (inputs + 1) * size, units = layers.back().to, inputs = size;
    }
    units += padded(outputs + 1);
  }

  static size_t padded(size_t size) { return ceil_div(size, width<T>) * width<T>; }
  const Layer& last() const { return layers.back(); }

  /// An error before an activation, from that after it and the activation's value.
  static V through(bool relu, V error, V unit) {
    return relu ? only(unit > T(0), error) : error * fnma(unit, unit, V(1));
  }

  /// From the input units to all the others, with an observation in each lane of `used` vectors.
  /// Each unit has room for `slots` vectors.
  template <size_t slots>
  [[gnu::noinline, gnu::flatten]] void forward(const T* w, V* unit, size_t used) const {
    constexpr size_t across = std::min(slots, most_sums / 4);
    for (const Layer layer : layers) {
      std::fill_n(unit + (layer.from + layer.inputs) * slots, slots, V(1));
      V* out = unit + layer.to * slots;
      multiply<most_sums / across, across>(
          Strided{w + layer.weights, Constant<1>{}, layer.outputs},
          scalars(unit + layer.from * slots), Constant<slots * width<T>>{}, layer.outputs, used,
          layer.inputs + 1, [out](size_t j, size_t slot, V sum) { out[j * slots + slot] = sum; });
      if (layer.to != last().to) activate(out, layer.outputs * slots);
    }
  }

  /// The same, to the bit, for one observation in a row.
  [[gnu::noinline, gnu::flatten]] void forward(const T* w, T* unit) const {
    for (const Layer layer : layers) {
      unit[layer.from + layer.inputs] = 1;
      V* out = reinterpret_cast<V*>(unit + layer.to);
      const size_t vectors = ceil_div(layer.outputs, width<T>);
      multiply<1, most_sums>(Strided<T, size_t, Constant<1>>{unit + layer.from, 0, {}},
                             w + layer.weights, layer.outputs, 1, vectors, layer.inputs + 1,
                             [out](size_t, size_t v, V sum) { out[v] = sum; });
      if (layer.to != last().to) activate(out, vectors);
    }
  }

  /// For a row of units: from the errors of the outputs to those before each hidden activation.
  /// `error` is laid out as the units are, and is 0 in the padding.
  [[gnu::flatten]] void backward(const T* w, const T* unit, T* error) const {
    for (size_t l = layers.size(); --l > 0;) {
      const Layer layer = layers[l];
      for (size_t first = 0; first < layer.inputs; first += width<T>) {
        const size_t count = std::min(width<T>, layer.inputs - first);
        V sums[width<T>];
        unrolled<width<T>>([&](auto i) { sums[i] = V(0); });
        for (size_t j = 0; j < layer.outputs; j += width<T>) {
          const V after = V::load_aligned(error + layer.to + j);
          const T* row = w + layer.weights + first * layer.outputs + j;
          unrolled<width<T>>([&](auto i) {
            if (i < count)
              sums[i] = fma(V::load_unaligned(row + i * layer.outputs), after, sums[i]);
          });
        }
        const V before =
            through(relu, row_sums(sums, width<T>), V::load_aligned(unit + layer.from + first));
        only(mask<T>(first_lanes(count)), before).store_aligned(error + layer.from + first);
      }
    }
  }

  /// After `backward`: to ← keep·to + gradient, with the hidden layers' part times `hidden_gain`.
  [[gnu::flatten]] void add_gradient(const T* unit, const T* error, T keep, T hidden_gain,
                                     T* to) const {
    for (const Layer layer : layers) {
      const T gain = layer.to == last().to ? 1 : hidden_gain;
      const T *x = unit + layer.from, *after = error + layer.to;
      const size_t whole = layer.outputs / width<T> * width<T>;
      for (size_t j = 0; j < whole; j += width<T>) {
        const V some = V::load_aligned(after + j) * gain;
        T* row = to + layer.weights + j;
        for (size_t i = 0; i <= layer.inputs; ++i, row += layer.outputs) {
          fma(V(x[i]), some, keep * V::load_unaligned(row)).store_unaligned(row);
        }
      }
      for (size_t j = whole; j < layer.outputs; ++j) {
        const T one = after[j] * gain;
        T* row = to + layer.weights + j;
        for (size_t i = 0; i <= layer.inputs; ++i, row += layer.outputs)
          *row = x[i] * one + keep * *row;
      }
    }
  }

  /// Makes the hidden layers random orthogonal matrices times √2 (Saxe, McClelland and Ganguli,
  /// 2014). The biases and the last layer are left at 0, as a linear model starts.
  void initialise(T* w, Key key) const {
    for (size_t l = 0; l + 1 < layers.size(); ++l) {
      const Layer layer = layers[l];
      const bool by_rows = layer.inputs <= layer.outputs;
      const size_t count = std::min(layer.inputs, layer.outputs);
      const size_t length = std::max(layer.inputs, layer.outputs);
      const std::vector<double> basis = orthonormal(count, length, key / l);
      for (size_t n = 0; n < basis.size(); ++n) {
        w[layer.weights + (by_rows ? n : n % length * count + n / length)] =
            static_cast<T>(std::numbers::sqrt2 * basis[n]);
      }
    }
  }

  bool relu;
  std::vector<Layer> layers;
  size_t weights = 0, units = 0;

 private:
  [[gnu::noinline, gnu::flatten]] void activate(V* unit, size_t count) const {
    if (relu) {
      for (size_t i = 0; i < count; ++i) unit[i] = max(V(0), unit[i]);
    } else {
#pragma GCC unroll 2
      for (size_t i = 0; i < count; ++i) unit[i] = hyperbolic_tangent(unit[i]);
    }
  }

  /// Gram and Schmidt's process on normal vectors. LAPACK's bits could depend on its threads.
  static std::vector<double> orthonormal(size_t count, size_t length, Key key) {
    using Wide = Lanes<double>;
    const size_t vectors = ceil_div(length, width<double>);
    const auto uniform = [&](size_t n) { return double(((key / n).value >> 11) + 1) * 0x1p-53; };
    const auto dot = [&](const Wide* a, const Wide* b) {
      Wide sum(0);
      for (size_t v = 0; v < vectors; ++v) sum = fma(a[v], b[v], sum);
      return reduce_add(sum);
    };
    Buffer<Wide> rows(count * vectors), turns(vectors);
    std::vector<double> all(count * length);
    for (size_t r = 0; r < count; ++r) {
      Wide* row = &rows[r * vectors];
      row[vectors - 1] = Wide(1);  // The padding comes to 0.
      for (size_t i = 0, n = 2 * r * length; i < length; ++i, n += 2) {
        scalars(row)[i] = uniform(n), scalars(turns.data())[i] = uniform(n + 1);
      }
      for (size_t v = 0; v < vectors; ++v)
        row[v] = sqrt(-2.0 * log(row[v])) * sincospi(2.0 * turns[v]).cos;
      for (const Wide* earlier = rows.data(); earlier != row; earlier += vectors) {
        const Wide along(dot(row, earlier));
        for (size_t v = 0; v < vectors; ++v) row[v] = fnma(along, earlier[v], row[v]);
      }
      const double norm = std::sqrt(dot(row, row));
      for (size_t v = 0; v < vectors; ++v) row[v] /= norm;
      std::copy_n(scalars(row), length, &all[r * length]);
    }
    return all;
  }
};

}  // namespace eligo
