#include "bindings/core/bindings.hpp"
#include "online/actor_critic.hpp"
#include "online/all_actions.hpp"
#include "online/learner.hpp"
#include "online/n_step_actor_critic.hpp"
#include "online/reinforce.hpp"
#include "online/sarsa.hpp"

namespace eligo {
namespace {

template <class T>
auto with_algorithm(const std::string& name, auto use) {
  if (name == "actor_critic") return use(std::type_identity<ActorCritic<T>>{});
  if (name == "all_actions") return use(std::type_identity<AllActions<T>>{});
  if (name == "n_step_actor_critic") return use(std::type_identity<NStepActorCritic<T>>{});
  if (name == "reinforce") return use(std::type_identity<Reinforce<T>>{});
  if (name == "sarsa") return use(std::type_identity<Sarsa<T>>{});
  throw std::invalid_argument("there is no online learner called " + name);
}

}  // namespace

template <class T>
void bind_learners(py::module_& module) {
  using L = Learner<T>;

  bind_class<L, Runs>(module, "Learner")
      .def(py::init([](const std::string& algorithm, std::shared_ptr<Environment<T>> environment,
                       std::shared_ptr<Policy<T>> policy, std::shared_ptr<Basis<T>> actor_basis,
                       std::shared_ptr<Basis<T>> critic_basis, const py::dict& settings,
                       const Streams& streams, size_t threads, const py::function& require_memory) {
        const auto numbers = [&](const char* name) { return Array<double>(settings[name]); };
        const auto step_size = [&](const char* name) {
          return StepSizeSettings{to_structs<Schedule, 4>(numbers(name)),
                                  settings["automatic"].contains(name)};
        };
        Plan<T> plan{environment,
                     policy,
                     actor_basis,
                     critic_basis,
                     to_vector(numbers("gamma")),
                     to_vector(numbers("lam")),
                     to_vector(numbers("entropy")),
                     step_size("actor_lr"),
                     step_size("critic_lr"),
                     {},
                     settings["n_step"].cast<size_t>(),
                     settings["discount_gradient"].cast<bool>(),
                     to_keys(streams)};
        if (settings.contains("reward_lr")) plan.reward_lr = step_size("reward_lr");
        if (settings.contains("exploration")) {
          plan.exploration = step_size("exploration");
          plan.backup = Backup(settings["backup"].cast<int>());
        }
        return with_algorithm<T>(algorithm, [&]<class A>(std::type_identity<A> kind) {
          require_memory(L::bytes(plan, A::needs));
          return std::make_shared<L>(kind, plan, threads);
        });
      }))
      .def("actor", &L::actor)
      .def("critic", &L::critic);
}

template void bind_learners<float>(py::module_&);
template void bind_learners<double>(py::module_&);

}  // namespace eligo
