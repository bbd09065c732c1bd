#pragma once

#include <algorithm>
#include <array>

#include "envs/environment.hpp"

namespace eligo {

/// Where whole episodes are needed, one this long with no time limit is taken to have no end.
inline constexpr int64_t endless_episode = 1'000'000;

/// An environment with its episodes in progress: it counts their steps and returns, applies the
/// time limit, and stops each lane when its steps are used up.
///
/// The exact counts are scalars. A step only lowers one vector, the countdown to the next moment
/// at which a lane needs attention.
template <class T>
class Rollout {
  using V = Lanes<T>;

 public:
  explicit Rollout(const Environment<T>& task)
      : environment_(task.another()),
        observation_(task.shape.observation_size),
        inputs_(observation_.size() - task.shape.masks) {}

  const EnvironmentShape& shape() const { return environment_->shape; }
  const V* observation() const { return observation_.data(); }
  /// The masks within an observation, or null if there are none.
  const V* allowed(const V* observation) const {
    return inputs_ < observation_.size() ? observation + inputs_ : nullptr;
  }
  const V* allowed() const { return allowed(observation()); }
  /// The lanes that may take another step.
  Bits running() const { return running_; }
  Bits between_episodes() const { return between_; }
  int64_t steps(size_t lane) const {
    return counts_[lane].checkpoint - static_cast<int64_t>(at(countdown_, lane));
  }
  int64_t episode_steps(size_t lane) const { return steps(lane) - counts_[lane].episode_start; }
  double return_so_far(size_t lane) const { return returns_[lane]; }

  /// The lane's next episode starts afresh, from this key.
  void seed(size_t lane, Key key) {
    environment_->seed(lane, key);
    abandon(lane);
  }

  /// Lets the lane run until it has taken `total` steps in all.
  void allow(size_t lane, int64_t total, bool whole_episodes) {
    counts_[lane].stop = total;
    longest_ = whole_episodes && !shape().always_ends ? endless_episode : unlimited;
    endless_ &= ~bit(lane);
    plan(lane, steps(lane));
  }

  void stop(size_t lane) { running_ &= ~bit(lane); }

  /// Starts an episode in those of the lanes that are between two, and says which they were.
  Bits restart(Bits lanes) {
    lanes &= between_;
    if (lanes) {
      environment_->reset(mask<T>(lanes), observation_.data());
      between_ &= ~lanes;
    }
    return lanes;
  }

  /// One step in the chosen lanes, to be followed by `count`.
  Outcome<T> step(const V* action, Mask<T> which) {
    try {
      return environment_->step(action, which, observation_.data());
    } catch (const LaneFailure& failure) {
      abandon(failure.lane);
      throw;
    } catch (...) {
      // Nobody knows what state the environment is in now.
      for_each_lane(bits(which), [&](size_t lane) { abandon(lane); });
      throw;
    }
  }

  /// Counts that step, and calls finished(lane, return, length) for each episode that it ended.
  void count(const Outcome<T>& outcome, Mask<T> which, auto finished) {
    const V reward = only(which, outcome.reward);
    for (size_t lane = 0; lane < width<T>; ++lane) returns_[lane] += at(reward, lane);
    countdown_ -= only(which, T(1));
    const Mask<T> ended = outcome.terminated | outcome.truncated;
    for_each_lane(bits(which & (ended | (countdown_ == T(0)))), [&](size_t lane) {
      const int64_t now = steps(lane), length = now - counts_[lane].episode_start;
      const double total = returns_[lane];
      const bool over = (bits(ended) & bit(lane)) || length >= shape().time_limit;
      if (over) abandon(lane);
      plan(lane, now);
      if (over) finished(lane, total, length);
    });
  }

  /// Whether that step truncated the lane's episode, at this length: by itself or by the time
  /// limit.
  bool truncates(const Outcome<T>& outcome, size_t lane, int64_t length) const {
    return (bits(outcome.truncated) & bit(lane)) || length >= shape().time_limit;
  }

  /// The lanes that have stopped in an episode with no end in sight.
  Bits endless() const { return endless_; }

  /// The same for a lane that was allowed to run on regardless.
  bool seems_endless(size_t lane) const {
    return episode_steps(lane) >= endless_episode && !shape().always_ends;
  }

  void transfer(const Transfer& state) {
    const size_t lane = state.lane();
    int64_t taken = steps(lane);
    state.count("steps", taken);
    counts_[lane].checkpoint = taken;
    at(countdown_, lane) = 0;
    state.count("episode_start", counts_[lane].episode_start);
    state.require(counts_[lane].episode_start <= taken, "episode_start");
    state.number("return", returns_[lane]);
    state.flag("between_episodes", between_);
    state.lanes("observation", observation_.data(), observation_.size());
    environment_->transfer(state.within("environment"));
    // No state holds what an environment written in Python remembers. An episode that is past the
    // time limit, which was then another, could take no further step.
    const bool over = (between_ & bit(lane)) || episode_steps(lane) >= shape().time_limit;
    if (state.loading() && (over || !shape().native)) abandon(lane);
  }

 private:
  void abandon(size_t lane) {
    between_ |= bit(lane);
    counts_[lane].episode_start = steps(lane);
    returns_[lane] = 0;
  }

  void plan(size_t lane, int64_t now) {
    constexpr int64_t exact_in_float = 1 << 24;
    Counts& counts = counts_[lane];
    const int64_t length = now - counts.episode_start;
    if (length >= longest_ && now < counts.stop) endless_ |= bit(lane);
    const int64_t ahead = std::max<int64_t>(
        0, std::min({counts.stop - now, std::min(shape().time_limit, longest_) - length,
                     exact_in_float}));
    counts.checkpoint = now + ahead;
    // A blend, because a vector load would have to wait for a store to one lane.
    assign(mask<T>(bit(lane)), countdown_, static_cast<T>(ahead));
    running_ = ahead ? running_ | bit(lane) : running_ & ~bit(lane);
  }

  struct Counts {
    int64_t checkpoint = 0, episode_start = 0, stop = 0;
  };

  std::unique_ptr<Environment<T>> environment_;
  Buffer<V> observation_;
  size_t inputs_;
  V countdown_ = V(0);
  alignas(cache_line) std::array<double, width<T>> returns_{};
  std::array<Counts, width<T>> counts_{};
  int64_t longest_ = unlimited;
  Bits running_ = 0, between_ = 0, endless_ = 0;
};

}  // namespace eligo
