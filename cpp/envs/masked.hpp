#pragma once

#include <vector>

#include "envs/environment.hpp"

namespace eligo {

/// An environment with discrete observations, and a table of the actions that each of them allows.
template <class T>
class Masked final : public Environment<T> {
  using V = Lanes<T>;

 public:
  using Table = std::shared_ptr<const std::vector<T>>;

  Masked(std::unique_ptr<Environment<T>> inner, Table table, size_t choices)
      : Environment<T>(widened(inner->shape, choices)),
        inner_(std::move(inner)),
        table_(std::move(table)) {}

  std::unique_ptr<Environment<T>> another() const override {
    return std::make_unique<Masked>(inner_->another(), table_, this->shape.masks);
  }

  void seed(size_t lane, Key key) override { inner_->seed(lane, key); }
  void transfer(const Transfer& state) override { inner_->transfer(state); }

  void reset(Mask<T> which, V* observation) override {
    inner_->reset(which, observation);
    look_up(which, observation);
  }

  Outcome<T> step(const V* action, Mask<T> which, V* observation) override {
    const Outcome<T> outcome = inner_->step(action, which, observation);
    look_up(which, observation);
    return outcome;
  }

 private:
  static EnvironmentShape widened(EnvironmentShape shape, size_t choices) {
    shape.observation_size += shape.masks = choices;
    return shape;
  }

  void look_up(Mask<T> which, V* observation) const {
    const size_t choices = this->shape.masks;
    const auto rows = as_index(observation[0], table_->size() / choices) * Word<T>(choices);
    for (size_t a = 0; a < choices; ++a) {
      assign(which, observation[1 + a], V::gather(table_->data() + a, rows));
    }
  }

  std::unique_ptr<Environment<T>> inner_;
  Table table_;
};

}  // namespace eligo
