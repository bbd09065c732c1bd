#pragma once

#include <cmath>

#include "batch/subject.hpp"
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
  double squared_norm;    ///< The mean ‖x‖².
  double error;           ///< In a fit, the root mean square error; in an ascent, 1.
  double squared_target;  ///< In a fit, the mean square of the targets; in an ascent, 1.
  double share = 1;       ///< Less for many noisy steps, and for a narrow Gaussian.
};

/// Adam (Kingma and Ba, 2015) or plain gradient steps, for the weights of every run of a function.
template <class T>
class Optimizer {
 public:
  struct Run {
    int64_t updates = 0, steps = 0, epochs = 0;
    double mean_squared_length = 0, mean_squared_target = 0;
    bool diverged = false;
    /// The last call's loss, and its entropy or explained variance. NaN if it had no steps.
    std::array<double, 2> metrics{NAN, NAN};
  };

  Optimizer(OptimizerSettings how, size_t weights)
      : settings(std::move(how)),
        runs(settings.most_norm.size()),
        weights_(weights),
        stride_(Network<T>::padded(weights)),
        moments_(settings.adam ? runs.size() * 2 * stride_ : 0) {}

  /// Steps a run's weights along scale·gradient, which it overwrites. A step that would not leave
  /// them finite is not taken, and the run has diverged.
  void step(const Subject<T>& subject, size_t run, T* gradient, double scale, Scales scales) {
    Run& state = runs[run];
    const bool automatic = settings.rate.automatic;
    const auto& network = subject.function.network();
    // An automatic step is taken as if a network's last layer were in units of its targets.
    double unit = 1;
    if (network && automatic) {
      const double rate = std::max(0.01, 1.0 / static_cast<double>(state.updates + 1));
      state.mean_squared_target += rate * (scales.squared_target - state.mean_squared_target);
      unit = std::sqrt(state.mean_squared_target), scales.error = 1;
    }
    if (automatic && (scales.squared_norm == 0 || unit == 0)) return;
    const size_t hidden = network ? network->last().weights : 0;
    const Part parts[] = {{0, hidden, scale / (unit * unit), 1},
                          {hidden, weights_ - hidden, scale / unit, unit}};
    double squares = 0;
    for (const Part& part : parts)
      squares += sum_of_squares(gradient + part.first, part.size, static_cast<T>(part.scale));
    const double length = std::sqrt(squares);
    const double clipping = std::min(1.0, settings.most_norm[run] / length);
    double rate = settings.rate.schedules[run](static_cast<double>(state.steps));
    if (automatic) rate *= scales.share * scales.error;
    if (automatic && settings.adam) rate /= scales.squared_norm;
    if (automatic && !settings.adam) {
      rate *= length > 0 ? 1 / (length * clipping * std::sqrt(scales.squared_norm)) : 0;
    }
    if (!(length < largest && rate * unit * (settings.adam ? 1 : length * clipping) < largest)) {
      state.diverged = true;
      return;
    }
    ++state.updates;
    state.mean_squared_length +=
        (1 - settings.beta2) * (squares * clipping * clipping - state.mean_squared_length);
    T* weights = network ? subject.function.network_weights(run) : nullptr;
    for (const Part& part : parts) {
      if (part.size) move(run, part, rate * part.unit, T(part.scale * clipping), gradient, weights);
    }
    if (!network) apply(subject, run, gradient);
  }

  void transfer(size_t run, const Transfer& state) {
    state.count("updates", runs.at(run).updates);
    state.count("steps", runs[run].steps);
    state.count("epochs", runs[run].epochs);
    state.number("mean_squared_length", runs[run].mean_squared_length);
    state.number("mean_squared_target", runs[run].mean_squared_target);
    state.number("diverged", runs[run].diverged);
    for (size_t moment = 0; settings.adam && moment < 2; ++moment)
      state.array("moments", &moments_[(run * 2 + moment) * stride_], weights_, 2);
  }

  const OptimizerSettings settings;
  std::vector<Run> runs;

 private:
  /// Below this, a square is finite in float32.
  static constexpr double largest = 1e18;

  /// Weights whose gradient is multiplied by `scale`, and whose step by `unit`.
  struct Part {
    size_t first, size;
    double scale, unit;
  };

  /// Adds a part's step to the weights or, without them, leaves it in place of the gradient.
  void move(size_t run, Part part, double rate, T factor, T* gradient, T* weights) {
    T* __restrict slope = gradient + part.first;
    const auto each = [&](auto change) {
      if (weights) {
        T* __restrict to = weights + part.first;
        for (size_t i = 0; i < part.size; ++i) to[i] += change(i, slope[i] * factor);
      } else {
        for (size_t i = 0; i < part.size; ++i) slope[i] = change(i, slope[i] * factor);
      }
    };
    if (!settings.adam) return each([size = T(rate)](size_t, T g) { return size * g; });
    const Run& state = runs[run];
    const auto t = static_cast<double>(state.updates);
    const double first_weight = 1 - std::pow(settings.beta1, t);
    const double root_weight = std::sqrt(1 - std::pow(settings.beta2, t));
    // The automatic ε is relative to the length of the gradient, and so has no units.
    const double epsilon =
        settings.epsilon *
        (settings.rate.automatic ? std::sqrt(state.mean_squared_length) : root_weight);
    const T floor = std::max(T(epsilon), std::numeric_limits<T>::min());
    const T new1 = T(1 - settings.beta1), new2 = T(1 - settings.beta2);
    const T size = T(rate * root_weight / first_weight);
    T *mean = &moments_[run * 2 * stride_ + part.first], *square = mean + stride_;
    each([=](size_t i, T g) {
      mean[i] += new1 * (g - mean[i]);
      square[i] += new2 * (g * g - square[i]);
      return size * mean[i] / (std::sqrt(square[i]) + floor);
    });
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
    subject.function.add_to_weights(run, change + unstored * size);
  }

  size_t weights_, stride_;
  Buffer<T> moments_;
};

}  // namespace eligo
