#pragma once

#include <vector>

#include "models/storage.hpp"

namespace eligo {

/// The outputs of a block's model that make up the actor, or the critic.
template <class T>
struct Head {
  using V = Lanes<T>;

  std::shared_ptr<Model<T>> model;
  size_t first = 0, count = 0;

  const V* outputs() const { return model->outputs() + first; }
  V value() const { return model->output(first); }
  V* gradient() const { return model->gradient() + first; }
  V* direct() const { return model->direct() + first; }
  V squared_norm() const { return model->squared_norm(); }
  void update(V step, Mask<T> which) const { model->update(first, count, step, which); }
};

/// One head of every run.
template <class T>
struct Function {
  std::vector<Head<T>> blocks;
  size_t runs, per_block;

  /// New weights of its own for each run, all 0.
  static Function zeros(std::shared_ptr<const Basis<T>> basis, size_t outputs, size_t runs) {
    Function function{{}, runs, width<T>};
    for (size_t first = 0; first < runs; first += width<T>) {
      const size_t count = std::min(width<T>, runs - first);
      function.blocks.push_back({make_model(basis, {outputs, false, true}, count), 0, outputs});
    }
    return function;
  }

  size_t outputs() const { return blocks[0].count; }
  const Basis<T>& basis() const { return *any_model().basis; }
  const Model<T>& any_model() const { return *blocks[0].model; }
  size_t rows() const { return std::min(blocks[0].count, any_model().rows()); }
  size_t features() const { return any_model().row_size(); }
  const std::optional<Network<T>>& network() const { return any_model().network; }
  T* network_weights(size_t run) const {
    return blocks[run / per_block].model->network_weights(run % per_block);
  }

  Workspace<T> workspace() const { return {any_model().basis->shape, any_model().shape, width<T>}; }

  /// One run's outputs for the features in each lane of the workspace.
  const Lanes<T>* read(size_t run, Bits lanes, Workspace<T>& work) const {
    const Head<T>& head = blocks[run / per_block];
    return head.model->read(run % per_block, lanes, work) + head.first;
  }

  /// [runs, rows, features]
  void get_weights(T* out) const {
    for_each_row([&](Model<T>& model, size_t lane, size_t row, size_t offset) {
      model.get_weights(lane, row, out + offset);
    });
  }

  void set_weights(const T* weights) const {
    for_each_row([&](Model<T>& model, size_t lane, size_t row, size_t offset) {
      model.set_weights(lane, row, weights + offset);
    });
  }

  void add_to_weights(size_t run, const T* change) const {
    const Head<T>& head = blocks[run / per_block];
    head.model->add_to_weights(run % per_block, head.first, rows(), change);
  }

  /// From a function of the same kind. Both have weights of their own, as for `transfer`.
  void copy_weights(size_t run, const Function& source) const {
    blocks[run / per_block].model->copy_weights(run % per_block,
                                                *source.blocks[run / per_block].model);
  }

  void transfer(size_t run, const Transfer& state) const {
    blocks[run / per_block].model->transfer(state.in_lane(run % per_block));
  }

 private:
  void for_each_row(auto f) const {
    for (size_t run = 0; run < runs; ++run) {
      const Head<T>& head = blocks[run / per_block];
      for (size_t row = 0; row < rows(); ++row) {
        f(*head.model, run % per_block, head.first + row, (run * rows() + row) * features());
      }
    }
  }
};

}  // namespace eligo
