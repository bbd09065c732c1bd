#pragma once

#include <cmath>
#include <span>

#include "batch/worker.hpp"
#include "online/step_sizes.hpp"

namespace eligo {

struct OptimizerSettings {
  bool adam;
  StepSizeSettings rate;
  std::vector<double> most_norm;  ///< One per run; infinite for no clipping.
  double beta1, beta2, epsilon;
};

/// What the automatic rate needs to know of a batch.
struct Scales {
  double squared_norm;  ///< The mean ‖x‖².
  double error;         ///< In a fit, the root mean square error; in an ascent, 1.
};

/// Adam (Kingma and Ba, 2015) or plain gradient steps, for the weights of every run of a function.
template <class T>
class Optimizer {
 public:
  struct Run {
    int64_t updates = 0, steps = 0, epochs = 0;
    double mean_squared_length = 0;
    bool diverged = false;
    /// The last call's loss, and its entropy or explained variance. NaN if it had no steps.
    std::array<double, 2> metrics{NAN, NAN};
  };

  Optimizer(OptimizerSettings how, size_t weights)
      : settings(std::move(how)),
        runs(settings.most_norm.size()),
        weights_(weights),
        moments_(settings.adam ? runs.size() * 2 * weights : 0) {}

  /// Steps a run's weights along scale·gradient, using `change` as scratch. A step that would not
  /// leave them finite is not taken, and the run has diverged.
  void step(const Subject<T>& subject, size_t run, std::span<const double> gradient, double scale,
            Scales scales, T* __restrict change) {
    Run& state = runs[run];
    const size_t size = weights_;
    for (size_t i = 0; i < size; ++i) change[i] = static_cast<T>(scale * gradient[i]);
    const double length = std::sqrt(sum_of_squares(change));
    const double clipping = std::min(1.0, settings.most_norm[run] / length);
    double rate = settings.rate.schedules[run](static_cast<double>(state.steps));
    const bool automatic = settings.rate.automatic;
    if (automatic && !(scales.squared_norm > 0)) return;
    if (automatic && settings.adam) rate *= scales.error / scales.squared_norm;
    if (automatic && !settings.adam) {
      rate *= length > 0 ? scales.error / (length * clipping * std::sqrt(scales.squared_norm)) : 0;
    }
    if (!(length < largest && rate * (settings.adam ? 1 : length * clipping) < largest)) {
      state.diverged = true;
      return;
    }
    ++state.updates;
    if (settings.adam) {
      adam(run, rate, length * clipping, T(clipping), change);
    } else {
      for (size_t i = 0; i < size; ++i) change[i] *= T(rate * clipping);
    }
    apply(subject, run, change);
  }

  void transfer(size_t run, const Transfer& state) {
    state.number("updates", runs.at(run).updates);
    state.number("steps", runs[run].steps);
    state.number("epochs", runs[run].epochs);
    state.number("mean_squared_length", runs[run].mean_squared_length);
    state.number("diverged", runs[run].diverged);
    state.items("moments", settings.adam ? 2 * weights_ : 0,
                [&](size_t i) -> T& { return moments_[run * 2 * weights_ + i]; });
  }

  const OptimizerSettings settings;
  std::vector<Run> runs;

 private:
  /// Below this, a square is finite in float32.
  static constexpr double largest = 1e18;

  double sum_of_squares(const T* x) const {
    using V = Lanes<T>;
    V sums[2] = {V(0), V(0)};
    size_t i = 0;
    for (; i + 2 * width<T> <= weights_; i += 2 * width<T>) {
      unrolled<2>([&](auto j) {
        const V some = V::load_unaligned(x + i + j * width<T>);
        sums[j] = fma(some, some, sums[j]);
      });
    }
    double sum = reduce_add(sums[0] + sums[1]);
    for (; i < weights_; ++i) sum += double{x[i]} * x[i];
    return sum;
  }

  void adam(size_t run, double rate, double length, T clipping, T* __restrict change) {
    Run& state = runs[run];
    const auto t = static_cast<double>(state.updates);
    const double first_weight = 1 - std::pow(settings.beta1, t);
    const double second_weight = 1 - std::pow(settings.beta2, t);
    state.mean_squared_length +=
        (1 - settings.beta2) * (length * length - state.mean_squared_length);
    // The automatic ε is relative to the length of the gradient, and so has no units.
    const double epsilon =
        settings.rate.automatic
            ? settings.epsilon * std::sqrt(state.mean_squared_length / second_weight)
            : settings.epsilon;
    const T floor = std::max(T(epsilon), std::numeric_limits<T>::min());
    const T new1 = T(1 - settings.beta1), new2 = T(1 - settings.beta2);
    const T size = T(rate / first_weight), per_weight = T(1 / second_weight);
    T* __restrict mean = &moments_[run * 2 * weights_], * __restrict square = mean + weights_;
    for (size_t i = 0, count = weights_; i < count; ++i) {
      const T g = change[i] * clipping;
      mean[i] += new1 * (g - mean[i]);
      square[i] += new2 * (g * g - square[i]);
      change[i] = size * mean[i] / (std::sqrt(square[i] * per_weight) + floor);
    }
  }

  /// Where a softmax keeps its rows centred, so is the change: the policy is the same.
  static void apply(const Subject<T>& subject, size_t run, T* change) {
    const size_t size = subject.function.features(), rows = subject.weight_rows();
    const size_t unstored = rows - subject.function.rows();
    for (size_t i = 0; unstored && i < size; ++i) {
      T sum = 0;
      for (size_t row = 0; row < rows; ++row) sum += change[row * size + i];
      for (size_t row = 0; row < rows; ++row) change[row * size + i] -= sum / T(rows);
    }
    for (size_t row = unstored; row < rows; ++row) {
      subject.function.add_to_weights(run, row - unstored, change + row * size);
    }
  }

  size_t weights_;
  Buffer<T> moments_;
};

}  // namespace eligo
