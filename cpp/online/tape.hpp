#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "returns/in_place.hpp"
#include "simd/buffer.hpp"
#include "simd/shuffle.hpp"
#include "simd/state.hpp"

namespace eligo {

/// Each lane's steps: first recorded one by one, then replayed with their returns.
template <class T>
class Tape {
  using V = Lanes<T>;

 public:
  Tape(size_t observation_size, size_t action_size, size_t runs, bool with_discounts)
      : observation_size_(observation_size),
        reward_(observation_size + action_size),
        used_(reward_ + 1 + with_discounts),
        stride_(ceil_div(used_, 4) * 4),
        runs_(runs),
        step_(stride_) {
    for (size_t lane = 0; lane < width<T>; ++lane)
      tracks_[lane].resize((lane < runs ? 64 : 1) * stride_);
    clear(first_lanes(width<T>));
  }

  Bits replaying() const { return replaying_; }
  /// The steps that a lane has recorded, or has yet to replay.
  size_t length(size_t lane) const {
    const auto numbers = replaying_ & bit(lane) ? limits_[lane] - cursors_[lane]
                                                : cursors_[lane] - tracks_[lane].data();
    return static_cast<size_t>(numbers) / stride_;
  }
  /// Of the steps that are cued.
  V returns() const { return step_[reward_]; }
  /// γ to the number of steps that those returns cover.
  V discounts() const { return step_[reward_ + 1]; }

  /// Cues the next step of each lane that is replaying: its observation, and then its action.
  V* read() {
    V* step = step_.data();
    if (runs_ <= width<T> / 4) {
      for (size_t lane = 0; lane < runs_; ++lane) {
        for (size_t i = 0; i < used_; ++i) at(step[i], lane) = cursors_[lane][i];
      }
      return step;
    }
    // Put together in registers: a vector load would stall on numbers stored one by one.
    [&]<size_t... lane>(std::index_sequence<lane...>) {
      for (size_t i = 0, used = used_; i < used; ++i) step[i] = V(cursors_[lane][i]...);
    }(std::make_index_sequence<width<T>>{});
    return step;
  }

  /// Cues observations to be recorded.
  void hold(const V* observation) { std::copy_n(observation, observation_size_, step_.data()); }

  /// Each lane's next observation: from the tape, with its action, if it is replaying.
  const V* cue(const V* observation, V* action) {
    V* step = read();
    const Mask<T> replaying = mask<T>(replaying_);
    for (size_t i = 0; i < observation_size_; ++i) assign(~replaying, step[i], observation[i]);
    for (size_t i = observation_size_; i < reward_; ++i) {
      assign(replaying, action[i - observation_size_], step[i]);
    }
    return step;
  }

  /// Records the cued observation with its action and reward, or passes the step just replayed.
  void move_on(Bits lanes, const V* action, V reward) {
    V* step = step_.data();
    for (size_t i = observation_size_; i < reward_; ++i) step[i] = action[i - observation_size_];
    step[reward_] = reward;
    // All lanes write at their cursors, whether or not they need to: branches on which lanes do
    // would be mispredicted. A step that has been replayed is never needed again.
    for (size_t i = 0, stride = stride_; i < stride; i += 4) {
      const auto rows = interleave<T, 4>({step[i], step[i + 1], step[i + 2], step[i + 3]});
      unrolled<width<T>>([&](auto lane) {
        std::memcpy(cursors_[lane] + i, scalars(rows.data()) + 4 * lane, 4 * sizeof(T));
      });
    }
    pass(lanes);
  }

  void pass(Bits lanes) {
    Bits at_limit = 0;
    unrolled<width<T> / width<uint64_t>>([&](auto part) {
      using Addresses = Lanes<uint64_t>;
      const size_t first = part * width<uint64_t>;
      const auto moving = mask<uint64_t>(lanes >> first & first_lanes(width<uint64_t>));
      const auto moved = Addresses::load_unaligned(reinterpret_cast<uint64_t*>(&cursors_[first])) +
                         only(moving, stride_ * sizeof(T));
      moved.store_unaligned(reinterpret_cast<uint64_t*>(&cursors_[first]));
      at_limit |=
          bits(moved == Addresses::load_unaligned(reinterpret_cast<uint64_t*>(&limits_[first])))
          << first;
    });
    for_each_lane(at_limit & lanes & ~replaying_, [&](size_t lane) {
      const size_t used = tracks_[lane].size();
      tracks_[lane].resize(2 * used);
      place(lane, used, 2 * used);
    });
    clear(at_limit & replaying_);
  }

  /// Turns the lane's rewards into returns, and goes back to its first step to replay it.
  void rewind(size_t lane, T gamma) {
    const size_t used = static_cast<size_t>(cursors_[lane] - tracks_[lane].data()),
                 stride = stride_;
    T* rewards = tracks_[lane].data() + reward_;
    discount_in_place(rewards, used, stride, gamma);
    if (used_ > reward_ + 1) {
      double discount = 1;
      for (size_t end = used; end > 0; end -= stride)
        rewards[end - stride + 1] = static_cast<T>(discount *= gamma);
    }
    place(lane, 0, used);
    replaying_ |= bit(lane);
  }

  /// Replays what another tape has recorded in this lane, and leaves that one empty.
  void take_over(size_t lane, Tape& other, T gamma) {
    tracks_[lane].swap(other.tracks_[lane]);
    cursors_[lane] = other.cursors_[lane];
    other.clear(bit(lane));
    rewind(lane, gamma);
  }

  void clear(Bits lanes) {
    for_each_lane(lanes, [&](size_t lane) { place(lane, 0, tracks_[lane].size()); });
    replaying_ &= ~lanes;
  }

  void transfer(const Transfer& state) {
    const size_t lane = state.lane();
    T* first = replaying_ & bit(lane) ? cursors_[lane] : tracks_[lane].data();
    std::vector<T> steps(first, first + length(lane) * stride_);
    state.sequence("steps", steps);
    state.flag("replaying", replaying_);
    if (!state.loading()) return;
    const size_t used = steps.size();
    const bool replaying = replaying_ & bit(lane);
    state.require(used % stride_ == 0 && !(replaying && used == 0), "steps");
    steps.resize(used + stride_);
    tracks_[lane] = std::move(steps);
    place(lane, replaying ? 0 : used, replaying ? used : used + stride_);
  }

 private:
  void place(size_t lane, size_t cursor, size_t limit) {
    cursors_[lane] = tracks_[lane].data() + cursor, limits_[lane] = tracks_[lane].data() + limit;
  }

  size_t observation_size_, reward_, used_, stride_, runs_;
  Buffer<V> step_;
  /// Each step is its observation, its action, its reward or return, and perhaps its discount,
  /// padded to a multiple of four numbers.
  std::array<std::vector<T>, width<T>> tracks_;
  alignas(cache_line) std::array<T*, width<T>> cursors_{}, limits_{};
  Bits replaying_ = 0;
};

}  // namespace eligo
