#pragma once

#include "models/model.hpp"

namespace eligo {

/// A network for each run of a block, with its traces.
///
/// A value's hidden gradients grow with its last layer, and so with the unit of reward. Where the
/// shape is `balanced`, their steps are divided by the square of that unit, as the run measures it.
template <class T>
class NetworkModel final : public Model<T> {
  using V = Lanes<T>;
  using Base = Model<T>;

 public:
  NetworkModel(std::shared_ptr<const Basis<T>> of, ModelShape how, size_t runs)
      : Base(std::move(of), how, runs),
        net_(*this->network),
        stride_(Network<T>::padded(net_.weights + width<T>)),
        weights_(runs * stride_),
        traces_(how.traced ? runs * stride_ : 0),
        error_(net_.units) {}

  T* network_weights(size_t run) const override { return &weights_[run * stride_]; }

  void transfer(const Transfer& state) override {
    Base::transfer(state);
    state.lanes("hidden_norm", &hidden_norm_);
    state.lanes("largest_change", &largest_change_);
  }

 private:
  Base::Entry find(size_t run, size_t, size_t i) const override {
    return {network_weights(run) + i, this->shape.traced ? &traces_[run * stride_ + i] : nullptr};
  }

  size_t spacing() const override { return 1; }

  void multiply(Workspace<T>& work, Bits lanes, size_t run) const override {
    if (run == this->own_lane) return for_each_lane(lanes, [&](size_t l) { forward(work, l); });
    V* unit = work.features.units();
    const bool alone = std::has_single_bit(lanes);
    if (alone) {
      forward(work.features, std::countr_zero(lanes), network_weights(run), scalars(unit));
    } else {
      std::copy_n(work.features.columns(), this->basis->shape.size, unit);
      net_.template forward<1>(network_weights(run), unit, 1);
    }
    for (size_t k = 0, u = net_.last().to; k < this->shape.outputs; ++k, ++u)
      work.products[k * this->shape.parts()] = alone ? V(scalars(unit)[u]) : unit[u];
  }

  void learn(V decay, Bits lanes) override {
    for_each_lane(lanes, [&](size_t lane) {
      const T* unit = row(this->previous_, lane);
      if (this->shape.traced) {
        backward(unit, this->gradient_.data(), lane, true);
        net_.add_gradient(unit, error_.data(), at(decay, lane), 1, &traces_[lane * stride_]);
      }
      // A run's own terms decide whether this is done, and not those of the others in its block.
      if (const T size = this->shape.direct ? squares(this->direct_.data(), lane) : 0; size != 0) {
        backward(unit, this->direct_.data(), lane, !this->shape.traced);
        const T gain = hidden_gain(lane, size, at(this->previous_.squared_norm, lane));
        net_.add_gradient(unit, error_.data(), 1, gain, network_weights(lane));
      }
      if (this->shape.valued || !this->shape.traced) forward(this->work_, lane);
    });
  }

  void pay(Bits lanes) override {
    for_each_lane(lanes, [&](size_t lane) {
      const T step = at(this->owed_[0], lane);
      const T hidden_step =
          step * hidden_gain(lane, step * step, at(this->previous_.squared_norm, lane));
      T* __restrict weights = network_weights(lane);
      const T* __restrict trace = &traces_[lane * stride_];
      const size_t hidden = net_.last().weights, all = net_.weights;
      for (size_t i = 0; i < hidden; ++i) weights[i] += hidden_step * trace[i];
      for (size_t i = hidden; i < all; ++i) weights[i] += step * trace[i];
      forward(this->work_, lane);
    });
    for (size_t k = 0; k < this->shape.outputs; ++k) {
      this->owed_[k] = V(0), this->work_.outputs[k] = this->output(k);
    }
  }

  T* row(Features<T>& features, size_t lane) const {
    return scalars(features.units()) + lane * net_.units;
  }

  void forward(const Features<T>& x, size_t lane, const T* weights, T* unit) const {
    for (size_t i = 0; i < this->basis->shape.size; ++i) unit[i] = at(x.columns()[i], lane);
    net_.forward(weights, unit);
  }

  /// In place of ‖x‖², it leaves the last layer's, plus the last measure of the hidden layers'.
  void forward(Workspace<T>& work, size_t lane) const {
    const auto& last = net_.last();
    T* unit = row(work.features, lane);
    forward(work.features, lane, network_weights(lane), unit);
    const Mask<T> own = mask<T>(bit(lane));
    for (size_t k = 0; k < last.outputs; ++k)
      assign(own, work.products[k * this->shape.parts()], V(unit[last.to + k]));
    const T norm = sum_of_squares(unit + last.from, last.inputs + 1);
    assign(own, work.features.squared_norm, V(norm + at(hidden_norm_, lane)));
  }

  void backward(const T* unit, const V* coefficients, size_t lane, bool measure) {
    for (size_t k = 0; k < this->shape.outputs; ++k)
      error_[net_.last().to + k] = at(coefficients[k], lane);
    net_.backward(network_weights(lane), unit, error_.data());
    const T size = squares(coefficients, lane);
    if (!measure || !(size > 0)) return;
    T norm = 0;
    for (size_t l = 0; l + 1 < net_.layers.size(); ++l) {
      const auto& layer = net_.layers[l];
      norm += sum_of_squares(&error_[layer.to], layer.outputs) *
              sum_of_squares(unit + layer.from, layer.inputs + 1);
    }
    at(hidden_norm_, lane) = norm / size * per_squared_unit(lane);
  }

  T squares(const V* coefficients, size_t lane) const {
    T sum = 0;
    for (size_t k = 0; k < this->shape.outputs; ++k)
      sum += at(coefficients[k], lane) * at(coefficients[k], lane);
    return sum;
  }

  /// What the hidden layers' part of a step is multiplied by.
  T hidden_gain(size_t lane, T squared_step, T squared_norm) {
    if (!this->shape.balanced) return 1;
    T& largest = at(largest_change_, lane);
    const T change = squared_step * squared_norm * squared_norm;
    largest = std::max(change, largest + (change - largest) / 1000);
    return per_squared_unit(lane);
  }

  T per_squared_unit(size_t lane) const {
    if (!this->shape.balanced) return 1;
    const auto& last = net_.last();
    const T unit =
        sum_of_squares(network_weights(lane) + last.weights, last.inputs * last.outputs) /
            T(last.outputs) +
        at(largest_change_, lane);
    return unit > 0 ? 1 / unit : 0;
  }

  const Network<T>& net_;
  const size_t stride_;
  mutable Buffer<T> weights_, traces_;
  Buffer<T> error_;
  V hidden_norm_ = V(0);  ///< ‖∇output‖² in the hidden layers, as the steps weigh it.
  V largest_change_ =
      V(0);  ///< The largest squared change that steps have lately asked of an output.
};

}  // namespace eligo
