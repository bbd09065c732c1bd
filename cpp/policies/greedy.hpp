#pragma once

#include "policies/softmax.hpp"

namespace eligo {

/// Acts on action values: ε-greedy with ties shared equally, or a softmax at some temperature.
/// `exploration` is the ε or the temperature. At 0, both are greedy.
template <class T>
class Greedy final : public Softmax<T> {
  using V = Lanes<T>;
  using Base = Softmax<T>;
  using Base::odds_, Base::shifted_, Base::total_;

 public:
  Greedy(size_t actions, bool soft, std::shared_ptr<std::vector<double>> of_runs)
      : Base(actions, false), soft_(soft) {
    this->exploration_of_runs = std::move(of_runs);
  }

  std::unique_ptr<Policy<T>> another(Use) const override {
    return std::make_unique<Greedy>(this->choices, soft_, this->exploration_of_runs);
  }

  [[gnu::flatten]] Mask<T> observe(const V* values, const V* allowed) override {
    const size_t actions = this->choices;
    const V amount = this->exploration, never(-std::numeric_limits<T>::infinity());
    V *shifted = shifted_.data(), *odds = odds_.data();
    V sum(0), top = never, open(0), best(0), total(0);
    for (size_t a = 0; a < actions; ++a) {
      sum += values[a];
      shifted[a] = allowed ? select(allowed[a] != T(0), values[a], never) : values[a];
      top = max(top, shifted[a]);
    }
    for (size_t a = 0; a < actions; ++a) {
      best += only(shifted[a] == top, T(1)), open += only(shifted[a] != never, T(1));
    }
    // ε / open + (1 − ε) / best, with no division.
    const V any = amount * best, greedy = fnma(amount, open, open);
    for (size_t a = 0; a < actions; ++a) {
      const V h = shifted[a] - top;
      odds[a] = soft_ ? exp_of_negative(only(h != T(0), h / amount))
                      : only(h != never, any) + only(h == T(0), greedy);
      shifted[a] = h, total += odds[a];
    }
    total_ = total;
    return finite(sum);
  }

  V log_probability(const V* action) const override {
    V odd(0);
    for (size_t a = 0; a < this->choices; ++a) assign(action[0] == T(a), odd, odds_[a]);
    return log(odd / total_);
  }

  V entropy() const override {
    V sum(0);
    for (size_t a = 0; a < this->choices; ++a) {
      const V probability = odds_[a] / total_;
      sum -= only(probability > T(0), probability * log(probability));
    }
    return sum;
  }

 private:
  bool soft_;
};

}  // namespace eligo
