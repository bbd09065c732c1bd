#pragma once

#include <optional>

#include "batch/feed.hpp"
#include "models/gradient.hpp"
#include "models/head.hpp"
#include "policies/policy.hpp"
#include "simd/float_mode.hpp"

namespace eligo {

/// The arrays of one call, all with the same rows. Those with no data were not given.
struct Rows {
  Matrix observations, actions, mask;

  size_t count() const { return observations.rows; }

  Rows select(size_t size, const size_t* indices = nullptr) const {
    return {observations.select(size, indices), actions.select(size, indices),
            mask.select(size, indices)};
  }
};

/// A policy or value function of every run, and how to read its arguments.
template <class T>
struct Subject {
  Function<T> function;
  std::shared_ptr<const Policy<T>> policy;  ///< Null for a value function.
  Inputs inputs, action_inputs;

  /// The outputs that users see.
  size_t outputs() const { return policy ? policy->rows() : function.outputs(); }
  size_t weight_rows() const { return function.basis().shape.actions ? 1 : outputs(); }
  size_t weights() const { return weight_rows() * function.features(); }
};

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
        results(of.outputs()) {}

  /// Reads the rows that are next, and forms their features.
  void load(const Rows& rows, size_t of_run, size_t from, size_t size) {
    run = of_run, first = from, count = size;
    observation.next(rows.observations, run, first, count, subject.inputs, "obs");
    if (rows.actions.data) {
      action.next(rows.actions, run, first, count, subject.action_inputs, "actions");
      if (policy) policy->adopt(action.data());
    }
    masked = rows.mask.data;
    if (masked) load_mask(rows);
    subject.function.basis().compute(observation.data(), lanes(), work.features);
  }

  /// Goes on to the outputs, and sets the policy's distribution. Null if it has none.
  const V* try_to_evaluate() {
    const V* outputs = subject.function.read(run, lanes(), work);
    if (!policy) return outputs;
    return lanes() & ~bits(policy->observe(outputs, masked ? allowed.data() : nullptr)) ? nullptr
                                                                                        : outputs;
  }

  const V* evaluate() {
    if (const V* outputs = try_to_evaluate()) return outputs;
    refuse("the policy of run ", run, " has no distribution at obs: its weights are too large");
  }

  /// After `evaluate` for a policy: the coefficients of scale·ψ, or of scale times a value's
  /// gradient.
  V* coefficients(V scale) {
    require_allowed_actions();
    if (policy) {
      policy->score(action.data(), scale, results.data());
    } else {
      for (size_t a = 0; a < results.size(); ++a) {
        results[a] = action.size() ? only(action[0] == T(a), scale) : scale;
      }
    }
    return results.data();
  }

  /// Adds Σ coefficient·∇output to `gradient`, for the rows that are loaded.
  void accumulate(V* coefficients) {
    for (size_t k = 0; k < results.size(); ++k)
      coefficients[k] = only(mask<T>(lanes()), coefficients[k]);
    gradient().add(work.features, count, coefficients);
  }

  /// Calls use() with each vector of rows in [from, to) loaded.
  void visit(const Rows& rows, size_t of_run, size_t from, size_t to, auto use) {
    const auto mode = FloatMode::flushing();
    for (; from < to; from += width<T>)
      load(rows, of_run, from, std::min(width<T>, to - from)), use();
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

  GradientSum<T>& gradient() {
    if (!gradient_) gradient_.emplace(subject.function.basis(), subject.outputs());
    return *gradient_;
  }

  const Subject<T>& subject;
  Workspace<T> work;
  std::unique_ptr<Policy<T>> policy;
  Feed<T> observation, action, allowed;
  Buffer<V> results;
  Random<T> random;
  size_t run = 0, first = 0, count = 0;
  bool masked = false;

 private:
  void load_mask(const Rows& rows) {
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
  std::optional<GradientSum<T>> gradient_;
};

}  // namespace eligo
