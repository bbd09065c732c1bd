#pragma once

#include "online/block.hpp"
#include "online/tape.hpp"

namespace eligo {

/// The one-step update, made n steps late with G_{t:t+n} as its target (Sutton and Barto, sections
/// 7.1 and 13.5). When an episode ends, its lane makes the updates still owed before it acts again.
///
/// Steps are recorded on one tape. Every n steps, they move to another with their returns up to
/// that point, to which those since are added. So a step costs the same whatever n is.
template <class T>
class NStepActorCritic final : public Block<T> {
  using V = Lanes<T>;
  using Base = Block<T>;
  using Base::action_, Base::actor_, Base::average_, Base::critic_, Base::gamma_, Base::importance_,
      Base::policy_, Base::random_, Base::rollout_;

 public:
  static constexpr Needs needs{};

  NStepActorCritic(const Plan<T>& plan, size_t first_run, size_t runs)
      : Base(plan, first_run, runs, needs),
        n_(T(plan.n_step)),
        recent_(rollout_.shape().observation_size, action_.size(), runs, true),
        due_(rollout_.shape().observation_size, action_.size(), runs, true) {}

  void transfer(const Transfer& state) override {
    Base::transfer(state);
    recent_.transfer(state.within("recent"));
    due_.transfer(state.within("due"));
    state.lanes("recent.count", &recorded_);
    state.lanes("recent.return", &recent_return_);
    state.lanes("recent.discount", &recent_discount_);
    state.lanes("owed", &owed_);
    state.flag("terminated", terminated_);
    state.flag("finishing", finishing_);
    // A lane would otherwise replay steps that its tapes do not have.
    const size_t lane = state.lane(), recent = recent_.length(lane), due = due_.length(lane);
    const bool counted = at(recorded_, lane) == T(recent) && T(recent) < n_;
    state.require(counted && !(recent_.replaying() & bit(lane)), "recent");
    state.require((due == 0 || (due_.replaying() & bit(lane))) && T(due) < n_, "due");
    state.require(at(owed_, lane) == T(recent + due), "owed");
    state.require(recent + due > 0 || !(finishing_ & bit(lane)), "finishing");
  }

 private:
  Bits busy() const { return rollout_.running() | finishing_; }

  [[gnu::flatten]] bool run(int64_t ticks) override {
    Bits unseen = busy();
    for (; ticks > 0 && busy(); --ticks) {
      if (const Bits starting = rollout_.restart(rollout_.running() & ~finishing_)) {
        recent_.clear(starting), due_.clear(starting), forget_recent(mask<T>(starting));
        assign(mask<T>(starting), owed_, V(0));
        assign(mask<T>(starting), importance_, V(1));
        unseen |= starting;
      }
      if (unseen) this->look(rollout_.observation(), std::exchange(unseen, 0));
      const Bits lanes = keep_sound(busy(), this->observe());
      take_step(lanes & ~finishing_);
      this->look(rollout_.observation(), lanes);

      const Bits ready = lanes & ~due_.replaying() & (finishing_ | bits(recorded_ == n_));
      if (ready) {
        for_each_lane(ready, [&](size_t lane) { due_.take_over(lane, recent_, at(gamma_, lane)); });
        forget_recent(mask<T>(ready));
      }
      if (const Bits learning = lanes & due_.replaying()) learn(learning);
      finishing_ &= bits(owed_ > T(0));
    }
    return busy();
  }

  void take_step(Bits lanes) {
    const Mask<T> which = mask<T>(lanes);
    policy_->sample(random_, which, action_.data());
    recent_.hold(rollout_.observation());
    const Outcome<T> outcome = this->act(which);
    recent_.move_on(lanes, action_.data(), outcome.reward);
    assign(which, recent_return_, fma(recent_discount_, outcome.reward, recent_return_));
    assign(which, recent_discount_, recent_discount_ * gamma_);
    recorded_ += only(which, T(1)), owed_ += only(which, T(1));
    terminated_ = (terminated_ & ~lanes) | (bits(outcome.terminated) & lanes);
    finishing_ |= this->count(outcome, which);
  }

  /// The update of the oldest step that is owed one.
  void learn(Bits lanes) {
    const Mask<T> which = mask<T>(lanes);
    const V* step = due_.read();
    const V ahead = only(~mask<T>(terminated_), recent_discount_ * critic_.value());
    V target = fma(due_.discounts(), recent_return_ + ahead, due_.returns());
    if (average_) target = fnma(owed_, average_->estimate(), target);

    this->turn();
    this->look(step, lanes);
    const Mask<T> distributed = this->observe(step);
    const Mask<T> sound =
        this->learn_toward(target, step + rollout_.shape().observation_size, which);
    this->turn();
    this->settle(keep_sound(lanes, sound & distributed));
    due_.pass(lanes);
    owed_ -= only(which, T(1));
  }

  void forget_recent(Mask<T> which) {
    assign(which, recorded_, V(0)), assign(which, recent_return_, V(0));
    assign(which, recent_discount_, V(1));
  }

  Bits keep_sound(Bits lanes, Mask<T> sound) {
    const Bits kept = Base::keep_sound(lanes, sound);
    finishing_ &= kept | ~lanes;
    return kept;
  }

  const T n_;
  Tape<T> recent_, due_;
  V recorded_ = V(0), recent_return_ = V(0), recent_discount_ = V(1);
  V owed_ = V(0);  ///< The steps that have been taken and not yet learned from.
  Bits terminated_ = 0, finishing_ = 0;
};

}  // namespace eligo
