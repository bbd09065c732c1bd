#pragma once

#include "batch/collector.hpp"

namespace eligo {

/// A batch is whole episodes, end to end: so many of them, or as many as reach so many steps.
///
/// Each episode has streams of its own, and the policy stands still during a batch. So the lanes
/// can play ahead, while the run's counts move through the episodes in order, exactly as if one
/// environment played them. What a batch turns out not to need is dropped unseen.
template <class T>
class EpisodeCollector final : public Collector<T> {
  using V = Lanes<T>;
  using Base = Collector<T>;
  /// With no time limit, an episode this long goes on only in its turn, and in one run at a time.
  /// Episodes with no end then reach their error before they have filled the memory.
  static constexpr size_t suspicious = 4096, nobody = ~size_t{0};

 public:
  EpisodeCollector(Subject<T> of, std::shared_ptr<const Environment<T>> environment,
                   const Keys& keys)
      : Base(std::move(of), std::move(environment), keys),
        inputs_(this->observation_size()),
        parts_(this->subject.action_inputs.size()),
        stride_(inputs_ + parts_ + 2) {
    runs_.reserve(this->count);
    for (size_t run = 0; run < this->count; ++run) runs_.emplace_back(*this->task_, stride_);
  }

  /// A batch is full at the first of these. One that is under way is dropped.
  void resize(size_t episodes, size_t steps) {
    most_episodes_ = episodes, most_steps_ = steps;
    for (Run& run : runs_) {
      if (run.launched) next_batch(run);
    }
  }

  size_t rows(size_t run) const override { return full(runs_[run]) ? runs_[run].rows : 0; }

  bool take(size_t index, const Columns<T>& out) override {
    Run& run = runs_[index];
    const size_t inputs = inputs_, parts = parts_, stride = stride_;
    std::fill_n(out.terminated, run.rows, false), std::fill_n(out.truncated, run.rows, false);
    for (size_t e = 0, row = 0; e < run.counted; ++e) {
      const Episode& episode = run.episodes[e];
      const size_t length = episode.length;
      const auto unpack = [&](size_t from, size_t size, T* __restrict to) {
        const T* __restrict step = episode.steps.data() + from;
        for (size_t i = 0; i < size; ++i) {
#pragma GCC unroll 4
          for (size_t t = 0; t < length; ++t) to[t * size + i] = step[t * stride + i];
        }
      };
      T *seen = out.observations + row * inputs, *next = out.next_observations + row * inputs;
      unpack(0, inputs, seen);
      std::copy_n(episode.steps.data() + length * stride, inputs,
                  std::copy(seen + inputs, seen + length * inputs, next));
      unpack(inputs, parts, out.actions + row * parts);
      unpack(stride - 2, 1, out.log_probabilities + row);
      unpack(stride - 1, 1, out.rewards + row);
      row += length;
      out.terminated[row - 1] = episode.terminated, out.truncated[row - 1] = episode.truncated;
    }
    run.usual_length = run.rows / run.counted;
    next_batch(run);
    return true;
  }

 private:
  struct Episode {
    /// Each step's observation, action, log probability and reward, and then the last observation.
    std::vector<T> steps;
    size_t length = 0;
    double total = 0;
    bool terminated = false, truncated = false;

    bool finished() const { return terminated || truncated; }
  };

  struct alignas(cache_line) Run {
    Run(const Environment<T>& task, size_t stride) : rollout(task), step(stride) {}

    Rollout<T> rollout;
    Random<T> random;
    Buffer<V> step;
    std::vector<Episode> episodes;  ///< Those past `launched` only keep their memory.
    std::array<size_t, width<T>> episode_of{};
    Bits playing = 0, paused = 0;
    uint64_t batch = 0;
    size_t launched = 0, finished_steps = 0, usual_length = 1;
    /// The episodes that the counts have passed, their steps, and the steps passed of the next.
    size_t counted = 0, rows = 0, into_next = 0;
  };

  bool full(const Run& run) const {
    return run.counted >= most_episodes_ || run.rows >= most_steps_;
  }

  void next_batch(Run& run) {
    ++run.batch;
    run.playing = run.paused = 0;
    run.launched = run.finished_steps = run.counted = run.rows = run.into_next = 0;
  }

  [[gnu::flatten]] bool fill(size_t index, Worker<T>& worker, const Goal& goal,
                             int64_t ticks) override {
    Run& run = runs_[index];
    bool more;
    try {
      while ((more = catch_up(index, goal)) && ticks-- > 0) {
        launch(index);
        if ((this->records_[index].endless = run.rollout.endless() & run.playing)) {
          more = false;
          break;
        }
        if (run.episodes[run.counted].length >= suspicious && !this->task_->shape.always_ends) {
          size_t holder = nobody;
          if (!turn_.compare_exchange_strong(holder, index) && holder != index) break;
        }
        if (!(more = step(index, worker))) break;
      }
    } catch (...) {
      // Nobody knows what state the environment is in. Its episode begins again, on new streams.
      turn_ = nobody;
      drop_unfinished(run);
      this->records_[index].key = this->records_[index].key / 0;
      throw;
    }
    size_t holder = index;
    if (!more || run.into_next < suspicious) turn_.compare_exchange_strong(holder, nobody);
    return more;
  }

  /// Moves the run's counts through what has been played. Says whether more must be played.
  bool catch_up(size_t index, const Goal& goal) {
    Run& run = runs_[index];
    auto& record = this->records_[index];
    while (!full(run)) {
      const auto left = static_cast<size_t>(goal.last_step(record.start) - record.steps);
      if (left == 0 || goal.met(record.log, record.start)) return false;
      if (run.counted == run.launched) return true;
      const Episode& episode = run.episodes[run.counted];
      const size_t taken = std::min(left, episode.length - std::min(episode.length, run.into_next));
      run.into_next += taken, record.steps += static_cast<int64_t>(taken);
      if (!episode.finished() || run.into_next < episode.length) return taken < left;
      record.log.add(episode.total, static_cast<int64_t>(episode.length));
      // After loading on another instruction set, the episode may be shorter than `into_next`.
      ++run.counted, run.rows += episode.length, run.into_next = 0;
    }
    return false;
  }

  /// Starts in the free lanes as many episodes as the batch seems likely to need.
  void launch(size_t index) {
    Run& run = runs_[index];
    Bits free = first_lanes(this->task_->shape.copies) & ~run.playing;
    for (; free && run.launched < most_episodes_; free &= free - 1) {
      const size_t expected = run.finished_steps + std::popcount(run.playing) * run.usual_length;
      if (run.playing && expected >= most_steps_) return;
      const size_t lane = std::countr_zero(free);
      const Key key = this->records_[index].key / run.batch / run.launched;
      run.rollout.seed(lane, key / 0);
      run.rollout.allow(lane, unlimited, true);
      run.random.seed(lane, key / 1);
      if (run.launched == run.episodes.size()) run.episodes.emplace_back();
      run.episodes[run.launched] = {std::move(run.episodes[run.launched].steps)};
      run.episode_of[lane] = run.launched++;
      run.playing |= bit(lane);
    }
  }

  bool step(size_t index, Worker<T>& worker) {
    Run& run = runs_[index];
    for_each_lane(run.paused, [&](size_t lane) {
      if (run.episode_of[lane] == run.counted) run.paused &= ~bit(lane);
    });
    const Bits lanes = run.playing & ~run.paused;
    const size_t stride = stride_, pause = this->task_->shape.always_ends ? 0 : suspicious;
    run.rollout.restart(lanes);
    if (!this->choose(index, worker, run.rollout, run.random, lanes)) return false;
    V* step = run.step.data();
    std::copy_n(run.rollout.observation(), inputs_, step);
    std::copy_n(worker.policy->command(worker.action.data(), false), parts_, step + inputs_);
    step[stride - 2] = worker.policy->log_probability(worker.action.data());
    const Outcome<T> outcome =
        run.rollout.step(worker.policy->command(worker.action.data()), mask<T>(lanes));
    step[stride - 1] = outcome.reward;
    for_each_lane(lanes, [&](size_t lane) {
      Episode& episode = run.episodes[run.episode_of[lane]];
      const size_t used = episode.length++ * stride;
      if (episode.steps.size() < used + 2 * stride) episode.steps.resize(2 * used + 4 * stride);
      T* to = episode.steps.data() + used;
      for (size_t i = 0; i < stride; ++i) to[i] = at(step[i], lane);
      run.paused |= Bits{episode.length == pause} << lane;
    });
    run.rollout.count(outcome, mask<T>(lanes), [&](size_t lane, double total, int64_t length) {
      Episode& episode = run.episodes[run.episode_of[lane]];
      for (size_t i = 0; i < inputs_; ++i) {
        episode.steps[episode.length * stride + i] = at(run.rollout.observation()[i], lane);
      }
      episode.total = total, episode.terminated = bits(outcome.terminated) & bit(lane);
      episode.truncated = run.rollout.truncates(outcome, lane, length);
      run.finished_steps += episode.length;
      run.playing &= ~bit(lane), run.paused &= ~bit(lane);
    });
    return true;
  }

  void drop_unfinished(Run& run) {
    run.launched = run.counted, run.finished_steps = run.rows;
    run.playing = run.paused = 0, run.into_next = 0;
  }

  std::vector<Runs::Unfinished> unfinished(size_t index) const override {
    const Run& run = runs_.at(index);
    double sum = 0;
    const size_t known = run.counted < run.launched ? run.episodes[run.counted].length : 0;
    for (size_t t = 1; t <= std::min(run.into_next, known); ++t)
      sum += run.episodes[run.counted].steps[t * stride_ - 1];
    return {{static_cast<int64_t>(run.into_next), sum}};
  }

  /// Episodes not yet counted are left out: a native environment plays the same ones again.
  void transfer_own(size_t index, State& fields, Transfer::Direction direction) override {
    Run& run = runs_[index];
    const Transfer state(fields, direction, 0);
    std::vector<T> steps;
    std::vector<int64_t> endings;  // of each episode: 4·length + 2·terminated + truncated
    for (size_t e = 0; e < run.counted; ++e) {
      const Episode& episode = run.episodes[e];
      steps.insert(steps.end(), episode.steps.begin(),
                   episode.steps.begin() + episode.length * stride_ + inputs_);
      endings.push_back(4 * episode.length + 2 * episode.terminated + episode.truncated);
    }
    size_t into_next = this->native ? run.into_next : 0;
    state.sequence("episode_steps", steps);
    state.sequence("episode_endings", endings);
    state.number("batch", run.batch);
    state.count("into_next", into_next);
    if (!state.loading()) return;
    run.episodes.clear(), run.rows = 0;
    auto from = steps.begin();
    for (const auto ending : endings) {
      const size_t length = static_cast<size_t>(ending) / 4, size = length * stride_ + inputs_;
      const auto left = static_cast<size_t>(steps.end() - from);
      state.require(length > 0 && length <= left && size <= left && ending % 4, "episode_endings");
      run.episodes.push_back(
          {{from, from + size}, length, 0, (ending & 2) != 0, (ending & 1) != 0});
      from += size, run.rows += length;
    }
    state.require(from == steps.end(), "episode_steps");
    run.counted = endings.size();
    drop_unfinished(run);
    run.into_next = into_next;
  }

  size_t inputs_, parts_, stride_, most_episodes_ = 1, most_steps_ = nobody;
  std::vector<Run> runs_;
  std::atomic<size_t> turn_ = nobody;
};

}  // namespace eligo
