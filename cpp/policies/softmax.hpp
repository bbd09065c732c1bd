#pragma once

#include "policies/policy.hpp"

namespace eligo {

/// π(a) ∝ exp h(a) (Sutton and Barto, equation 13.2).
///
/// Every gradient sums to zero over the actions. So where each action has its own row of weights,
/// the rows can be kept `centred`: that of action 0 is minus the sum of the others, and is neither
/// stored nor updated.
template <class T>
class Softmax final : public Policy<T> {
  using V = Lanes<T>;

 public:
  Softmax(size_t actions, bool centred)
      : Policy<T>(actions - centred, 1),
        actions_(actions),
        first_(centred),
        shifted_(actions),
        odds_(actions) {}

  std::unique_ptr<Policy<T>> another(bool) const override {
    return std::make_unique<Softmax>(actions_, first_);
  }

  [[gnu::flatten]] Mask<T> observe(const V* outputs) override {
    const size_t actions = actions_, first = first_;
    V *shifted = shifted_.data(), *odds = odds_.data();
    V sum = outputs[0], top = outputs[0];
    for (size_t k = 1; k < actions - first; ++k) sum += outputs[k], top = max(top, outputs[k]);
    if (first) top = max(top, -sum);
    V total(0);
    for (size_t a = 0; a < actions; ++a) {
      const V h = (a < first ? -sum : outputs[a - first]) - top;
      const V odd = exp_of_negative(h);
      shifted[a] = h, odds[a] = odd, total += odd;
    }
    total_ = total;
    return finite(sum);
  }

  [[gnu::flatten]] void sample(Random<T>& random, Mask<T> which, V* action) const override {
    const V threshold = random.uniform(which) * total_;
    V below = odds_[0], chosen = only(below <= threshold, T(1));
    for (size_t a = 1; a + 1 < actions_; ++a) {
      below += odds_[a];
      chosen += only(below <= threshold, T(1));
    }
    assign(which, action[0], chosen);
  }

  void mode(V* action) const override {
    action[0] = V(0);
    for (size_t a = actions_; a-- > 0;) assign(shifted_[a] == T(0), action[0], T(a));
  }

  const V* command(const V* action) override { return action; }

  void score(const V* action, V weight, V* out) const override {
    const V share = weight / total_, taken = action[0];
    V index = V(T(first_));
    for (size_t a = first_; a < actions_; ++a, index += T(1)) {
      out[a - first_] = fnma(share, odds_[a], only(taken == index, weight));
    }
  }

  /// ∂H/∂h(a) = π(a)·(Σ_b π(b)·h(b) − h(a))
  void add_entropy_gradient(V weight, V* out) const override {
    const V per_total = T(1) / total_;
    V mean(0);
    for (size_t a = 0; a < actions_; ++a) mean += only(odds_[a] > T(0), odds_[a] * shifted_[a]);
    for (size_t a = first_; a < actions_; ++a) {
      const V slope = odds_[a] * per_total * fms(mean, per_total, shifted_[a]);
      out[a - first_] = fma(weight, only(odds_[a] > T(0), slope), out[a - first_]);
    }
  }

 private:
  size_t actions_, first_;
  Buffer<V> shifted_, odds_;  ///< h less its maximum, and the exponential of that.
  V total_ = V(1);
};

}  // namespace eligo
