#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "simd/state.hpp"

namespace eligo {

/// One run's finished episodes: the latest million one by one, and those before them as the sums
/// of a bounded number of spans.
class EpisodeLog {
 public:
  static constexpr size_t kept = 1'000'000, most_spans = 4096, target_window = 100;

  int64_t count() const { return count_; }

  void add(double episode_return, int64_t length) {
    if (latest_.size() == kept) retire();
    latest_.push_back({episode_return, length});
    worst_ = std::min(worst_, episode_return);
    ++count_;
  }

  /// Whether the last 100 episodes average at least this return.
  bool averages(double target) const {
    return latest_.size() >= target_window && recent_mean() >= target;
  }

  /// The mean of the last episodes, at most 100 of them; NaN if there is none.
  double recent_mean() const {
    if (averaged_ == count_) return mean_;
    const size_t count = std::min(latest_.size(), target_window);
    double sum = 0;
    std::for_each(latest_.end() - count, latest_.end(),
                  [&](const Episode& episode) { sum += episode.total; });
    averaged_ = count_;
    return mean_ = sum / static_cast<double>(count);
  }

  void transfer(const Transfer& state) {
    const auto returns = state.stored<double>("returns", latest_.size());
    const auto lengths = state.stored<int64_t>("lengths", latest_.size());
    state.sequence("spans", spans_);
    state.number("span_episodes", span_episodes_);
    state.count("count", count_);
    state.number("worst", worst_);
    if (!state.loading()) {
      for (size_t i = 0; const Episode& episode : latest_) {
        returns[i] = episode.total, lengths[i++] = episode.length;
      }
      return;
    }
    const auto possible = [](int64_t length) {
      return length > 0 && length <= Transfer::most_count;
    };
    state.require(lengths.size() == returns.size() && std::ranges::all_of(lengths, possible),
                  "lengths");
    state.require(lengths.size() == std::min(static_cast<size_t>(count_), kept), "count");
    state.require(spans_.size() % columns == 0 && spans_.size() <= most_spans * columns, "spans");
    latest_.clear(), averaged_ = -1;
    for (size_t i = 0; i < returns.size(); ++i) latest_.push_back({returns[i], lengths[i]});
  }

 private:
  struct [[gnu::packed]] Episode {
    double total;
    int64_t length : 48;
  };
  /// A span is a row of: episodes, steps, Σ return, Σ return·length.
  static constexpr size_t columns = 4;

  void retire() {
    if (spans_.empty() || spans_[spans_.size() - columns] >= span_episodes_) {
      if (spans_.size() == most_spans * columns) halve();
      spans_.resize(spans_.size() + columns);
    }
    const double total = latest_.front().total;
    const auto length = static_cast<double>(latest_.front().length);
    double* span = &spans_[spans_.size() - columns];
    span[0] += 1, span[1] += length, span[2] += total, span[3] += total * length;
    latest_.pop_front();
  }

  void halve() {
    for (size_t i = 0; i < spans_.size() / 2; ++i) {
      const size_t from = i / columns * 2 * columns + i % columns;
      spans_[i] = spans_[from] + spans_[from + columns];
    }
    spans_.resize(spans_.size() / 2);
    span_episodes_ *= 2;
  }

  std::deque<Episode> latest_;
  std::vector<double> spans_;
  double span_episodes_ = 1, worst_ = std::numeric_limits<double>::infinity();
  int64_t count_ = 0;
  mutable int64_t averaged_ = -1;  ///< The count at which `mean_` was found.
  mutable double mean_ = 0;
};

}  // namespace eligo
