#pragma once

#include "bindings/core/bindings.hpp"
#include "envs/environment.hpp"
#include "envs/inputs.hpp"
#include "simd/float_mode.hpp"

namespace eligo {

/// What all copies of an environment written in Python have in common.
struct PythonTask {
  py::function make;  ///< Gives a gymnasium.Env, when a copy first needs one.
  Inputs inputs;
  std::vector<py::ssize_t> observation_shape;
  /// The first action of a Discrete space, or else the bounds of a Box, in its shape and dtype.
  std::optional<int64_t> first_action;
  py::array low, high;
  bool has_time_limit;
};

/// A gymnasium.Env as the first stage. It has one copy, so an exception from it interrupts no
/// other run. It needs the GIL, and runs in the caller's floating-point mode.
template <class T>
class PythonEnvironment final : public Environment<T> {
  using V = Lanes<T>;

 public:
  explicit PythonEnvironment(std::shared_ptr<const PythonTask> task)
      : Environment<T>({.observation_size = task->inputs.size(),
                        .copies = 1,
                        .time_limit = unlimited,
                        .always_ends = task->has_time_limit,
                        .native = false}),
        task_(std::move(task)) {
    if (task_->first_action) return;
    low_ = to_vector(Array<double>(task_->low));
    high_ = to_vector(Array<double>(task_->high));
  }

  std::unique_ptr<Environment<T>> another() const override {
    return std::make_unique<PythonEnvironment>(task_);
  }

  void seed(size_t, Key key) override { key_ = key, seeded_ = false; }

  void reset(Mask<T>, V* observation) override {
    const auto mode = FloatMode::callers();
    if (!env_) {
      const py::object env = task_->make();
      step_ = env.attr("step"), env_ = env;
    }
    // Many simulators hand the seed on to something that takes 31 bits at most.
    const py::object seed = seeded_ ? py::object(py::none()) : py::int_(key_.value >> 33);
    steps_ = 0;
    const py::tuple result = unpack(env_.attr("reset")(py::arg("seed") = seed), "reset", 2);
    read(result[0], observation);
    seeded_ = true;
  }

  Outcome<T> step(const V* action, Mask<T> which, V* observation) override {
    if (none(which)) return {V(0), which};
    const auto mode = FloatMode::callers();
    const py::tuple result = unpack(step_(to_python(action)), "step", 5);
    ++steps_;
    const double reward = to_reward(result[1]);
    const bool terminated = py::bool_(result[2]), truncated = py::bool_(result[3]);
    read(result[0], observation);
    return {V(T(reward)), Mask<T>(terminated), Mask<T>(truncated)};
  }

  void transfer(const Transfer& state) override {
    // A copy takes a new seed, or it would play the first episodes over again.
    uint64_t key = seeded_ ? (key_ / 0).value : key_.value;
    state.number("key", key);
    if (state.loading()) seed(0, {key});
  }

 private:
  static py::tuple unpack(const py::object& result, const char* method, size_t size) {
    const bool sequence = py::isinstance<py::tuple>(result) || py::isinstance<py::list>(result);
    if (sequence && py::len(result) == size) return result;
    refuse("env.", method, " must return Gymnasium's ",
           size == 2 ? "(observation, info)" : "(observation, reward, terminated, truncated, info)",
           ", got ", std::string(py::repr(result)));
  }

  py::object to_python(const V* action) const {
    if (task_->first_action) {
      return py::int_(*task_->first_action + static_cast<int64_t>(at(action[0], 0)));
    }
    const py::array& like = task_->low;
    const std::vector<py::ssize_t> axes(like.shape(), like.shape() + like.ndim());
    // The bounds again, since rounding to T may have crossed them.
    const auto fill = [&](auto array) {
      for (size_t i = 0; i < low_.size(); ++i) {
        array.mutable_data()[i] = std::clamp<double>(at(action[i], 0), low_[i], high_[i]);
      }
      return array;
    };
    if (py::isinstance<Array<float>>(like)) return fill(Array<float>(axes));
    return fill(Array<double>(axes)).attr("astype")(like.dtype());
  }

  double to_reward(const py::object& reward) const {
    double value = std::numeric_limits<double>::quiet_NaN();
    if (py::isinstance<py::float_>(reward) || py::isinstance<py::int_>(reward)) {
      value = reward.cast<double>();
    } else if (const auto array = Array<double>::ensure(reward); array && array.size() == 1) {
      value = *array.data();
    }
    if (std::abs(value) <= std::numeric_limits<T>::max()) return value;
    refuse("env's reward must be one finite number, got ", std::string(py::repr(reward)), when());
  }

  void read(const py::object& seen, V* observation) const {
    const auto put = [&](size_t i, double value) {
      observation[i] = V(task_->inputs.template encode<T>(value, i, "env's observation"));
    };
    const auto put_all = [&](const auto& array) {
      const auto& axes = task_->observation_shape;
      if (!array ||
          !std::equal(axes.begin(), axes.end(), array.shape(), array.shape() + array.ndim())) {
        refuse("env's observation must be numbers of shape ",
               std::string(py::repr(py::tuple(py::cast(axes)))), ", as its space says, got ",
               std::string(py::repr(seen)));
      }
      for (size_t i = 0; i < task_->inputs.size(); ++i) put(i, array.data()[i]);
    };
    try {
      if (task_->inputs.states && py::isinstance<py::int_>(seen)) {
        put(0, seen.cast<double>());
      } else if (py::isinstance<Array<float>>(seen)) {
        put_all(py::reinterpret_borrow<Array<float>>(seen));
      } else {
        put_all(Array<double>::ensure(seen));
      }
    } catch (const std::invalid_argument& error) {
      refuse(error.what(), when());
    }
  }

  std::string when() const {
    return steps_ ? " at step " + std::to_string(steps_) + " of an episode" : " from reset";
  }

  std::shared_ptr<const PythonTask> task_;
  std::vector<double> low_, high_;
  py::object env_, step_;
  Key key_{};
  bool seeded_ = false;
  int64_t steps_ = 0;
};

}  // namespace eligo
