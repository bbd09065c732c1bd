// Epochs of minibatch steps on one batch: up a policy's objective, or down a value's error.
#pragma once

#include "batch/batch_view.hpp"
#include "batch/optimizer.hpp"

namespace eligo {

struct FitSettings {
  Matrix targets;  ///< A value's targets, or a policy's advantages.
  /// A call makes the epochs from `first_epoch` up to `last_epoch`, of `epochs` in all.
  size_t first_epoch, last_epoch, epochs, minibatch;
  // The rest are for a policy, and may be absent.
  bool normalise = false, per_episode = false;
  std::vector<Schedule> clip = {};
  Matrix entropy = {}, extra = {};  ///< One row per run.
  Matrix through = {};              ///< For each step, the slopes of `add_gradient_through`.
};

/// The fit of one run.
template <class T>
class Fit {
  using V = Lanes<T>;

 public:
  /// Checks the targets, and changes nothing yet.
  Fit(size_t run, const BatchView& batch, const FitSettings& settings, const char* name)
      : run_(run), batch_(batch), settings_(settings), valid_(batch.valid_rows(run)) {
    if (valid_.count) describe_targets(name);
  }

  void run(Worker<T>& worker, Optimizer<T>& optimizer, Key key) {
    auto& state = optimizer.runs.at(run_);
    const size_t count = valid_.count;
    if (settings_.first_epoch == 0) state.metrics = {NAN, NAN};
    if (count == 0 || state.diverged) return;
    const size_t size = std::min(count, settings_.minibatch), parts = count / size;
    const double weight = settings_.per_episode ? count / episodes() : 1;
    if (settings_.normalise)
      shift_ = T(mean_), gain_ = variance_ > 0 ? T(1 / std::sqrt(variance_)) : 0;
    if (!settings_.clip.empty()) clip_ = T(settings_.clip[run_](static_cast<double>(state.steps)));
    const bool paced = worker.policy && worker.subject.function.network();
    std::vector<size_t> order;

    for (size_t epoch = settings_.first_epoch; epoch < settings_.last_epoch && !state.diverged;
         ++epoch) {
      order = valid_.indices;
      if (parts > 1) shuffle(order, key / state.epochs++);
      Sums all;
      // The rows left over are shared out, so that no step is taken on just a few.
      for (size_t part = 0; part < parts && !state.diverged; ++part) {
        const size_t first = count * part / parts, rows = count * (part + 1) / parts - first;
        const Sums sums =
            accumulate(worker, order.empty() ? nullptr : &order[first], rows, epoch == 0);
        if ((state.diverged = !sums.sound)) break;
        T* gradient = worker.take_gradient();
        for (size_t i = 0; settings_.extra.data && i < worker.subject.weights(); ++i) {
          gradient[i] += static_cast<T>(settings_.extra(run_, 0, i) * rows / weight);
        }
        const Scales scales{sums.squared_norm / rows,
                            worker.policy ? 1 : std::sqrt(sums.loss / rows),
                            worker.policy ? 1 : mean_ * mean_ + variance_,
                            (paced ? sums.leeway / rows : 1) / std::sqrt(parts)};
        optimizer.step(worker.subject, run_, gradient, weight / rows, scales);
        all.loss += sums.loss / count, all.other += sums.other / count;
      }
      if (epoch > 0) continue;
      const double explained =
          variance_ > 0 ? 1 - (all.loss - all.other * all.other) / variance_ : NAN;
      state.metrics = {all.loss, worker.policy ? all.other : explained};
    }
    if (settings_.last_epoch == settings_.epochs) state.steps += static_cast<int64_t>(count);
  }

 private:
  /// For a policy, `other` is the entropy. For a value, it is the error, and `loss` its square.
  struct Sums {
    double loss = 0, other = 0, squared_norm = 0, leeway = 0;
    bool sound = true;
  };

  Sums accumulate(Worker<T>& worker, const size_t* chosen, size_t count, bool report) const {
    const Matrix targets = settings_.targets.select(count, chosen);
    const Matrix old = batch_.log_probabilities.select(count, chosen);
    const Matrix through = settings_.through.select(count, chosen);
    const T beta = settings_.entropy.data ? T(settings_.entropy(run_, 0, 0)) : 0;
    V loss(0), other(0), squared_norm(0), leeway(0);
    bool sound = true;
    worker.clear_gradient(count);
    worker.visit(batch_.rows.select(count, chosen), run_, 0, count, [&] {
      const Mask<T> used = mask<T>(worker.lanes());
      const V target = worker.column(targets, worker.policy ? "advantages" : "targets");
      const V* outputs = worker.try_to_evaluate();
      if (!(sound &= outputs != nullptr)) return;
      squared_norm += only(used, worker.work.features.squared_norm);
      if (!worker.policy) {
        const V error = worker.descend(target, outputs);
        loss = fma(error, error, loss), other += error;
        return;
      }
      leeway += only(used, worker.policy->leeway());
      const V advantage = (target - shift_) * gain_;
      const V log_probability = worker.policy->log_probability(worker.action.data());
      V scale = advantage, objective = advantage * log_probability, trusted(gain_);
      if (!settings_.clip.empty()) {
        const V ratio = exp(min(log_probability - worker.column(old, "log_probs", 1), V(40)));
        objective = min(ratio * advantage, clamp(ratio, 1 - clip_, 1 + clip_) * advantage);
        scale = only(objective == ratio * advantage, objective);
        trusted = only(abs(ratio - T(1)) <= clip_, trusted);
      }
      if (report) loss -= only(used, objective), other += only(used, worker.policy->entropy());
      V* coefficients = worker.coefficients(scale);
      if (beta != 0) worker.policy->add_entropy_gradient(V(beta), coefficients);
      if (through.data) {
        worker.slopes.next(through, run_, worker.first);
        for (size_t i = 0; i < through.columns; ++i) worker.slopes.data()[i] *= trusted;
        worker.policy->add_gradient_through(worker.slopes.data(), coefficients);
      }
      worker.accumulate(coefficients);
    });
    return {reduce_add(loss), reduce_add(other), reduce_add(squared_norm), reduce_add(leeway),
            sound};
  }

  double episodes() const {
    const auto ended = batch_.select(valid_).ends(run_, valid_.count);
    return std::max<double>(std::ranges::count(ended, 1), 1);
  }

  void describe_targets(const char* name) {
    using D = Lanes<double>;
    const size_t count = valid_.count;
    const Matrix targets = settings_.targets.select(count, valid_.chosen());
    // Taken about the first, the sums are exactly 0 if all are equal.
    const double origin = targets(run_, 0, 0);
    D sum(0), squares(0);
    for (size_t first = 0; first < count; first += feed_rows) {
      std::array<D, feed_rows / width<double>> some;
      some.fill(D(0));
      targets.read(run_, first, std::min(feed_rows, count - first), 0, scalars(some.data()),
                   origin);
      for (const D& x : some) sum += x, squares = fma(x, x, squares);
    }
    const double mean = reduce_add(sum) / count;
    mean_ = origin + mean, variance_ = std::max(0.0, reduce_add(squares) / count - mean * mean);
    for (size_t row = 0; !(reduce_add(squares) < 1e60 && std::abs(origin) < 1e30) && row < count;
         ++row) {
      if (std::abs(targets(run_, row, 0)) <= std::numeric_limits<T>::max()) continue;
      refuse(name, " must be finite, got ", targets(run_, row, 0), " in row ",
             targets.source_row(row));
    }
  }

  void shuffle(std::vector<size_t>& order, Key key) const {
    if (order.empty()) order.resize(valid_.count), std::iota(order.begin(), order.end(), 0);
    for (size_t i = order.size(); i > 1; --i) {
      std::swap(order[i - 1], order[(key / i).below(i)]);
    }
  }

  size_t run_;
  const BatchView& batch_;
  const FitSettings& settings_;
  BatchView::Valid valid_;
  double mean_ = 0, variance_ = 0;
  T shift_ = 0, gain_ = 1, clip_ = 0;
};

}  // namespace eligo
