// The Monte Carlo estimators all have the form Σ_t ψ_t·(gain_t − weight_t·b). These are its terms.
#pragma once

#include <cmath>

#include "batch/batch_view.hpp"
#include "returns/in_place.hpp"

namespace eligo {

enum class Baseline { none, mean, optimal, given };
enum class Importance { none, trajectory, per_decision };

struct EstimatorSettings {
  Matrix gamma;  ///< One row per run.
  bool causal, discount_gradient;
  Importance importance;
  Baseline baseline;
  Matrix given;  ///< The baseline of each step.
};

/// The whole episodes of one run, which lie end to end in its valid rows.
class Episodes {
 public:
  Episodes(const BatchView& whole, size_t run)
      : valid(whole.valid_rows(run)), batch(whole.select(valid)), steps(valid.count), run_(run) {
    const auto ended = batch.ends(run, steps);
    starts.push_back(0);
    for (const auto* from = ended.data(); starts.back() < steps;
         from = ended.data() + starts.back()) {
      const void* end = std::memchr(from, 1, steps - starts.back());
      if (!end) refuse("the batch's last episode is cut off");
      starts.push_back(static_cast<const std::uint8_t*>(end) - ended.data() + 1);
    }
  }

  size_t count() const { return starts.size() - 1; }

  /// Sets `log_ratios` to ln Π ρ, from the start of each step's episode up to that step.
  template <class T>
  void weigh(Worker<T>& worker) {
    log_ratios.resize(steps);
    batch.log_probabilities.read(run_, 0, steps, 0, log_ratios.data());
    worker.visit(batch.rows, run_, 0, steps, [&] {
      worker.evaluate();
      worker.require_allowed_actions();
      const Lanes<T> own = worker.policy->log_probability(worker.action.data());
      for (size_t lane = 0, row = worker.first; lane < worker.count; ++lane, ++row) {
        if (!std::isfinite(log_ratios[row])) {
          refuse("the behaviour probability of each action must be above 0, but log_probs is ",
                 log_ratios[row], " in row ", batch.rewards.source_row(row));
        }
        log_ratios[row] = at(own, lane) - log_ratios[row];
      }
    });
    for (size_t e = 0; e < count(); ++e) {
      const auto first = log_ratios.begin() + starts[e];
      std::partial_sum(first, log_ratios.begin() + starts[e + 1], first);
    }
  }

  /// From each step to the end of its episode. If `weighted`, each reward carries its Π ρ.
  std::vector<double> returns(double gamma, bool weighted = false) const {
    std::vector<double> sums(steps);
    batch.rewards.read(run_, 0, steps, 0, sums.data());
    for (size_t row = 0; weighted && row < steps; ++row) {
      if (sums[row] != 0) sums[row] *= std::exp(log_ratios[row]);
    }
    for (size_t e = 0; e < count(); ++e) {
      discount_in_place(&sums[starts[e]], starts[e + 1] - starts[e], 1, gamma);
    }
    return sums;
  }

  struct Terms {
    std::vector<double> gain, weight;  ///< `weight` is kept only for the optimal baseline.
  };

  /// Any baseline but the optimal one is already taken off the gain.
  Terms terms(const EstimatorSettings& how) const {
    const double gamma = how.gamma(run_, 0, 0);
    const bool by_decision = how.importance == Importance::per_decision;
    const double decay = how.causal && how.discount_gradient ? gamma : 1;
    Terms terms{returns(gamma), std::vector<double>(how.baseline == Baseline::optimal ? steps : 0)};
    std::vector<double>& gain = terms.gain;
    for (size_t e = 0; !how.causal && e < count(); ++e) {
      std::fill(&gain[starts[e]] + 1, gain.data() + starts[e + 1], gain[starts[e]]);
    }
    const std::vector<double> baseline = baselines(how, gain);
    if (by_decision) gain = returns(gamma, true);
    const bool plain = how.importance == Importance::none && decay == 1 && terms.weight.empty();
    for (size_t row = 0; plain && row < baseline.size(); ++row) gain[row] -= baseline[row];
    for (size_t e = 0; !plain && e < count(); ++e) {
      const bool whole = how.importance == Importance::trajectory;
      double factor = whole ? std::exp(log_ratios[starts[e + 1] - 1]) : 1;
      for (size_t row = starts[e]; row < starts[e + 1]; ++row, factor *= decay) {
        const double weight = by_decision ? factor * std::exp(log_ratios[row]) : factor;
        gain[row] *= factor;
        if (!baseline.empty()) gain[row] -= weight * baseline[row];
        if (!terms.weight.empty()) terms.weight[row] = weight;
      }
    }
    return terms;
  }

  const BatchView::Valid valid;
  const BatchView batch;  ///< Its valid rows.
  const size_t steps;
  std::vector<size_t> starts;  ///< Of each episode, and then the end of the last.
  std::vector<double> log_ratios;

 private:
  /// The mean baseline is that of the other episodes, at the same t if `causal`.
  std::vector<double> baselines(const EstimatorSettings& how, const std::vector<double>& g) const {
    if (how.baseline != Baseline::given && (how.baseline != Baseline::mean || count() < 2))
      return {};
    std::vector<double> baseline(steps), sums;
    if (how.baseline == Baseline::given) {
      how.given.select(steps, valid.chosen()).read(run_, 0, steps, 0, baseline.data());
      return baseline;
    }
    for (size_t e = 0; e < count(); ++e) {
      const size_t length = how.causal ? starts[e + 1] - starts[e] : 1;
      sums.resize(std::max(sums.size(), length));
      for (size_t t = 0; t < length; ++t) sums[t] += g[starts[e] + t];
    }
    const double per_other = 1 / static_cast<double>(count() - 1);
    for (size_t e = 0; e < count(); ++e) {
      for (size_t row = starts[e], t = 0; row < starts[e + 1]; ++row, t += how.causal) {
        baseline[row] = (sums[t] - g[row]) * per_other;
      }
    }
    return baseline;
  }

  size_t run_;
};

}  // namespace eligo
