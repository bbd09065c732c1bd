#pragma once

#include "policies/policy.hpp"

namespace eligo {

/// π(a) ∝ exp h(a) (Sutton and Barto, equation 13.2).
///
/// Every gradient sums to zero over the actions. So where each action has its own row of weights,
/// the rows can be kept `centred`: that of action 0 is minus the sum of the others, and is neither
/// stored nor updated.
template <class T>
class Softmax : public Policy<T> {
  using V = Lanes<T>;

 public:
  Softmax(size_t actions, bool centred, Use use = Use::reading)
      : Policy<T>(actions - centred, 1, actions),
        actions_(actions),
        first_(centred),
        skipped_(use == Use::reading ? 0 : first_),
        shifted_(actions),
        odds_(actions) {}

  std::unique_ptr<Policy<T>> another(Use use) const override {
    return std::make_unique<Softmax>(actions_, first_, use);
  }

  [[gnu::flatten]] Mask<T> observe(const V* outputs, const V* allowed) override {
    const size_t actions = actions_, first = first_;
    V *shifted = shifted_.data(), *odds = odds_.data();
    V sum = outputs[0];
    for (size_t k = 1; k < actions - first; ++k) sum += outputs[k];
    const auto normalise = [&](auto preference) {
      V top = preference(0), total(0);
      for (size_t a = 1; a < actions; ++a) top = max(top, preference(a));
      for (size_t a = 0; a < actions; ++a) {
        const V h = preference(a) - top, odd = exp_of_negative(h);
        shifted[a] = h, odds[a] = odd, total += odd;
      }
      total_ = total;
    };
    const auto plain = [&](size_t a) { return a < first ? -sum : outputs[a - first]; };
    if (!allowed) {
      normalise(plain);
    } else {
      const V never(-std::numeric_limits<T>::infinity());
      normalise([&](size_t a) { return select(allowed[a] != T(0), plain(a), never); });
    }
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

  V log_probability(const V* action) const override {
    V h = shifted_[0];
    for (size_t a = 1; a < actions_; ++a) assign(action[0] == T(a), h, shifted_[a]);
    return h - log(total_);
  }

  V entropy() const override { return log(total_) - mean_preference(); }

  void parameters(V* out) const override {
    const V per_total = T(1) / total_;
    for (size_t a = 0; a < actions_; ++a) out[a] = odds_[a] * per_total;
  }

  void score(const V* action, V weight, V* out) const override {
    const V share = weight / total_, taken = action[0];
    V index = V(T(skipped_));
    for (size_t a = skipped_; a < actions_; ++a, index += T(1)) {
      *out++ = fnma(share, odds_[a], only(taken == index, weight));
    }
  }

  /// ∂H/∂h(a) = π(a)·(Σ_b π(b)·h(b) − h(a))
  void add_entropy_gradient(V weight, V* out) const override {
    const V share = weight / total_, mean = mean_preference();
    for (size_t a = skipped_; a < actions_; ++a, ++out) {
      *out = fma(share, only(odds_[a] > T(0), odds_[a] * (mean - shifted_[a])), *out);
    }
  }

  /// ∂π(b)/∂h(a) = π(a)·([a = b] − π(b))
  void add_gradient_through(const V* slopes, V* out) const override {
    const V per_total = T(1) / total_;
    V mean(0);
    for (size_t a = 0; a < actions_; ++a) mean = fma(odds_[a] * per_total, slopes[a], mean);
    for (size_t a = skipped_; a < actions_; ++a, ++out)
      *out = fma(odds_[a] * per_total, slopes[a] - mean, *out);
  }

 protected:
  V mean_preference() const {
    V sum(0);
    for (size_t a = 0; a < actions_; ++a) sum += only(odds_[a] > T(0), odds_[a] * shifted_[a]);
    return sum / total_;
  }

  size_t actions_, first_, skipped_;
  Buffer<V> shifted_, odds_;  ///< h less its maximum, and the exponential of that.
  V total_ = V(1);
};

}  // namespace eligo
