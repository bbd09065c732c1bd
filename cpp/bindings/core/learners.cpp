#include "bindings/core/bindings.hpp"
#include "online/actor_critic.hpp"
#include "online/learner.hpp"
#include "online/reinforce.hpp"

namespace eligo {
namespace {

py::dict to_dict(const State& state) {
  py::dict arrays;
  for (const auto& [name, field] : state) {
    std::visit([&](const auto& values) { arrays[py::str(name)] = to_array(values); }, field);
  }
  return arrays;
}

State to_state(const py::dict& arrays) {
  State state;
  for (const auto& [name, array] : arrays) {
    Field& field = state[py::str(name)];
    const auto take = [&]<class U>(U) {
      if (py::isinstance<Array<U>>(array)) field = to_vector(array.template cast<Array<U>>());
    };
    take(float{}), take(double{}), take(int64_t{});
  }
  return state;
}

/// An array of f(block, lane) for every run.
template <class T, class F>
auto per_run(F f) {
  return [f](Learner<T>& learner) {
    Array<std::invoke_result_t<F, Block<T>&, size_t>> values(py::ssize_t(learner.runs()));
    auto* out = values.mutable_data();
    for (size_t run = 0; run < learner.runs(); ++run) {
      out[run] = f(learner.block(run), learner.lane(run));
    }
    return values;
  };
}

}  // namespace

template <class T>
void bind_learners(py::module_& module) {
  using L = Learner<T>;
  using Numbers = const Array<double>&;

  module.def("run_bytes", &L::run_bytes);

  bind_class<L>(module, "Learner")
      .def(
          py::init([](const std::string& algorithm, std::shared_ptr<Environment<T>> environment,
                      std::shared_ptr<Policy<T>> policy, std::shared_ptr<Basis<T>> actor_basis,
                      std::shared_ptr<Basis<T>> critic_basis, Numbers gamma, Numbers lambda,
                      Numbers entropy, Numbers actor_lr, bool automatic_actor, Numbers critic_lr,
                      bool automatic_critic, bool discount_gradient, uint64_t key, size_t threads) {
            const Plan<T> plan{environment,
                               policy,
                               actor_basis,
                               critic_basis,
                               to_vector(gamma),
                               to_vector(lambda),
                               to_vector(entropy),
                               {to_structs<Schedule, 4>(actor_lr), automatic_actor},
                               {to_structs<Schedule, 4>(critic_lr), automatic_critic},
                               discount_gradient,
                               Key{key}};
            if (algorithm == "reinforce") {
              return std::make_shared<L>(std::type_identity<Reinforce<T>>{}, plan, threads);
            }
            return std::make_shared<L>(std::type_identity<ActorCritic<T>>{}, plan, threads);
          }))
      .def("actor", &L::actor)
      .def("critic", &L::critic)
      .def("start", &L::start)
      .def("work",
           [](L& learner, std::optional<int64_t> steps, std::optional<int64_t> episodes,
              std::optional<double> target, int64_t ticks, size_t threads) {
             return without_gil(learner.native(), [&] {
               return learner.work({steps, episodes, target}, ticks, threads);
             });
           })
      .def("steps", per_run<T>([](Block<T>& b, size_t lane) { return b.rollout().steps(lane); }))
      .def("steps_at_start",
           per_run<T>([](Block<T>& b, size_t lane) { return b.steps_at_start(lane); }))
      .def("episodes", per_run<T>([](Block<T>& b, size_t lane) { return b.log(lane).count(); }))
      .def("diverged", per_run<T>([](Block<T>& b, size_t lane) { return b.diverged(lane); }))
      .def("recent_returns",
           per_run<T>([](Block<T>& b, size_t lane) { return b.log(lane).recent_mean(); }))
      .def("returns_so_far",
           per_run<T>([](Block<T>& b, size_t lane) { return b.rollout().return_so_far(lane); }))
      .def("log",
           [](L& learner, size_t run) {
             State state;
             const size_t lane = learner.lane(run);
             learner.block(run).log(lane).transfer({state, Transfer::save, lane});
             return to_dict(state);
           })
      .def("get_state",
           [](L& learner, size_t run) {
             State state;
             learner.block(run).transfer({state, Transfer::save, learner.lane(run)});
             return to_dict(state);
           })
      .def("set_state", [](L& learner, size_t run, const py::dict& arrays) {
        State state = to_state(arrays);
        learner.block(run).transfer({state, Transfer::load, learner.lane(run)});
      });
}

template void bind_learners<float>(py::module_&);
template void bind_learners<double>(py::module_&);

}  // namespace eligo
