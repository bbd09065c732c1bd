#pragma once

#include <numeric>
#include <vector>

#include "policies/softmax.hpp"

namespace eligo {

/// An action of several parts, each from a softmax of its own. Outputs and masks lie end to end.
template <class T>
class Factored final : public Policy<T> {
  using V = Lanes<T>;

 public:
  explicit Factored(const std::vector<size_t>& counts)
      : Policy<T>(total(counts), counts.size(), total(counts)), counts_(counts) {
    for (size_t count : counts) parts_.push_back(std::make_unique<Softmax<T>>(count, false));
  }

  std::unique_ptr<Policy<T>> another(Use) const override {
    return std::make_unique<Factored>(counts_);
  }

  Mask<T> observe(const V* outputs, const V* allowed) override {
    Mask<T> sound(true);
    each([&](Policy<T>& part, size_t, size_t k) {
      sound = sound & part.observe(outputs + k, allowed ? allowed + k : nullptr);
    });
    return sound;
  }

  void sample(Random<T>& random, Mask<T> which, V* action) const override {
    each([&](Policy<T>& part, size_t i, size_t) { part.sample(random, which, action + i); });
  }

  void mode(V* action) const override {
    each([&](Policy<T>& part, size_t i, size_t) { part.mode(action + i); });
  }

  V log_probability(const V* action) const override {
    V sum(0);
    each([&](Policy<T>& part, size_t i, size_t) { sum += part.log_probability(action + i); });
    return sum;
  }

  V entropy() const override {
    V sum(0);
    each([&](Policy<T>& part, size_t, size_t) { sum += part.entropy(); });
    return sum;
  }

  void parameters(V* out) const override {
    each([&](Policy<T>& part, size_t, size_t k) { part.parameters(out + k); });
  }

  void score(const V* action, V weight, V* out) const override {
    each([&](Policy<T>& part, size_t i, size_t k) { part.score(action + i, weight, out + k); });
  }

  void add_entropy_gradient(V weight, V* out) const override {
    each([&](Policy<T>& part, size_t, size_t k) { part.add_entropy_gradient(weight, out + k); });
  }

  void add_gradient_through(const V* slopes, V* out) const override {
    each(
        [&](Policy<T>& part, size_t, size_t k) { part.add_gradient_through(slopes + k, out + k); });
  }

 private:
  static size_t total(const std::vector<size_t>& counts) {
    return std::reduce(counts.begin(), counts.end());
  }

  /// Calls f(softmax, its part of the action, its first output).
  void each(auto f) const {
    for (size_t i = 0, k = 0; i < counts_.size(); k += counts_[i++]) f(*parts_[i], i, k);
  }

  std::vector<size_t> counts_;
  std::vector<std::unique_ptr<Policy<T>>> parts_;
};

}  // namespace eligo
