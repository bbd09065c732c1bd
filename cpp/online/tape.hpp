#pragma once

#include <array>
#include <vector>

#include "simd/buffer.hpp"
#include "simd/state.hpp"

namespace eligo {

/// Each lane's current episode: first recorded step by step, then replayed with its returns.
template <class T>
class Tape {
  using V = Lanes<T>;

 public:
  Tape(size_t observation_size, size_t action_size, size_t runs)
      : observation_size_(observation_size),
        stride_(observation_size + action_size + 1),
        runs_(runs),
        step_(stride_) {
    for (size_t lane = 0; lane < runs; ++lane) tracks_[lane].steps.resize(64 * stride_);
  }

  Bits replaying() const { return replaying_; }
  /// Of the steps that are cued.
  V returns() const { return step_[stride_ - 1]; }

  /// Each lane's next observation: from the tape, with its action, if it is replaying.
  const V* cue(const V* observation, V* action) {
    const size_t stride = stride_;
    V* step = step_.data();
    for (size_t i = 0; i < observation_size_; ++i) step[i] = observation[i];
    for_each_lane(replaying_, [&](size_t lane) {
      const T* from = tracks_[lane].steps.data() + tracks_[lane].position;
      for (size_t i = 0; i < stride; ++i) at(step[i], lane) = from[i];
    });
    for (size_t i = observation_size_; i + 1 < stride; ++i) {
      assign(mask<T>(replaying_), action[i - observation_size_], step[i]);
    }
    return step;
  }

  /// Records the cued observation with its action and reward, or passes the step just replayed.
  void move_on(Bits recording, Bits replayed, const V* action, V reward) {
    const size_t stride = stride_;
    V* step = step_.data();
    for (size_t i = observation_size_; i + 1 < stride; ++i) step[i] = action[i - observation_size_];
    step[stride - 1] = reward;
    for_each_lane(recording, [&](size_t lane) {
      Track& track = tracks_[lane];
      if (track.position == track.steps.size()) track.steps.resize(2 * track.position);
      T* to = track.steps.data() + track.position;
      for (size_t i = 0; i < stride; ++i) to[i] = at(step[i], lane);
      track.position += stride;
    });
    Bits done = 0;
    for_each_lane(replayed, [&](size_t lane) {
      Track& track = tracks_[lane];
      track.position += stride;
      done |= Bits{track.position == track.end} << lane;
    });
    clear(done);
  }

  /// Turns the lane's rewards into returns, and goes back to its first step to replay it.
  void rewind(size_t lane, T gamma) {
    Track& track = tracks_[lane];
    double sum = 0;
    for (size_t end = track.position; end > 0; end -= stride_) {
      T& reward = track.steps[end - 1];
      sum = reward + gamma * sum;
      reward = static_cast<T>(sum);
    }
    track.end = std::exchange(track.position, 0);
    replaying_ |= bit(lane);
  }

  void clear(Bits lanes) {
    for_each_lane(lanes, [&](size_t lane) { tracks_[lane].position = 0; });
    replaying_ &= ~lanes;
  }

  void transfer(const Transfer& state) {
    Track& track = tracks_[state.lane()];
    const bool replaying = replaying_ & bit(state.lane());
    const auto begin = track.steps.begin();
    std::vector<T> steps(begin + (replaying ? track.position : 0),
                         begin + (replaying ? track.end : track.position));
    state.sequence("steps", steps);
    state.flag("replaying", replaying_);
    if (!state.loading()) return;
    const bool replays = replaying_ & bit(state.lane());
    if (steps.size() % stride_ || (replays && steps.empty())) state.refuse("steps");
    track.position = replays ? 0 : steps.size(), track.end = steps.size();
    steps.resize(steps.size() + stride_);
    track.steps = std::move(steps);
  }

 private:
  struct Track {
    std::vector<T> steps;  ///< Each is its observation, its action and its reward or return.
    size_t position = 0, end = 0;
  };

  size_t observation_size_, stride_, runs_;
  Buffer<V> step_;
  std::array<Track, width<T>> tracks_;
  Bits replaying_ = 0;
};

}  // namespace eligo
