#pragma once

#include "bindings/core/action_space.hpp"
#include "envs/environment.hpp"
#include "envs/inputs.hpp"
#include "simd/float_mode.hpp"

namespace eligo {

/// What all copies of an environment written in Python have in common.
struct PythonTask {
  py::function make;  ///< Gives a gymnasium.Env, when a copy first needs one.
  Inputs inputs;
  /// The arrays that an observation is made of. Each step of a path is a key, or a function.
  struct Leaf {
    py::tuple path;
    std::string name;
    std::vector<py::ssize_t> shape;
  };
  std::vector<Leaf> leaves;
  ActionSpace actions;
  std::vector<size_t> masks;  ///< If it is masked, the choices of each part of an action.
  bool has_time_limit;

  size_t mask_size() const { return std::reduce(masks.begin(), masks.end()); }
};

/// A gymnasium.Env as the first stage. It has one copy, so an exception from it interrupts no
/// other run. It needs the GIL, and runs in the caller's floating-point mode.
template <class T>
class PythonEnvironment final : public Environment<T> {
  using V = Lanes<T>;

 public:
  explicit PythonEnvironment(std::shared_ptr<const PythonTask> task)
      : Environment<T>({.observation_size = task->inputs.size() + task->mask_size(),
                        .copies = 1,
                        .time_limit = unlimited,
                        .always_ends = task->has_time_limit,
                        .native = false,
                        .masks = task->mask_size()}),
        task_(std::move(task)) {}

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
    if (this->shape.masks) read_mask(result[1], false, observation);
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
    if (this->shape.masks) read_mask(result[4], terminated || truncated, observation);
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
           ", not the old Gym's, got ", show(result));
  }

  static std::string show(py::handle value) {
    return py::module_::import("reprlib").attr("repr")(value).cast<std::string>();
  }

  py::object to_python(const V* action) const {
    const ActionSpace& space = task_->actions;
    if (space.discrete && space.shape.empty()) {
      return py::int_(static_cast<int64_t>(space.part(at(action[0], 0), 0)));
    }
    return space.typed([&]<class U>(U) {
      Array<U> array = empty<U>(space.shape);
      U* out = array.mutable_data();
      for (size_t i = 0; i < space.low.size(); ++i) out[i] = U(space.part(at(action[i], 0), i));
      return array;
    });
  }

  double to_reward(const py::object& reward) const {
    double value = std::numeric_limits<double>::quiet_NaN();
    if (py::isinstance<py::float_>(reward) || py::isinstance<py::int_>(reward)) {
      value = reward.cast<double>();
    } else if (const auto array = Array<double>::ensure(reward); array && array.size() == 1) {
      value = *array.data();
    }
    if (std::abs(value) <= std::numeric_limits<T>::max()) return value;
    refuse("env's reward must be one finite number, got ", show(reward), when());
  }

  void read(const py::object& whole, V* observation) const {
    size_t i = 0;
    const auto put = [&](double value) {
      observation[i] = V(task_->inputs.template encode<T>(value, i, "env's observation"));
      ++i;
    };
    try {
      for (const auto& leaf : task_->leaves) {
        const py::object seen = follow(whole, leaf);
        const auto put_all = [&](const auto& array) {
          if (!array || !std::equal(leaf.shape.begin(), leaf.shape.end(), array.shape(),
                                    array.shape() + array.ndim())) {
            refuse("env's observation", leaf.name, " must be numbers of shape ",
                   show(py::tuple(py::cast(leaf.shape))), ", as its space says, got ", show(seen));
          }
          std::for_each_n(array.data(), array.size(), put);
        };
        if (leaf.shape.empty() && py::isinstance<py::int_>(seen)) {
          put(seen.cast<double>());
        } else if (py::isinstance<Array<float>>(seen)) {
          put_all(py::reinterpret_borrow<Array<float>>(seen));
        } else {
          put_all(Array<double>::ensure(seen));
        }
      }
    } catch (const std::invalid_argument& error) {
      refuse(error.what(), when());
    }
  }

  static py::object follow(const py::object& whole, const PythonTask::Leaf& leaf) {
    py::object seen = whole;
    try {
      for (py::handle key : leaf.path) seen = PyCallable_Check(key.ptr()) ? key(seen) : seen[key];
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) throw;
      refuse("env's observation must have a part ", leaf.name, " as its space says, got ",
             show(whole));
    }
    return seen;
  }

  /// Nothing is chosen after an episode's end, so there a mask that is empty or missing will do.
  void read_mask(const py::object& info, bool ended, V* observation) const {
    V* allowed = observation + task_->inputs.size();
    py::object given =
        py::isinstance<py::dict>(info) ? info.attr("get")("action_mask") : py::none();
    if (given.is_none() && env_.attr("has_wrapper_attr")("action_masks").template cast<bool>()) {
      given = env_.attr("get_wrapper_attr")("action_masks")();
    }
    if (given.is_none()) {
      if (ended) return static_cast<void>(std::fill_n(allowed, this->shape.masks, V(1)));
      refuse("masked=True needs info['action_mask'] or env.action_masks(), and got neither",
             when());
    }
    // Gymnasium writes the mask of a MultiDiscrete space as a tuple, with an array for each part.
    if (task_->masks.size() > 1 && py::isinstance<py::tuple>(given) && py::len(given)) {
      given = py::module_::import("numpy").attr("hstack")(given);
    }
    const auto array = Array<double>::ensure(given);
    const auto is_flag = [](double x) { return x == 0 || x == 1; };
    if (!array || static_cast<size_t>(array.size()) != this->shape.masks ||
        !std::all_of(array.data(), array.data() + array.size(), is_flag)) {
      refuse("env's action mask must be ", this->shape.masks, " times True or False, got ",
             show(given), when());
    }
    const double* flags = array.data();
    for (size_t choices : task_->masks) {
      const bool some = std::find(flags, flags + choices, 1) != flags + choices;
      if (!some && !ended) refuse("env's action mask is empty: it allows no action", when());
      for (; choices > 0; --choices) *allowed++ = V(*flags++ || !some);
    }
  }

  std::string when() const {
    return steps_ ? " at step " + std::to_string(steps_) + " of an episode" : " from reset";
  }

  std::shared_ptr<const PythonTask> task_;
  py::object env_, step_;
  Key key_{};
  bool seeded_ = false;
  int64_t steps_ = 0;
};

}  // namespace eligo
