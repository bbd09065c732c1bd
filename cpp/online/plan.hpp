#pragma once

#include <optional>

#include "envs/environment.hpp"
#include "models/model.hpp"
#include "online/step_sizes.hpp"
#include "policies/policy.hpp"

namespace eligo {

/// What an algorithm asks of the stages.
struct Needs {
  bool traces = false, whole_episodes = false, action_values = false;
};

/// The value of S′ in a target.
enum class Backup {
  sampled,   ///< q(S′, A′): Sarsa (Sutton and Barto, sections 10.1 and 12.7).
  expected,  ///< Σ π(a|S′)·q(S′, a): Expected Sarsa (section 6.6).
  greatest,  ///< max q(S′, a): Watkins's Q(λ), whose trace an exploring action cuts
             ///< (section 12.10).
};

/// All that makes an online learner. The vectors have one entry per run.
template <class T>
struct Plan {
  std::shared_ptr<const Environment<T>> environment;
  std::shared_ptr<const Policy<T>> policy;
  /// The critic's may be the same object, or null for no critic.
  std::shared_ptr<const Basis<T>> actor_basis, critic_basis;
  std::vector<double> gamma, lambda, entropy;
  StepSizeSettings actor_lr, critic_lr;
  std::optional<StepSizeSettings> reward_lr;  ///< For a continuing task.
  size_t n_step;
  bool discount_gradient;
  Keys keys;
  std::optional<StepSizeSettings> exploration = {};  ///< ε or a temperature, for a value learner.
  Backup backup = Backup::sampled;

  size_t runs() const { return gamma.size(); }
  size_t critic_outputs(Needs needs) const { return needs.action_values ? policy->choices : 1; }

  /// The actor's model, which also serves the critic if it can, and then any other.
  std::vector<std::pair<std::shared_ptr<const Basis<T>>, ModelShape>> models(Needs needs) const {
    const ModelShape actor{policy->output_size, needs.traces, !needs.traces};
    const ModelShape critic{critic_outputs(needs), needs.traces, !needs.traces, true,
                            critic_lr.automatic};
    if (!critic_basis) return {{actor_basis, needs.action_values ? critic : actor}};
    if (critic_basis != actor_basis || actor_basis->shape.one_row()) {
      return {{actor_basis, actor}, {critic_basis, critic}};
    }
    return {{actor_basis, {actor.outputs + critic.outputs, actor.traced, actor.direct}}};
  }
};

}  // namespace eligo
