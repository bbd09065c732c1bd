// Copies of an environment whose functions were compiled outside the core.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "envs/environment.hpp"
#include "simd/pcg.hpp"

namespace eligo {

/// What all the copies have in common.
struct CompiledTask {
  /// Everything that a function may take or give, in the order of `Slot` in _jit.py.
  struct Frame {
    double* state;
    void* action;  ///< int64 if discrete, and otherwise double.
    Generator::Interface* random;
    double* observation;
    bool* mask;
    const void* parameters;
    double* result;  ///< The reward, and whether the episode has terminated.
  };
  /// Returns whether the function raised an exception.
  using Call = bool (*)(const Frame*);

  Call reset, step, observe, mask;  ///< The last two may be null.
  std::vector<int64_t> parameters;
  size_t state_size;
  std::vector<double> least, most;  ///< What each input may be.
  bool whole_inputs;
  double largest_reward;
  std::vector<double> low, high;  ///< Of each part of an action.
  bool discrete;
  std::vector<size_t> masks;  ///< If there is a `mask`, the choices of each part.
  int64_t time_limit;

  size_t inputs() const { return least.size(); }
  size_t mask_size() const { return std::reduce(masks.begin(), masks.end()); }
};

/// A reset or step that raised or gave something unusable, with all that is needed to repeat it.
struct CompiledFailure : LaneFailure {
  std::shared_ptr<const CompiledTask> task;
  bool raised;
  int64_t step;  ///< Within its episode. 0 for a reset.
  Generator::Words random;
  std::vector<double> state, action;
  double reward;
  std::vector<double> observation, mask;
};

/// Copies are moved in groups: lane i of the group that begins at `first` is copy first + i. Each
/// stage is a loop of its own, so that the processor can overlap the calls of different lanes.
/// Different groups may be on different threads.
class CompiledCopies {
 public:
  CompiledCopies(std::shared_ptr<const CompiledTask> task, size_t count)
      : task_(std::move(task)),
        observation_at_(task_->observe ? task_->state_size : 0),
        mask_at_(observation_at_ + task_->inputs()),
        result_at_(mask_at_ + ceil_div(task_->mask_size(), sizeof(double))),
        stride_(result_at_ + 2 + task_->low.size()),
        heads_(count),
        kept_heads_(count),
        rows_(count * stride_),
        kept_rows_(count * stride_),
        calls_(count) {
    for (size_t copy = 0; copy < count; ++copy) {
      double* row = &rows_[copy * stride_];
      calls_[copy] = {
          {row, row + result_at_ + 2, &calls_[copy].random, row + observation_at_,
           reinterpret_cast<bool*>(row + mask_at_), task_->parameters.data(), row + result_at_},
          heads_[copy].random.interface()};
    }
  }

  const std::shared_ptr<const CompiledTask>& task() const { return task_; }
  const CompiledTask::Frame& frame(size_t copy) const { return calls_[copy].frame; }

  void seed(size_t copy, uint128 seed) { heads_[copy].random.seed(seed); }

  /// Notes how these copies stand, for `undo`. Each `step` must come straight after one.
  void keep(size_t first, size_t count) {
    std::copy_n(&heads_[first], count, &kept_heads_[first]);
    std::copy_n(&rows_[first * stride_], count * stride_, &kept_rows_[first * stride_]);
  }

  void undo(size_t copy) {
    heads_[copy] = kept_heads_[copy];
    std::copy_n(&kept_rows_[copy * stride_], stride_, &rows_[copy * stride_]);
  }

  /// The state is cleared first, or an episode would depend on which copy plays it.
  void reset(size_t first, Bits lanes) {
    std::array<Generator::Words, 8 * sizeof(Bits)> streams;
    for_each_lane(lanes, [&](size_t lane) {
      std::fill_n(&rows_[(first + lane) * stride_], stride_, 0.0);
      heads_[first + lane].steps = 0;
      streams[lane] = heads_[first + lane].random.words();
    });
    const Faults faults = call(task_->reset, first, lanes);
    if (faults.any()) fail(first, faults, streams[faults.lane()], {});
  }

  /// Part i of the action is action[i·stride], and a discrete one counts from 0.
  template <class T>
  Outcome<T> step(size_t first, Bits lanes, const Lanes<T>* action, size_t stride) {
    const CompiledTask& task = *task_;
    const Call* calls = &calls_[first];
    Head* heads = &heads_[first];
    const auto part = [&](size_t i) {
      return [commands = scalars(action + i * stride), low = task.low[i], high = task.high[i],
              discrete = task.discrete](size_t lane) {
        return discrete ? low + commands[lane] : std::clamp<double>(commands[lane], low, high);
      };
    };
    for (size_t i = 0; i < task.low.size(); ++i) {
      for_each_lane(lanes, [&, of = part(i), discrete = task.discrete](size_t lane) {
        static_cast<int64_t*>(calls[lane].frame.action)[i] =
            discrete ? static_cast<int64_t>(of(lane)) : std::bit_cast<int64_t>(of(lane));
      });
    }
    for_each_lane(lanes, [&](size_t lane) { ++heads[lane].steps; });
    if (const Faults faults = call(task.step, first, lanes); faults.any()) [[unlikely]] {
      std::vector<double> parts;
      for (size_t i = 0; i < task.low.size(); ++i) parts.push_back(part(i)(faults.lane()));
      fail(first, faults, kept_heads_[first + faults.lane()].random.words(), parts);
    }
    Lanes<T> reward(0);
    Bits terminated = 0;
    for_each_lane(lanes, [&](size_t lane) {
      const double* result = calls[lane].frame.result;
      assign(mask<T>(bit(lane)), reward, static_cast<T>(result[0]));
      terminated |= Bits{result[1] != 0} << lane;
    });
    return {reward, mask<T>(terminated)};
  }

  /// The functions check their own indices, so any numbers will do as a state.
  void transfer(const Transfer& saved) {
    Head& head = heads_[saved.lane()];
    double* state = frame(saved.lane()).state;
    Generator::Words words = head.random.words();
    int64_t steps = head.steps;
    saved.array("random", words.data(), words.size());
    saved.count("steps", steps);
    saved.array("state", state, task_->state_size);
    if (saved.loading()) head = {Generator(words), steps};
  }

 private:
  struct Head {
    Generator random;
    int64_t steps;
  };

  struct Call {
    CompiledTask::Frame frame;
    Generator::Interface random;
  };

  struct Faults {
    Bits raised = 0, unusable = 0;

    bool any() const { return raised | unusable; }
    size_t lane() const { return std::countr_zero(raised | unusable); }
  };

  Faults call(CompiledTask::Call function, size_t first, Bits lanes) {
    const CompiledTask& task = *task_;
    const Call* calls = &calls_[first];
    Bits raised = 0;
    const auto each = [&](CompiledTask::Call one) {
      for_each_lane(lanes & ~raised,
                    [&](size_t lane) { raised |= Bits{one(&calls[lane].frame)} << lane; });
    };
    each(function);
    for (size_t i = task.state_size; i < result_at_; ++i) {
      for_each_lane(lanes, [&](size_t lane) { calls[lane].frame.state[i] = 0; });
    }
    if (task.observe) each(task.observe);
    if (task.mask) each(task.mask);
    return {raised, lanes & ~usable(first, lanes)};
  }

  Bits usable(size_t first, Bits lanes) const {
    const CompiledTask& task = *task_;
    const Call* calls = &calls_[first];
    Bits fine = lanes;
    const auto require = [&](auto holds) {
      for_each_lane(lanes, [&](size_t lane) {
        if (!holds(calls[lane].frame, lane)) [[unlikely]]
          fine &= ~bit(lane);
      });
    };
    require([&](auto& frame, size_t) { return std::abs(*frame.result) <= task.largest_reward; });
    for (size_t i = 0; i < task.inputs(); ++i) {
      require([i, least = task.least[i], most = task.most[i]](auto& frame, size_t) {
        return frame.observation[i] >= least && frame.observation[i] <= most;
      });
      if (!task.whole_inputs) continue;
      require([i](auto& frame, size_t) {
        return frame.observation[i] == std::floor(frame.observation[i]);
      });
    }
    // Nothing is chosen after an episode's end, so there an empty mask will do.
    for (size_t part = 0, start = 0; part < task.masks.size(); start += task.masks[part++]) {
      require([&](auto& frame, size_t lane) {
        return std::memchr(frame.mask + start, true, task.masks[part]) || frame.result[1] != 0 ||
               heads_[first + lane].steps >= task.time_limit;
      });
    }
    return fine;
  }

  [[noreturn, gnu::cold, gnu::noinline]] void fail(size_t first, Faults faults,
                                                   const Generator::Words& stream,
                                                   const std::vector<double>& action) const {
    const size_t copy = first + faults.lane();
    const CompiledTask::Frame& own = frame(copy);
    const double* kept = &kept_rows_[copy * stride_];
    throw CompiledFailure{{copy},
                          task_,
                          (faults.raised & bit(faults.lane())) != 0,
                          heads_[copy].steps,
                          stream,
                          {kept, kept + task_->state_size},
                          action,
                          *own.result,
                          {own.observation, own.observation + task_->inputs()},
                          {own.mask, own.mask + task_->mask_size()}};
  }

  std::shared_ptr<const CompiledTask> task_;
  /// A row is the state, the observation unless that is the state, the mask, result and action.
  size_t observation_at_, mask_at_, result_at_, stride_;
  Buffer<Head> heads_, kept_heads_;
  Buffer<double> rows_, kept_rows_;
  Buffer<Call> calls_;
};

}  // namespace eligo
