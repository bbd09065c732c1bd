#pragma once

#include <memory>
#include <optional>

#include "models/network.hpp"
#include "simd/state.hpp"

namespace eligo {

/// Arrays by output have room for this many more, which only fill up a group.
inline constexpr size_t spare_outputs = 7;

struct ModelShape {
  size_t outputs;
  bool traced;            ///< Whether each weight has an eligibility trace.
  bool direct;            ///< Whether `advance` adds `direct()` to the weights.
  bool valued = false;    ///< Whether `output` is read between `advance` and `update`.
  bool balanced = false;  ///< Whether a network's steps are to be free of the unit of reward.

  /// The numbers kept per weight.
  size_t parts() const { return traced ? 2 : 1; }
};

/// What evaluating a model needs besides its weights. Each reader has its own.
template <class T>
struct Workspace {
  Workspace(const BasisShape& basis, const ModelShape& model, size_t lanes)
      : features(basis, lanes, units(basis, model)),
        partial((model.outputs + spare_outputs) * model.parts() * width<T>),
        products((model.outputs + spare_outputs) * model.parts()),
        outputs(model.outputs) {}

  /// A network's units for every lane.
  static size_t units(const BasisShape& basis, const ModelShape& model) {
    return basis.hidden ? Network<T>(basis, model.outputs).units : 0;
  }

  Features<T> features;
  Buffer<Lanes<T>> partial;   ///< The products, before they are turned across the lanes.
  Buffer<Lanes<T>> products;  ///< For each output, base·x and then, if traced, trace·x.
  Buffer<Lanes<T>> outputs;
};

/// The third stage: the weights of a block of runs, with their traces.
///
/// Linear weights are base + owed·trace, where `owed` is one number per output. So `update` costs
/// nothing per weight, and `advance` can settle the last update, extend the traces and form the
/// next outputs in a single pass. Outputs that share features share a model, and so that pass.
template <class T>
class alignas(cache_line) Model {
 protected:
  using V = Lanes<T>;
  /// In place of a run: each lane stands for its own.
  static constexpr size_t own_lane = width<T>;

 public:
  Model(std::shared_ptr<const Basis<T>> of, ModelShape how, size_t runs)
      : basis(std::move(of)),
        shape(how),
        network(basis->shape.hidden ? std::optional(Network<T>(basis->shape, shape.outputs))
                                    : std::nullopt),
        previous_(basis->shape, runs, Workspace<T>::units(basis->shape, shape)),
        work_(basis->shape, shape, runs),
        owed_(shape.outputs + spare_outputs),
        gradient_(shape.outputs + spare_outputs),
        direct_(shape.outputs + spare_outputs) {}
  virtual ~Model() = default;

  /// An output at the current observation, under the current weights.
  V output(size_t k) const { return combine(work_, k, owed_[k]); }
  /// All of them, as of the last `look` or `update` or, without traces, `advance`.
  const V* outputs() const { return outputs(work_); }
  V squared_norm() const { return work_.features.squared_norm; }
  /// One coefficient per output, of that output's gradient at the current observation. The next
  /// `advance` adds the first kind to the traces, and the second straight to the weights.
  V* gradient() { return gradient_.data(); }
  V* direct() { return direct_.data(); }

  /// Makes an observation the current one.
  void look(const V* observation, Bits lanes) {
    basis->compute(observation, lanes, work_.features);
    multiply(work_, lanes, own_lane);
    for (size_t k = 0; shape.traced && k < shape.outputs; ++k) work_.outputs[k] = output(k);
  }

  /// trace ← decay·trace + gradient, weights += direct, and on to the next observation.
  void advance(V decay, const V* observation, Bits lanes) {
    turn();
    basis->compute(observation, lanes, work_.features);
    learn(decay, lanes);
  }

  /// `advance` in parts, for a model without traces. `turn` swaps the current observation with the
  /// previous one. `settle` adds `direct` at the previous one, and forms the current outputs anew.
  void turn() { std::swap(previous_, work_.features); }
  void settle(Bits lanes) { learn(V(0), lanes); }

  /// weights += step·trace, for some of the outputs. Other lanes' outputs need a new `look`.
  void update(size_t first, size_t count, V step, Mask<T> which) {
    for (size_t k = first; k < first + count; ++k) {
      const V owed = fma(step, trace_scale_, owed_[k]);
      work_.outputs[k] = combine(work_, k, owed);
      assign(which, owed_[k], owed);
    }
    if (network) pay(bits(which));
  }

  /// One run's outputs for the features in each lane of the workspace, which is all that changes.
  const V* read(size_t run, Bits lanes, Workspace<T>& work) const {
    multiply(work, lanes, run);
    for (size_t k = 0; shape.traced && k < shape.outputs; ++k) {
      work.outputs[k] = combine(work, k, V(at(owed_[k], run)));
    }
    return outputs(work);
  }

  /// Each output has its own row of weights, except that x(s, a) and a network have only one.
  size_t rows() const { return basis->shape.one_row() ? 1 : shape.outputs; }
  size_t row_size() const { return network ? network->weights : basis->shape.size; }
  virtual T* network_weights(size_t /*run*/) const { return nullptr; }

  void get_weights(size_t run, size_t row, T* out) const {
    if (network) return static_cast<void>(std::copy_n(network_weights(run), row_size(), out));
    for (size_t i = 0; i < basis->shape.size; ++i) {
      const auto [base, trace] = find(run, row, i);
      out[i] = trace ? *base + at(owed_[row], run) * *trace : *base;
    }
  }

  /// The traces stay as they are.
  void set_weights(size_t run, size_t row, const T* weights) {
    if (network) return static_cast<void>(std::copy_n(weights, row_size(), network_weights(run)));
    for (size_t i = 0; i < basis->shape.size; ++i) *find(run, row, i).base = weights[i];
    for (size_t k = row; k < shape.outputs; k += rows()) at(owed_[k], run) = 0;
  }

  /// From a model of the same kind. Neither has traces.
  virtual void copy_weights(size_t run, const Model& source) {
    if (network) return set_weights(run, 0, source.network_weights(run));
    for (size_t row = 0; row < rows(); ++row) {
      for (size_t i = 0; i < row_size(); ++i)
        *find(run, row, i).base = *source.find(run, row, i).base;
    }
  }

  /// To `count` rows of a linear model, from `first` on.
  virtual void add_to_weights(size_t run, size_t first, size_t count, const T* change) {
    for (size_t row = first; row < first + count; ++row) {
      for (size_t i = 0; i < basis->shape.size; ++i) *find(run, row, i).base += *change++;
    }
  }

  virtual void transfer(const Transfer& state) {
    if (const size_t apart = spacing()) {
      transfer_rows(state, [apart](size_t i) { return i * apart; });
    } else {
      // All rows are laid out alike, and `find` is slow.
      const T* first = find(0, 0, 0).base;
      while (places_.size() < row_size())
        places_.push_back(find(0, 0, places_.size()).base - first);
      transfer_rows(state, [places = places_.data()](size_t i) { return places[i]; });
    }
    if (!shape.traced) return;
    state.lanes("owed", owed_.data(), shape.outputs);
    state.lanes("trace_scale", &trace_scale_);
  }

  const std::shared_ptr<const Basis<T>> basis;
  const ModelShape shape;
  const std::optional<Network<T>> network;

 protected:
  struct Entry {
    T *base, *trace;
  };
  virtual Entry find(size_t run, size_t row, size_t feature) const = 0;
  /// How far apart the entries of a row are, or 0 if that varies.
  virtual size_t spacing() const { return 0; }
  /// From work.features to work.products.
  virtual void multiply(Workspace<T>& work, Bits lanes, size_t run) const = 0;
  /// The change of `advance` at previous_, then what `multiply` would do.
  virtual void learn(V decay, Bits lanes) = 0;
  /// A network's outputs are not linear in what is owed, so it pays that at once.
  virtual void pay(Bits /*lanes*/) {}

  Features<T> previous_;
  Workspace<T> work_;
  Buffer<V> owed_, gradient_, direct_;
  /// The true trace is this times the stored one.
  V trace_scale_ = V(1);

 private:
  void transfer_rows(const Transfer& state, auto place) {
    for (size_t row = 0; row < rows(); ++row) {
      const auto part = [&](const char* name, T* first) {
        state.items(name, row_size(), [=](size_t i) -> T& { return first[place(i)]; }, rows());
      };
      const auto [base, trace] = find(state.lane(), row, 0);
      part("base", base);
      if (shape.traced) part("trace", trace);
    }
  }

  V combine(const Workspace<T>& work, size_t k, V owed) const {
    return shape.traced ? fma(owed, work.products[2 * k + 1], work.products[2 * k])
                        : work.products[k];
  }

  const V* outputs(const Workspace<T>& work) const {
    return (shape.traced ? work.outputs : work.products).data();
  }

  std::vector<size_t> places_;  ///< Of a row's entries, once `transfer` has needed them.
};

}  // namespace eligo
