#pragma once

#include <vector>

#include "policies/policy.hpp"

namespace eligo {

inline double tune(const char* name, double fallback) {
  const char* v = std::getenv(name);
  return v ? std::atof(v) : fallback;
}

/// One part of a continuous action: the policy's u stands for centre + radius·u, which the
/// environment gets clipped to [low, high].
struct ActionRange {
  double centre, radius, low, high;
};

/// u ~ N(μ, σ²), independently in each part (Sutton and Barto, section 13.7). The outputs are all
/// the μ and then all the ln σ. Gradients are those of the unclipped sample.
template <class T>
class Gaussian final : public Policy<T> {
  using V = Lanes<T>;

  // A guided policy moves ln σ at this share of the natural gradient, and pulls it into this range.
  T sigma_share = T(tune("SHARE", 0.1)), least_log_sigma = T(std::log(tune("SMIN", 0.1))),
    most_log_sigma = T(std::log(tune("SMAX", 1.6))), most_mean = T(tune("MMAX", 1e9));

 public:
  explicit Gaussian(std::vector<ActionRange> ranges, bool guided = false)
      : Policy<T>(2 * ranges.size(), ranges.size()),
        ranges_(std::move(ranges)),
        parts_(ranges_.size()),
        command_(ranges_.size()),
        guided_(guided) {}

  std::unique_ptr<Policy<T>> another(bool guided) const override {
    return std::make_unique<Gaussian>(ranges_, guided);
  }

  [[gnu::flatten]] Mask<T> observe(const V* outputs) override {
    Mask<T> sound(true);
    for (size_t i = 0; i < size(); ++i) {
      const V mean = outputs[i], log_sigma = outputs[size() + i];
      parts_[i] = {mean, log_sigma, exp(log_sigma)};
      // Within these, the square of an action and of its score are finite in float32.
      sound = sound & (abs(mean) < T(1e15)) & (abs(log_sigma) < T(34));
    }
    return sound;
  }

  [[gnu::flatten]] void sample(Random<T>& random, Mask<T> which, V* action) const override {
    for (size_t i = 0; i < size(); ++i) {
      assign(which, action[i], fma(parts_[i].sigma, random.normal(which), parts_[i].mean));
    }
  }

  void mode(V* action) const override {
    for (size_t i = 0; i < size(); ++i) action[i] = parts_[i].mean;
  }

  const V* command(const V* action) override {
    for (size_t i = 0; i < size(); ++i) {
      const auto& [centre, radius, low, high] = ranges_[i];
      command_[i] = clamp(fma(action[i], V(T(radius)), V(T(centre))), T(low), T(high));
    }
    return command_.data();
  }

  void score(const V* action, V weight, V* out) const override {
    for (size_t i = 0; i < size(); ++i) {
      const V offset = action[i] - parts_[i].mean, per_sigma = T(1) / parts_[i].sigma;
      const V noise = offset * per_sigma;
      out[i] = weight * (guided_ ? offset : noise * per_sigma);
      out[size() + i] = weight * share() * fms(noise, noise, V(1));
    }
  }

  void add_entropy_gradient(V weight, V* out) const override {
    for (size_t i = 0; i < size(); ++i) out[size() + i] += weight * share();
  }

  bool pulls() const override { return guided_; }

  void add_pull(V weight, V* out) const override {
    for (size_t i = 0; i < size(); ++i) {
      const V log_sigma = parts_[i].log_sigma;
      const V way = clamp(log_sigma, least_log_sigma, most_log_sigma) - log_sigma;
      out[size() + i] = fma(weight, way, out[size() + i]);
      out[i] = fma(weight, clamp(parts_[i].mean, -most_mean, most_mean) - parts_[i].mean, out[i]);
    }
  }

 private:
  size_t size() const { return this->action_size; }
  T share() const { return guided_ ? sigma_share : T(1); }

  struct Part {
    V mean, log_sigma, sigma;
  };

  std::vector<ActionRange> ranges_;
  Buffer<Part> parts_;
  Buffer<V> command_;
  bool guided_;
};

}  // namespace eligo
