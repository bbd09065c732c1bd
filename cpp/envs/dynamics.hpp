// The contract for a native environment. It is a struct template over the scalar type, with
//
//   static constexpr size_t observation_size, action_size;
//   using State = std::array<Lanes<T>, N>;
//   explicit Dynamics(const Arguments&);
//   State reset(auto& uniform) const;      // uniform() draws from [0, 1), in Gymnasium's order
//   Outcome<T> step(State&, const Lanes<T>* action, auto& uniform) const;
//   std::array<Lanes<T>, observation_size> observe(const State&) const;
//
// and one line in registry.hpp. Only the results in `uniform.lanes` are used. With continuous
// actions, a member `float32_actions` is told their precision, which NumPy's arithmetic follows.
#pragma once

#include <array>
#include <map>
#include <string>

#include "envs/environment.hpp"
#include "envs/finite_model.hpp"
#include "simd/math.hpp"

namespace eligo {

/// The keywords of the environment's constructor in Gymnasium, and the options of its `reset`.
class Arguments {
 public:
  Arguments(std::map<std::string, double> values, std::shared_ptr<const FiniteModel> finite)
      : model(std::move(finite)), values_(std::move(values)) {}

  double get(const std::string& name, double fallback) const {
    const auto found = values_.find(name);
    return found == values_.end() ? fallback : found->second;
  }

  std::shared_ptr<const FiniteModel> model;  ///< For `Finite` only.

 private:
  std::map<std::string, double> values_;
};

/// A range of starting values.
template <class T>
struct Interval {
  T low, span;

  Interval(double from, double to) : low(T(from)), span(T(to - from)) {}
  Interval(const Arguments& options, double from, double to)
      : Interval(options.get("low", from), options.get("high", to)) {}

  Lanes<T> draw(auto& uniform) const { return low + span * uniform(); }
};

}  // namespace eligo
