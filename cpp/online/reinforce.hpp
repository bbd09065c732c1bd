#pragma once

#include "online/block.hpp"
#include "online/tape.hpp"

namespace eligo {

/// REINFORCE, with a baseline if there is a critic (Sutton and Barto, sections 13.3 and 13.4).
///
/// Episodes end at different times in different lanes. So at each tick a lane either takes a step
/// and records it, or learns from the next step of the episode that it has finished. Both need the
/// policy at one observation, and no lane waits for another.
template <class T>
class Reinforce final : public Block<T> {
  using V = Lanes<T>;
  using Base = Block<T>;
  using Base::action_, Base::actor_, Base::actor_lr_, Base::clock_, Base::critic_, Base::critic_lr_,
      Base::gamma_, Base::importance_, Base::policy_, Base::random_, Base::rollout_;

 public:
  static constexpr bool traced = false;

  Reinforce(const Plan<T>& plan, size_t first_run, size_t runs)
      : Base(plan, first_run, runs, traced),
        tape_(rollout_.shape().observation_size, action_.size(), runs) {}

  void transfer(const Transfer& state) override {
    Base::transfer(state);
    tape_.transfer(state.within("tape"));
  }

 private:
  Bits busy() const { return rollout_.running() | tape_.replaying(); }

  [[gnu::flatten]] bool run(int64_t ticks) override {
    tape_.clear(rollout_.restart(rollout_.running()) & ~tape_.replaying());
    if (busy()) this->look(tape_.cue(rollout_.observation(), action_.data()), busy());
    for (; ticks > 0 && busy(); --ticks) {
      // A lane's next episode is made ready while it learns from its last.
      rollout_.restart(rollout_.running());
      Bits lanes = keep_sound(busy(), policy_->observe(actor_.outputs()));
      const Mask<T> acting = mask<T>(lanes & ~tape_.replaying());
      const Mask<T> learning = mask<T>(lanes & tape_.replaying());

      policy_->sample(random_, acting, action_.data());
      const Outcome<T> outcome = this->act(acting);
      const Mask<T> sound = learn(learning);
      tape_.move_on(lanes, action_.data(), outcome.reward);
      const Bits ended = this->count(outcome, acting);
      for_each_lane(ended, [&](size_t lane) { tape_.rewind(lane, at(gamma_, lane)); });
      assign(mask<T>(ended), importance_, V(1));

      lanes = keep_sound(lanes, sound | acting);
      this->advance(V(0), tape_.cue(rollout_.observation(), action_.data()), lanes);
    }
    return busy();
  }

  /// δ = G − v(S), w += α·δ·∇v(S) and θ += α·I·δ·∇ ln π(A|S), to be added by `advance`.
  Mask<T> learn(Mask<T> which) {
    V delta = tape_.returns(), critic_step(0);
    if (critic_.model) {
      delta -= critic_.value();
      critic_step = critic_lr_.next(clock_, critic_.squared_norm(), V(1), which) * delta;
      critic_.direct()[0] = only(which, critic_step);
    }
    const V actor_lr = actor_lr_.next(clock_, actor_.squared_norm(), V(1), which);
    const V actor_step = actor_lr * importance_ * this->for_actor(delta, which);
    policy_->score(action_.data(), only(which, actor_step), actor_.direct());
    this->add_direct_terms(only(which, actor_lr));
    assign(which, importance_, importance_ * this->importance_decay_);
    clock_.tick(which);
    return finite(critic_step) & finite(actor_step);
  }

  Bits keep_sound(Bits lanes, Mask<T> sound) {
    const Bits kept = Base::keep_sound(lanes, sound);
    tape_.clear(lanes & ~kept);
    return kept;
  }

  Tape<T> tape_;
};

}  // namespace eligo
