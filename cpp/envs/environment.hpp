#pragma once

#include <memory>

#include "simd/buffer.hpp"
#include "simd/random.hpp"

namespace eligo {

inline constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

template <class T>
struct Outcome {
  Lanes<T> reward;
  Mask<T> terminated;
  Mask<T> truncated = Mask<T>(false);
};

struct EnvironmentShape {
  /// The inputs, of which a discrete one is its index, and then the `masks`.
  size_t observation_size;
  size_t copies;       ///< How many lanes can run at once.
  int64_t time_limit;  ///< For `Rollout` to apply; `unlimited` if there is none to apply.
  bool always_ends;    ///< Whether some time limit, this one or its own, ends every episode.
  bool native;         ///< Whether it may run on any thread, without Python.
  size_t masks = 0;    ///< If masked, a number for each choice: 1 if it is allowed, or 0.
};

/// Thrown where one lane has failed, and the others are as they were before the call.
struct LaneFailure {
  size_t lane;
};

/// The first stage: one copy of an environment per lane. Lanes outside `which` are left untouched.
template <class T>
class alignas(cache_line) Environment {
 public:
  explicit Environment(EnvironmentShape of) : shape(of) {}
  virtual ~Environment() = default;

  /// More copies of the same task, yet to be seeded and reset.
  virtual std::unique_ptr<Environment> another() const = 0;
  virtual void seed(size_t lane, Key key) = 0;
  virtual void reset(Mask<T> which, Lanes<T>* observation) = 0;
  virtual Outcome<T> step(const Lanes<T>* action, Mask<T> which, Lanes<T>* observation) = 0;
  virtual void transfer(const Transfer& state) = 0;

  const EnvironmentShape shape;
};

}  // namespace eligo
