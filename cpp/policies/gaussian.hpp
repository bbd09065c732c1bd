#pragma once

#include <cmath>
#include <vector>

#include "policies/policy.hpp"

namespace eligo {

/// u ~ N(μ, σ²), independently in each part (Sutton and Barto, section 13.7). The outputs are all
/// the μ and then all the ln σ. Gradients are those of the unclipped sample.
template <class T>
class Gaussian final : public Policy<T> {
  using V = Lanes<T>;

  // A guided policy takes these shares of the natural gradient, for noise within this bound. It is
  // pulled back to a σ between 0.2 and 1.2, and to a μ within reach of a bounded part's range.
  static constexpr T mean_share = T(0.5), sigma_share = T(0.05), most_noise = 5, most_mean = 3;
  static constexpr T narrow_sigma = T(0.25);
  static constexpr T least_log_sigma = T(-1.6094379124341003),
                     most_log_sigma = T(0.1823215567939546);

 public:
  explicit Gaussian(std::vector<ActionRange> ranges, bool guided = false)
      : Policy<T>(2 * ranges.size(), ranges.size(), 0),
        ranges_(std::move(ranges)),
        parts_(ranges_.size()),
        command_(ranges_.size()),
        guided_(guided) {
    for (const auto& range : ranges_)
      log_scale_ += std::log(range.radius * std::sqrt(2 * pi<double>));
  }

  std::unique_ptr<Policy<T>> another(Use use) const override {
    return std::make_unique<Gaussian>(ranges_, use == Use::guided);
  }

  [[gnu::flatten]] Mask<T> observe(const V* outputs, const V*) override {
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

  const V* command(const V* action, bool clipped) override {
    for (size_t i = 0; i < size(); ++i) {
      const auto& [centre, radius, low, high] = ranges_[i];
      const V scaled = fma(action[i], V(T(radius)), V(T(centre)));
      command_[i] = clipped ? clamp(scaled, T(low), T(high)) : scaled;
    }
    return command_.data();
  }

  void adopt(V* action) const override {
    for (size_t i = 0; i < size(); ++i) {
      action[i] = (action[i] - T(ranges_[i].centre)) / T(ranges_[i].radius);
    }
  }

  V log_probability(const V* action) const override {
    V sum = -log_normaliser();
    for (size_t i = 0; i < size(); ++i) {
      const V noise = (action[i] - parts_[i].mean) / parts_[i].sigma;
      sum = fnma(T(0.5) * noise, noise, sum);
    }
    return sum;
  }

  V entropy() const override { return log_normaliser() + T(size()) / 2; }

  /// A narrow Gaussian is changed past recognition by a step of the usual size.
  V leeway() const override {
    V least(1);
    for (size_t i = 0; i < size(); ++i) least = min(least, parts_[i].sigma * (1 / narrow_sigma));
    return least;
  }

  void parameters(V* out) const override {
    for (size_t i = 0; i < size(); ++i) {
      out[i] = fma(parts_[i].mean, V(T(ranges_[i].radius)), V(T(ranges_[i].centre)));
      out[size() + i] = parts_[i].sigma * T(ranges_[i].radius);
    }
  }

  void score(const V* action, V weight, V* out) const override {
    for (size_t i = 0; i < size(); ++i) {
      const V sigma = parts_[i].sigma, per_sigma = T(1) / sigma;
      V noise = (action[i] - parts_[i].mean) * per_sigma;
      if (guided_) noise = clamp(noise, -most_noise, most_noise);
      out[i] = weight * noise * (guided_ ? mean_share * sigma : per_sigma);
      out[size() + i] = weight * share() * fms(noise, noise, V(1));
    }
  }

  void add_entropy_gradient(V weight, V* out) const override {
    for (size_t i = 0; i < size(); ++i) out[size() + i] += weight * share();
  }

  void add_gradient_through(const V* slopes, V* out) const override {
    for (size_t i = 0; i < size(); ++i) out[i] = fma(slopes[i], V(T(ranges_[i].radius)), out[i]);
  }

  bool pulls() const override { return guided_; }

  void add_pull(V weight, V* out) const override {
    for (size_t i = 0; i < size(); ++i) {
      const V mean = parts_[i].mean, log_sigma = parts_[i].log_sigma;
      const V way = clamp(log_sigma, least_log_sigma, most_log_sigma) - log_sigma;
      out[size() + i] = fma(weight, way, out[size() + i]);
      const T least = std::isinf(ranges_[i].low) ? T(ranges_[i].low) : -most_mean;
      const T most = std::isinf(ranges_[i].high) ? T(ranges_[i].high) : most_mean;
      out[i] = fma(weight, clamp(mean, least, most) - mean, out[i]);
    }
  }

 private:
  size_t size() const { return this->action_size; }
  T share() const { return guided_ ? sigma_share : T(1); }

  /// Σ ln(σ·√(2π)), in the environment's units.
  V log_normaliser() const {
    V sum(static_cast<T>(log_scale_));
    for (size_t i = 0; i < size(); ++i) sum += parts_[i].log_sigma;
    return sum;
  }

  struct Part {
    V mean, log_sigma, sigma;
  };

  std::vector<ActionRange> ranges_;
  Buffer<Part> parts_;
  Buffer<V> command_;
  bool guided_;
  double log_scale_ = 0;
};

}  // namespace eligo
