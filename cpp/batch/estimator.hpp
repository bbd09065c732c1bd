#pragma once

#include "batch/episodes.hpp"

namespace eligo {

/// The Monte Carlo policy gradient of one run.
template <class T>
class Estimator {
  using V = Lanes<T>;

 public:
  Estimator(Worker<T>& worker, size_t run, const BatchView& batch,
            const EstimatorSettings& settings)
      : worker_(worker),
        run_(run),
        settings_(settings),
        episodes_(batch, run),
        rows_(episodes_.batch.rows),
        weights_(worker.subject.weights()) {
    if (settings.importance != Importance::none) episodes_.weigh(worker);
    terms_ = episodes_.terms(settings);
  }

  size_t episodes() const { return episodes_.count(); }

  /// Writes the mean over the episodes or, with `each`, the term of each one.
  void write(T* out, bool each) {
    if (episodes() == 0) return static_cast<void>(std::fill_n(out, each ? 0 : weights_, T(0)));
    if (!each && settings_.baseline != Baseline::optimal) {
      const Matrix gains = Matrix::of(terms_.gain);
      size_t wrong = 0;
      for (double gain : terms_.gain) wrong += !(std::abs(gain) <= std::numeric_limits<T>::max());
      if (wrong) require_finite(INFINITY);
      worker_.clear_gradient(episodes_.steps);
      worker_.visit(rows_, run_, 0, episodes_.steps, [&] {
        worker_.evaluate();
        worker_.accumulate(worker_.coefficients(worker_.column(gains, "returns")));
      });
      return put(worker_.gradient(), 1.0 / episodes(), out);
    }
    // Episode by episode. For the optimal baseline, a first pass finds the moments of all.
    std::vector<Pool> all(settings_.baseline == Baseline::optimal ? weights_ : 0);
    if (!all.empty()) {
      for_each_slope([&](size_t e, size_t i, const Sums& own) { all[i].add(e, moments(own)); });
    }
    std::vector<double> total(each ? 0 : weights_);
    if (each) std::fill_n(out, episodes() * weights_, T(0));
    for_each_slope([&](size_t episode, size_t i, const Sums& own) {
      const double term =
          own.gain -
          (all.empty() ? 0 : own.weight * all[i].baseline_without(episode, moments(own)));
      if (each) {
        out[episode * weights_ + i] = static_cast<T>(require_finite(term));
      } else {
        total[i] += term;
      }
    });
    put(total, 1.0 / episodes(), out);
  }

 private:
  /// Σ g²·G and Σ g², for one weight.
  struct Moments {
    double weighted = 0, plain = 0;

    void operator+=(Moments other) { weighted += other.weighted, plain += other.plain; }
  };

  /// The moments of all episodes. The largest is kept apart, so that leaving any one episode out
  /// cancels no digits.
  struct Pool {
    Moments largest, rest;
    size_t owner = 0;

    void add(size_t episode, Moments own) {
      if (own.plain > largest.plain) std::swap(own, largest), owner = episode;
      rest += own;
    }

    double baseline_without(size_t episode, Moments own) const {
      Moments others = rest;
      if (episode != owner) others += {largest.weighted - own.weighted, largest.plain - own.plain};
      return others.plain > 0 ? others.weighted / others.plain : 0;
    }
  };

  /// Over one episode, for one weight: Σ ψ·gain, Σ ψ·weight, and the moments of its single steps.
  struct Sums {
    double gain = 0, weight = 0;
    Moments steps;
    bool touched = false;
  };

  Moments moments(const Sums& own) const {
    return settings_.causal ? own.steps : Moments{own.weight * own.gain, own.weight * own.weight};
  }

  /// Calls f(episode, weight, sums) for the weights in which each episode has a slope.
  void for_each_slope(auto f) {
    const BasisShape& shape = worker_.subject.function.basis().shape;
    const bool sparse = shape.layout == Layout::sparse;
    std::vector<Sums> sums(weights_);
    std::vector<size_t> touched;
    std::vector<T> slopes(sparse ? 0 : weights_);
    size_t episode = 0;
    worker_.visit(rows_, run_, 0, episodes_.steps, [&] {
      worker_.evaluate();
      const V* psi = worker_.coefficients(V(1));
      for (size_t lane = 0, row = worker_.first; lane < worker_.count; ++lane, ++row) {
        const double gain = terms_.gain[row],
                     weight = terms_.weight.empty() ? 0 : terms_.weight[row];
        const auto add = [&](size_t i, double slope) {
          Sums& own = sums[i];
          if (!std::exchange(own.touched, true)) touched.push_back(i);
          own.gain += slope * gain, own.weight += slope * weight;
          own.steps += {slope * weight * slope * gain, slope * weight * slope * weight};
        };
        if (!sparse) worker_.add_gradient(lane, psi, slopes.data());
        for (size_t i = 0; i < slopes.size(); ++i) add(i, std::exchange(slopes[i], 0));
        for (size_t k = 0; sparse && k < worker_.results.size(); ++k) {
          const Word<T>* active = worker_.work.features.active(lane);
          for (size_t j = 0; j < shape.extent; ++j)
            add(k * shape.size + active[j], at(psi[k], lane));
        }
        if (row + 1 < episodes_.starts[episode + 1]) continue;
        for (size_t i : touched) f(episode, i, std::exchange(sums[i], {}));
        touched.clear(), ++episode;
      }
    });
  }

  void put(const std::vector<double>& sums, double scale, T* out) const {
    for (double sum : sums) *out++ = static_cast<T>(require_finite(sum * scale));
  }

  double require_finite(double x) const {
    if (std::abs(x) <= std::numeric_limits<T>::max()) [[likely]]
      return x;
    if (settings_.importance == Importance::none)
      refuse("the gradient overflows: the returns are too large");
    refuse(
        "the importance weights overflow: policy is too far from the one that made the batch, "
        "over episodes this long");
  }

  Worker<T>& worker_;
  size_t run_;
  const EstimatorSettings& settings_;
  Episodes episodes_;
  Rows rows_;
  size_t weights_;
  Episodes::Terms terms_;
};

}  // namespace eligo
