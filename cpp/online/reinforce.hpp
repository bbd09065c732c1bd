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
  using Base::action_, Base::actor_, Base::gamma_, Base::importance_, Base::policy_, Base::random_,
      Base::rollout_;

 public:
  static constexpr Needs needs{.whole_episodes = true};

  Reinforce(const Plan<T>& plan, size_t first_run, size_t runs)
      : Base(plan, first_run, runs, needs),
        tape_(rollout_.shape().observation_size, action_.size(), runs, false) {}

  void transfer(const Transfer& state) override {
    Base::transfer(state);
    tape_.transfer(state.within("tape"));
  }

 private:
  Bits busy() const { return rollout_.running() | tape_.replaying(); }

  [[gnu::flatten]] bool run(int64_t ticks) override {
    tape_.clear(rollout_.restart(rollout_.running()) & ~tape_.replaying());
    const V* cued = tape_.cue(rollout_.observation(), action_.data());
    if (busy()) this->look(cued, busy());
    for (; ticks > 0 && busy(); --ticks) {
      // A lane's next episode is made ready while it learns from its last.
      rollout_.restart(rollout_.running());
      Bits lanes = keep_sound(busy(), this->observe(cued));
      const Mask<T> acting = mask<T>(lanes & ~tape_.replaying());
      const Mask<T> learning = mask<T>(lanes & tape_.replaying());

      policy_->sample(random_, acting, action_.data());
      const Outcome<T> outcome = this->act(acting);
      const Mask<T> sound = this->learn_toward(tape_.returns(), action_.data(), learning);
      tape_.move_on(lanes, action_.data(), outcome.reward);
      const Bits ended = this->count(outcome, acting);
      for_each_lane(ended, [&](size_t lane) { tape_.rewind(lane, at(gamma_, lane)); });
      assign(mask<T>(ended), importance_, V(1));

      lanes = keep_sound(lanes, sound | acting);
      this->advance(V(0), tape_.cue(rollout_.observation(), action_.data()), lanes);
    }
    return busy();
  }

  Bits keep_sound(Bits lanes, Mask<T> sound) {
    const Bits kept = Base::keep_sound(lanes, sound);
    tape_.clear(lanes & ~kept);
    return kept;
  }

  Tape<T> tape_;
};

}  // namespace eligo
