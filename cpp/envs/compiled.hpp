#pragma once

#include "envs/compiled_copies.hpp"

namespace eligo {

/// Compiled functions as a learner's environment, a copy per lane.
template <class T>
class CompiledEnvironment final : public Environment<T> {
  using V = Lanes<T>;

 public:
  CompiledEnvironment(const std::shared_ptr<const CompiledTask>& task, std::vector<double> origin)
      : Environment<T>({.observation_size = task->inputs() + task->mask_size(),
                        .copies = width<T>,
                        .time_limit = task->time_limit,
                        .always_ends = task->time_limit != unlimited,
                        .native = true,
                        .masks = task->mask_size()}),
        copies_(task, width<T>),
        origin_(std::move(origin)) {}

  std::unique_ptr<Environment<T>> another() const override {
    return std::make_unique<CompiledEnvironment>(copies_.task(), origin_);
  }

  void seed(size_t lane, Key key) override { copies_.seed(lane, key.value); }
  void transfer(const Transfer& state) override { copies_.transfer(state); }

  void reset(Mask<T> which, V* observation) override {
    move(bits(which), observation, [&] { copies_.reset(0, bits(which)); });
  }

  Outcome<T> step(const V* action, Mask<T> which, V* observation) override {
    Outcome<T> outcome{V(0), Mask<T>(false)};
    move(bits(which), observation, [&] { outcome = copies_.step(0, bits(which), action, 1); });
    return outcome;
  }

 private:
  /// If one lane fails, the others are put back. Its own stream has moved on, so that it need not
  /// fail in the same way again.
  void move(Bits lanes, V* observation, auto change) {
    if (!lanes) return;
    const size_t first = std::countr_zero(lanes);
    copies_.keep(first, std::bit_width(lanes) - first);
    try {
      change();
    } catch (const LaneFailure& failure) {
      for_each_lane(lanes & ~bit(failure.lane), [&](size_t lane) { copies_.undo(lane); });
      throw;
    }
    show(lanes, observation);
  }

  void show(Bits lanes, V* observation) const {
    const CompiledTask::Frame* frames[width<T>];
    for_each_lane(lanes, [&](size_t lane) { frames[lane] = &copies_.frame(lane); });
    const auto put = [&](auto of) {
      V all = *observation;
      for_each_lane(lanes, [&](size_t lane) {
        assign(mask<T>(bit(lane)), all, static_cast<T>(of(*frames[lane], lane)));
      });
      *observation++ = all;
    };
    for (size_t i = 0; i < origin_.size(); ++i) {
      put([&, origin = origin_[i]](auto& frame, size_t) { return frame.observation[i] - origin; });
    }
    // A mask that is empty, at an episode's end, allows everything.
    size_t a = 0;
    for (size_t choices : copies_.task()->masks) {
      Bits empty = 0;
      for_each_lane(lanes, [&](size_t lane) {
        empty |= Bits{!std::memchr(frames[lane]->mask + a, true, choices)} << lane;
      });
      for (; choices > 0; --choices, ++a) {
        put([&](auto& frame, size_t lane) { return frame.mask[a] | (empty >> lane & 1); });
      }
    }
  }

  CompiledCopies copies_;
  std::vector<double> origin_;
};

}  // namespace eligo
