#pragma once

#include <memory>

#include "simd/buffer.hpp"
#include "simd/random.hpp"

namespace eligo {

/// The fourth stage: from a model's outputs to a distribution over actions, one per lane.
/// Gradients are with respect to those outputs; the model takes them on to its weights.
template <class T>
class alignas(cache_line) Policy {
  using V = Lanes<T>;

 public:
  Policy(size_t outputs, size_t parts)
      : output_size(outputs), action_size(parts) {}
  virtual ~Policy() = default;

  /// A policy of the same kind. A `guided` one is for the automatic step size: its gradients may
  /// be natural ones, and its `pull` may keep it exploring.
  virtual std::unique_ptr<Policy> another(bool guided) const = 0;

  /// Sets the distribution that the other members speak of. Returns the lanes where there is one.
  virtual Mask<T> observe(const V* outputs) = 0;
  virtual void sample(Random<T>& random, Mask<T> which, V* action) const = 0;
  virtual void mode(V* action) const = 0;
  /// The action as the environment gets it.
  virtual const V* command(const V* action) = 0;

  /// out = weight·∇ ln π(action)
  virtual void score(const V* action, V weight, V* out) const = 0;
  /// out += weight·∇H
  virtual void add_entropy_gradient(V weight, V* out) const = 0;

  virtual bool pulls() const { return false; }
  /// out += weight·(the way from the outputs back to where they should stay)
  virtual void add_pull(V /*weight*/, V* /*out*/) const {}

  const size_t output_size, action_size;
};

}  // namespace eligo
