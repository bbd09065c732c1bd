#pragma once

#include <atomic>

#include "online/block.hpp"
#include "simd/float_mode.hpp"
#include "simd/threads.hpp"

namespace eligo {

/// All the runs of an online learner, in blocks.
template <class T>
class Learner {
 public:
  template <class Algorithm>
  Learner(std::type_identity<Algorithm>, const Plan<T>& plan, size_t threads)
      : runs_(plan.runs()),
        per_block_(block_size(plan, Algorithm::traced, threads)),
        native_(plan.environment->shape.native) {
    for (size_t first = 0; first < runs_; first += per_block_) {
      blocks_.push_back(
          std::make_unique<Algorithm>(plan, first, std::min(per_block_, runs_ - first)));
    }
  }

  /// About the memory that one run takes up, its share of a block included.
  static double run_bytes(const Environment<T>& environment, const Policy<T>& policy,
                          const Basis<T>& actor, const Basis<T>* critic, bool traced) {
    const Footprint each = run_footprint(policy, actor, critic, traced);
    const double block = block_bytes<T>(actor.shape, {policy.output_size + 1, traced, false}) +
                         (64.0 + 4 * environment.shape.observation_size) * sizeof(Lanes<T>);
    return each.stored + block / most_runs(each, environment.shape);
  }

  size_t runs() const { return runs_; }
  bool native() const { return native_; }
  Block<T>& block(size_t run) { return *blocks_.at(run / per_block_); }
  size_t lane(size_t run) const { return run % per_block_; }

  Function<T> actor() const { return function(&Block<T>::actor); }
  Function<T> critic() const { return function(&Block<T>::critic); }

  /// Makes the present the point from which goals are counted.
  void start() {
    for (auto& block : blocks_) block->start();
  }

  /// One chunk of work. Returns whether there is more to do.
  bool work(const Goal& goal, int64_t ticks, size_t threads) {
    std::atomic<bool> more = false;
    parallel_for(blocks_.size(), native_ ? threads : 1, [&](size_t i, size_t) {
      const auto mode = FloatMode::flushing();
      if (blocks_[i]->work(goal, ticks)) more = true;
    });
    return more;
  }

 private:
  /// What one run takes up, and goes through in a step.
  static Footprint run_footprint(const Policy<T>& policy, const Basis<T>& actor,
                                 const Basis<T>* critic, bool traced) {
    const bool shared = critic == &actor;
    Footprint total = footprint<T>(actor.shape, {policy.output_size + shared, traced, false});
    if (critic && !shared) {
      const Footprint own = footprint<T>(critic->shape, {1, traced, false});
      total.stored += own.stored, total.per_step += own.per_step;
    }
    return total;
  }

  /// As many runs as there are lanes, but no more than fit the second-level cache together.
  static size_t most_runs(const Footprint& each, const EnvironmentShape& environment) {
    constexpr double cache = 1 << 19;
    return std::clamp<size_t>(static_cast<size_t>(cache / each.per_step), 1, environment.copies);
  }

  /// Blocks are made smaller where that gives every thread the same work.
  static size_t block_size(const Plan<T>& plan, bool traced, size_t threads) {
    const size_t most =
        most_runs(run_footprint(*plan.policy, *plan.actor_basis, plan.critic_basis.get(), traced),
                  plan.environment->shape);
    return ceil_div(plan.runs(), ceil_div(ceil_div(plan.runs(), most), threads) * threads);
  }

  Function<T> function(auto head) const {
    Function<T> all{{}, runs_, per_block_};
    for (const auto& block : blocks_) all.blocks.push_back((*block.*head)());
    return all;
  }

  size_t runs_, per_block_;
  bool native_;
  std::vector<std::unique_ptr<Block<T>>> blocks_;
};

}  // namespace eligo
