#pragma once

#include <memory>
#include <vector>

#include "simd/buffer.hpp"
#include "simd/random.hpp"

namespace eligo {

enum class Use {
  reading,   ///< Gradients have all of `rows`.
  learning,  ///< Gradients have the rows that are stored.
  guided,    ///< The same for the automatic step size: they may be natural ones, with a `pull`.
};

/// One part of a continuous action: the policy's u stands for centre + radius·u, which the
/// environment gets clipped to [low, high].
struct ActionRange {
  double centre, radius, low, high;
};

template <class T>
struct Best {
  Lanes<T> value, action;
};

/// The first of the allowed actions with the greatest value.
template <class T>
Best<T> greatest(const Lanes<T>* values, const Lanes<T>* allowed, size_t choices) {
  Best<T> best{Lanes<T>(-std::numeric_limits<T>::infinity()), Lanes<T>(0)};
  for (size_t a = 0; a < choices; ++a) {
    Mask<T> better = values[a] > best.value;
    if (allowed) better = better & (allowed[a] != T(0));
    assign(better, best.value, values[a]), assign(better, best.action, T(a));
  }
  return best;
}

/// The fourth stage: from a model's outputs to a distribution over actions, one per lane.
/// Gradients are with respect to those outputs; the model takes them on to its weights.
template <class T>
class alignas(cache_line) Policy {
  using V = Lanes<T>;

 public:
  Policy(size_t outputs, size_t parts, size_t choice_count)
      : output_size(outputs), action_size(parts), choices(choice_count) {}
  virtual ~Policy() = default;

  virtual std::unique_ptr<Policy> another(Use use) const = 0;

  /// Sets the distribution that the other members speak of. Returns the lanes where there is one.
  /// `allowed` is null, or has a vector per choice that is 0 where that choice is masked.
  virtual Mask<T> observe(const V* outputs, const V* allowed) = 0;
  virtual void sample(Random<T>& random, Mask<T> which, V* action) const = 0;
  virtual void mode(V* action) const = 0;
  /// The action in the environment's units, and as it gets it if `clipped`.
  virtual const V* command(const V* action, bool /*clipped*/ = true) { return action; }
  /// From the environment's units, in place.
  virtual void adopt(V* /*action*/) const {}

  virtual V log_probability(const V* action) const = 0;
  virtual V entropy() const = 0;
  /// How far the outputs may move, relative to the usual, for the same change in the distribution.
  virtual V leeway() const { return V(1); }
  /// One vector per row of weights: the probabilities, or the means and then the deviations.
  virtual void parameters(V* out) const = 0;

  /// out = weight·∇ ln π(action)
  virtual void score(const V* action, V weight, V* out) const = 0;
  /// out += weight·∇H
  virtual void add_entropy_gradient(V weight, V* out) const = 0;
  /// out += Σ slope·∇(a probability or a mean), for one slope per choice or per part.
  virtual void add_gradient_through(const V* slopes, V* out) const = 0;

  virtual bool pulls() const { return false; }
  /// out += weight·(the way from the outputs back to where they should stay)
  virtual void add_pull(V /*weight*/, V* /*out*/) const {}

  /// The rows of weights that users see, whether or not all are stored.
  size_t rows() const { return choices ? choices : output_size; }

  const size_t output_size, action_size, choices;  ///< `choices` is 0 for continuous actions.

  /// For a policy that acts on values: how far each lane explores, and how far each run now does.
  V exploration = V(0);
  std::shared_ptr<std::vector<double>> exploration_of_runs;

  /// Makes all the lanes stand for one run.
  void serve(size_t run) {
    if (exploration_of_runs) exploration = V(static_cast<T>((*exploration_of_runs)[run]));
  }
};

}  // namespace eligo
