#pragma once

#include <optional>

#include "batch/feed.hpp"
#include "batch/subject.hpp"
#include "models/gradient.hpp"
#include "models/network_pass.hpp"
#include "simd/float_mode.hpp"

namespace eligo {

/// One thread's means to apply a subject to a vector of rows at a time.
template <class T>
struct alignas(cache_line) Worker {
  using V = Lanes<T>;

  explicit Worker(const Subject<T>& of)
      : subject(of),
        work(of.function.workspace()),
        policy(of.policy ? of.policy->another(Use::reading) : nullptr),
        observation(of.inputs.size()),
        action(of.action_inputs.size()),
        allowed(of.action_inputs.choices()),
        results(of.outputs()),
        slopes(of.action_inputs.choices() ? of.action_inputs.choices() : action.size()),
        unpacker(of.function.basis()) {}

  /// Reads the observations that are next, and forms their features.
  [[gnu::always_inline]] void look(const Rows& rows, size_t from, size_t size) {
    observation.next(rows.observations, run, from, subject.inputs, "obs");
    subject.function.basis().compute(observation.data(), first_lanes(size), work.features);
  }

  /// Reads all else that those rows have.
  [[gnu::always_inline]] void load(const Rows& rows, size_t from, size_t size) {
    first = from, count = size;
    if (rows.actions.data) {
      action.next(rows.actions, run, first, subject.action_inputs, "actions");
      if (policy) policy->adopt(action.data());
    }
    masked = rows.mask.data;
    if (masked) load_mask(rows);
  }

  /// Goes on to the outputs, and sets the policy's distribution. Null if it has none.
  [[gnu::always_inline]] const V* try_to_evaluate() {
    const V* outputs =
        pass_ ? units(subject.function.network()->last().to, results.size(), work.outputs.data())
              : subject.function.read(run, lanes(), work);
    if (!policy) return outputs;
    policy->serve(run);
    return lanes() & ~bits(policy->observe(outputs, masked ? allowed.data() : nullptr)) ? nullptr
                                                                                        : outputs;
  }

  [[gnu::always_inline]] const V* evaluate() {
    if (const V* outputs = try_to_evaluate()) return outputs;
    refuse("the policy of run ", run, " has no distribution at obs: its weights are too large");
  }

  /// After `evaluate` for a policy: the coefficients of scale·ψ, or of scale times a value's
  /// gradient.
  V* coefficients(V scale) {
    require_allowed_actions();
    if (policy) {
      policy->score(action.data(), scale, results.data());
    } else if (allowed.size()) {
      for_each_choice([&](size_t k, Mask<T> taken) { results[k] = only(taken, scale); });
    } else {
      results[0] = scale;
      for (size_t i = 0, parts = action.size(); i < parts; ++i) {
        results[1 + i] = scale * scaled_action(i);
        results[1 + parts + i] = results[1 + i] * scaled_action(i);
      }
    }
    return results.data();
  }

  V scaled_action(size_t i) const {
    const auto& [centre, radius, low, high] = subject.ranges[i];
    return (clamp(action[i], T(low), T(high)) - T(centre)) / T(radius);
  }

  /// v(s), or q(s, a) of each row's action.
  V value(const V* outputs) {
    const V* terms = coefficients(V(1));
    V sum(0);
    for (size_t k = 0; k < results.size(); ++k)
      sum += only(terms[k] != T(0), terms[k] * outputs[k]);
    return sum;
  }

  /// ∇_a q(s, a), which is 0 where the action is clipped.
  const V* action_gradient(const V* outputs) {
    for (size_t i = 0, parts = action.size(); i < parts; ++i) {
      const ActionRange& range = subject.ranges[i];
      const V slope = fma(T(2) * outputs[1 + parts + i], scaled_action(i), outputs[1 + i]);
      results[i] =
          only((action[i] >= T(range.low)) & (action[i] <= T(range.high)), slope / T(range.radius));
    }
    return results.data();
  }

  /// Adds (target − value)·∇value to `gradient`, and returns that error.
  V descend(V target, const V* outputs) {
    const V error = only(mask<T>(lanes()), target - (action.size() ? value(outputs) : outputs[0]));
    accumulate(coefficients(error));
    return error;
  }

  /// out += Σ_k coefficient_k·∇output_k, for one row.
  void add_gradient(size_t lane, const V* coefficients, T* out) {
    const BasisShape& shape = subject.function.basis().shape;
    if (pass_) return pass_->add_gradient(slot_, lane, coefficients, out);
    for (size_t k = 0; k < results.size(); ++k) {
      unpacker.add(work.features, lane, shape.actions ? k : 0, at(coefficients[k], lane),
                   out + (shape.actions ? 0 : k * shape.size));
    }
  }

  /// The same for each row that is loaded, into zeros.
  void write_gradients(const V* coefficients, T* out) {
    const BasisShape& shape = subject.function.basis().shape;
    if (pass_ || shape.layout != Layout::columns) {
      for (size_t lane = 0; lane < count; ++lane)
        add_gradient(lane, coefficients, out + lane * subject.weights());
      return;
    }
    if (!products_.size()) products_ = Buffer<V>(subject.weights());
    for (size_t k = 0, j = 0; k < results.size(); ++k) {
      for (size_t i = 0; i < shape.size; ++i)
        products_[j++] = coefficients[k] * work.features.columns()[i];
    }
    store_rows(products_.data(), products_.size(), count, out);
  }

  /// Adds Σ coefficient·∇output to `gradient`, for the rows that are loaded.
  void accumulate(V* coefficients) {
    for (size_t k = 0; k < results.size(); ++k)
      coefficients[k] = only(mask<T>(lanes()), coefficients[k]);
    pass_ ? pass_->backward(slot_, coefficients) : sum_->add(work.features, count, coefficients);
  }

  /// Calls use() with each vector of rows in [from, to) loaded.
  void visit(const Rows& rows, size_t of_run, size_t from, size_t to, auto use) {
    const auto mode = FloatMode::flushing();
    run = of_run;
    if (NetworkPass<T>* pass = network_pass()) {
      for (; from < to; from += pass->rows) {
        const size_t size = std::min(pass->rows, to - from);
        for (size_t done = 0; done < size; done += width<T>) {
          look(rows, from + done, std::min(width<T>, size - done));
          pass->put_inputs(done / width<T>, work.features.columns());
        }
        pass->forward(subject.function.network_weights(run), size);
        for (size_t done = 0; done < size; done += width<T>) {
          slot_ = done / width<T>;
          load(rows, from + done, std::min(width<T>, size - done)), use();
        }
      }
    }
    for (; from < to; from += width<T>) {
      const size_t size = std::min(width<T>, to - from);
      look(rows, from, size), load(rows, from, size), use();
    }
  }

  /// Some of a network's units, for the rows that are loaded.
  const V* units(size_t from, size_t size, V* out) const {
    pass_->get_units(slot_, from, size, out);
    return out;
  }

  Bits lanes() const { return first_lanes(count); }

  /// One more number of each row, which must be finite; 0 in the lanes that have no row.
  V column(const Matrix& matrix, const char* name, size_t which = 0) {
    numbers_[which].next(matrix, run, first);
    const V values = only(mask<T>(lanes()), numbers_[which][0]);
    for_each_lane(bits(~finite(values)), [&](size_t lane) {
      refuse(name, " must be finite, got ", matrix(run, first + lane, 0), " in row ", first + lane);
    });
    return values;
  }

  void require_allowed_actions() const {
    if (!masked) return;
    for_each_choice([&](size_t k, Mask<T> taken) {
      for_each_lane(lanes() & bits(taken & (allowed[k] == T(0))), [&](size_t lane) {
        refuse("actions must be allowed by mask, but that of row ", first + lane, " is not");
      });
    });
  }

  /// Calls f(k, the lanes whose action takes choice k), for the choices of all parts end to end.
  void for_each_choice(auto f) const {
    for (size_t i = 0, k = 0; i < action.size(); ++i) {
      for (size_t a = 0; a < subject.action_inputs.counts[i]; ++a) f(k++, action[i] == T(a));
    }
  }

  /// Begins a sum of the gradients of this many rows.
  void clear_gradient(size_t rows) {
    if (network_pass()) return pass_->clear(rows);
    if (!sum_) sum_.emplace(subject.function.basis(), subject.outputs());
    sum_->clear(rows);
  }

  const std::vector<double>& gradient() {
    if (!pass_) return sum_->total();
    widened_.assign(pass_->sum(), pass_->sum() + subject.weights());
    return widened_;
  }

  /// The same in T, for the caller to overwrite.
  T* take_gradient() { return pass_ ? pass_->sum() : sum_->take(); }

  const Subject<T>& subject;
  Workspace<T> work;
  std::unique_ptr<Policy<T>> policy;
  Feed<T> observation, action, allowed;
  Buffer<V> results;
  Feed<T> slopes;
  const Unpacker<T> unpacker;
  Random<T> random;
  size_t run = 0, first = 0, count = 0;
  bool masked = false;

 private:
  /// Null for a linear model.
  NetworkPass<T>* network_pass() {
    if (const auto& network = subject.function.network(); network && !pass_) {
      pass_ = std::make_unique<NetworkPass<T>>(*network);
      work.features.squared_norm =
          V(T(std::ranges::max(subject.function.basis().shape.hidden.sizes)));
    }
    return pass_.get();
  }

  [[gnu::noinline]] void load_mask(const Rows& rows) {
    allowed.next(rows.mask, run, first);
    Mask<T> empty(false), odd(false);
    const V* flag = allowed.data();
    for (size_t choices : subject.action_inputs.counts) {
      Mask<T> some(false);
      for (; choices > 0; --choices, ++flag) {
        some = some | (*flag == T(1));
        odd = odd | ((*flag != T(1)) & (*flag != T(0)));
      }
      empty = empty | ~some;
    }
    for_each_lane(lanes() & bits(odd | empty), [&](size_t lane) {
      refuse(bits(odd) & bit(lane) ? "mask must hold only True and False, or 1 and 0"
                                   : "mask must allow at least one action",
             ", and in row ", first + lane, " it does not");
    });
  }

  Feed<T> numbers_[2] = {Feed<T>(1), Feed<T>(1)};
  std::optional<GradientSum<T>> sum_;
  std::unique_ptr<NetworkPass<T>> pass_;
  size_t slot_ = 0;
  std::vector<double> widened_;
  Buffer<V> products_;
};

}  // namespace eligo
