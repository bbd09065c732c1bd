// Epochs of minibatch steps on one batch: up a policy's objective, or down a value's error.
#pragma once

#include "batch/batch_view.hpp"
#include "batch/optimizer.hpp"

namespace eligo {

struct FitSettings {
  Matrix targets;  ///< A value's targets, or a policy's advantages.
  size_t epochs, minibatch;
  // The rest are for a policy. The matrices have one row per run, and may be absent.
  bool normalise = false, per_episode = false;
  Matrix clip = {}, entropy = {}, extra = {};
};

/// The fit of one run.
template <class T>
class Fit {
  using V = Lanes<T>;

 public:
  Fit(Worker<T>& worker, size_t run, const BatchView& batch, const FitSettings& settings)
      : worker_(worker), run_(run), batch_(batch), settings_(settings) {
    auto valid = batch.valid_rows(run);
    count_ = valid.count, order_ = std::move(valid.indices);
  }

  void run(Optimizer<T>& optimizer, Key key) {
    auto& state = optimizer.runs[run_];
    const size_t count = count_;
    state.metrics = {NAN, NAN};
    if (count == 0 || state.diverged) return;
    const size_t size = std::min(count, settings_.minibatch), parts = count / size;
    const double weight = settings_.per_episode ? count / episodes() : 1;
    const auto [mean, variance] = describe_targets();
    if (settings_.normalise)
      shift_ = T(mean), gain_ = variance > 0 ? T(1 / std::sqrt(variance)) : 0;
    const auto change = std::make_unique_for_overwrite<T[]>(worker_.subject.weights());

    for (size_t epoch = 0; epoch < settings_.epochs && !state.diverged; ++epoch) {
      if (parts > 1) shuffle(key / state.epochs++);
      Sums all;
      // The rows left over are shared out, so that no step is taken on just a few.
      for (size_t part = 0; part < parts && !state.diverged; ++part) {
        const size_t first = count * part / parts, rows = count * (part + 1) / parts - first;
        const Sums sums = accumulate(first, rows);
        if ((state.diverged = !sums.sound)) break;
        std::vector<double>& gradient = worker_.gradient().total();
        for (size_t i = 0; settings_.extra.data && i < gradient.size(); ++i) {
          gradient[i] += settings_.extra(run_, 0, i) * rows / weight;
        }
        const double error = worker_.policy ? 1 : std::sqrt(sums.loss / rows);
        optimizer.step(worker_.subject, run_, gradient, weight / rows,
                       {sums.squared_norm / rows, error}, change.get());
        all.loss += sums.loss / count, all.other += sums.other / count;
      }
      if (epoch > 0) continue;
      const double explained =
          variance > 0 ? 1 - (all.loss - all.other * all.other) / variance : NAN;
      state.metrics = {all.loss, worker_.policy ? all.other : explained};
    }
    state.steps += static_cast<int64_t>(count);
  }

 private:
  /// For a policy, `other` is the entropy. For a value, it is the error, and `loss` its square.
  struct Sums {
    double loss = 0, other = 0, squared_norm = 0;
    bool sound = true;
  };

  Sums accumulate(size_t first, size_t count) {
    const size_t* chosen = order_.empty() ? nullptr : &order_[first];
    const Matrix targets = settings_.targets.select(count, chosen);
    const Matrix old = batch_.log_probabilities.select(count, chosen);
    const T clip = settings_.clip.data ? T(settings_.clip(run_, 0, 0)) : 0;
    const T beta = settings_.entropy.data ? T(settings_.entropy(run_, 0, 0)) : 0;
    Worker<T>& worker = worker_;
    V loss(0), other(0), squared_norm(0);
    bool sound = true;
    worker.gradient().clear();
    worker.visit(batch_.rows.select(count, chosen), run_, 0, count, [&] {
      const Mask<T> used = mask<T>(worker.lanes());
      const V target = worker.column(targets, worker.policy ? "advantages" : "targets");
      const V* outputs = worker.try_to_evaluate();
      if (!(sound &= outputs != nullptr)) return;
      squared_norm += only(used, worker.work.features.squared_norm);
      if (!worker.policy) {
        V value = outputs[0];
        for (size_t a = 1; a < worker.results.size(); ++a)
          assign(worker.action[0] == T(a), value, outputs[a]);
        const V error = only(used, target - value);
        loss = fma(error, error, loss), other += error;
        return worker.accumulate(worker.coefficients(error));
      }
      const V advantage = (target - shift_) * gain_;
      const V log_probability = worker.policy->log_probability(worker.action.data());
      V scale = advantage, objective = advantage * log_probability;
      if (settings_.clip.data) {
        const V ratio = exp(min(log_probability - worker.column(old, "log_probs", 1), V(40)));
        objective = min(ratio * advantage, clamp(ratio, 1 - clip, 1 + clip) * advantage);
        scale = only(objective == ratio * advantage, objective);
      }
      loss -= only(used, objective), other += only(used, worker.policy->entropy());
      V* coefficients = worker.coefficients(scale);
      if (beta != 0) worker.policy->add_entropy_gradient(V(beta), coefficients);
      worker.accumulate(coefficients);
    });
    return {reduce_add(loss), reduce_add(other), reduce_add(squared_norm), sound};
  }

  double episodes() const {
    const auto ended = batch_.ends(run_, order_.empty() ? count_ : order_.back() + 1);
    size_t count = order_.empty() ? std::ranges::count(ended, 1) : 0;
    for (size_t row : order_) count += ended[row];
    return static_cast<double>(std::max<size_t>(count, 1));
  }

  /// Their mean and variance.
  std::pair<double, double> describe_targets() const {
    using D = Lanes<double>;
    const size_t count = count_;
    const Matrix targets =
        settings_.targets.select(count, order_.empty() ? nullptr : order_.data());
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
    return {origin + mean, std::max(0.0, reduce_add(squares) / count - mean * mean)};
  }

  void shuffle(Key key) {
    if (order_.empty()) order_.resize(count_), std::iota(order_.begin(), order_.end(), 0);
    for (size_t i = order_.size(); i > 1; --i) {
      std::swap(order_[i - 1], order_[((key / i).value >> 32) * i >> 32]);
    }
  }

  Worker<T>& worker_;
  size_t run_;
  const BatchView& batch_;
  const FitSettings& settings_;
  size_t count_;
  std::vector<size_t> order_;  ///< The valid rows; empty while they are the first, in order.
  T shift_ = 0, gain_ = 1;
};

}  // namespace eligo
