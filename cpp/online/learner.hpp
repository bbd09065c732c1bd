#pragma once

#include <atomic>

#include "online/block.hpp"
#include "simd/float_mode.hpp"
#include "simd/threads.hpp"

namespace eligo {

/// All the runs of an online learner, in blocks.
template <class T>
class Learner final : public Runs {
 public:
  template <class Algorithm>
  Learner(std::type_identity<Algorithm>, const Plan<T>& plan, size_t threads)
      : Runs(plan.runs(), plan.environment->shape.native) {
    // Blocks are made smaller where that gives every thread the same work.
    const size_t fewest = ceil_div(count, most_runs(plan, Algorithm::needs));
    per_block_ = ceil_div(count, ceil_div(fewest, threads) * threads);
    for (size_t first = 0; first < count; first += per_block_) {
      blocks_.push_back(
          std::make_unique<Algorithm>(plan, first, std::min(per_block_, count - first)));
    }
  }

  /// About the memory that it would take up.
  static double bytes(const Plan<T>& plan, Needs needs) {
    double each = 0,
           block = (64.0 + 4 * plan.environment->shape.observation_size) * sizeof(Lanes<T>);
    for (const auto& [basis, shape] : plan.models(needs)) {
      each += footprint<T>(basis->shape, shape).stored,
          block += block_bytes<T>(basis->shape, shape);
    }
    return plan.runs() * each + ceil_div(plan.runs(), most_runs(plan, needs)) * block;
  }

  Function<T> actor() const { return function(&Block<T>::actor); }
  Function<T> critic() const { return function(&Block<T>::critic); }

  void start() override {
    for (auto& block : blocks_) block->start();
  }

  bool work(const Goal& goal, int64_t ticks, size_t threads) override {
    std::atomic<bool> more = false;
    parallel_for(blocks_.size(), native ? threads : 1, [&](size_t i, size_t) {
      const auto mode = FloatMode::flushing();
      if (blocks_[i]->work(goal, ticks)) more = true;
    });
    return more;
  }

  Status status(size_t run) const override { return block(run).status(run % per_block_); }
  std::vector<Unfinished> unfinished(size_t run) const override {
    return {block(run).unfinished(run % per_block_)};
  }
  EpisodeLog& log(size_t run) override { return block(run).log(run % per_block_); }

  void transfer(size_t run, State& state, Transfer::Direction direction) override {
    block(run).transfer({state, direction, run % per_block_});
  }

 private:
  Block<T>& block(size_t run) const { return *blocks_.at(run / per_block_); }

  /// As many runs as there are lanes, but no more than fit the second-level cache together.
  static size_t most_runs(const Plan<T>& plan, Needs needs) {
    constexpr double cache = 1 << 19;
    double each = 0;
    for (const auto& [basis, shape] : plan.models(needs))
      each += footprint<T>(basis->shape, shape).per_step;
    return std::clamp<size_t>(static_cast<size_t>(cache / each), 1, plan.environment->shape.copies);
  }

  Function<T> function(auto head) const {
    Function<T> all{{}, count, per_block_};
    for (const auto& block : blocks_) all.blocks.push_back((*block.*head)());
    return all;
  }

  size_t per_block_;
  std::vector<std::unique_ptr<Block<T>>> blocks_;
};

}  // namespace eligo
