#pragma once

#include <algorithm>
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
    const Episode episode = Episode::of(episode_return, length);
    if (latest_.size() < kept) {
      latest_.push_back(episode);
    } else {
      retire(std::exchange(latest_[oldest_], episode));
      oldest_ = (oldest_ + 1) % kept;
    }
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
    for (size_t i = latest_.size() - count; i < latest_.size(); ++i) sum += in_order(i).total;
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
      for (size_t i = 0; i < returns.size(); ++i) {
        const Episode episode = in_order(i);
        returns[i] = episode.total, lengths[i] = episode.length();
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
    latest_.resize(returns.size()), oldest_ = 0, averaged_ = -1;
    for (size_t i = 0; i < returns.size(); ++i) latest_[i] = Episode::of(returns[i], lengths[i]);
  }

 private:
  struct [[gnu::packed]] Episode {
    double total;
    std::uint32_t low;
    std::uint16_t high;

    static Episode of(double score, int64_t steps) {
      return {score, static_cast<std::uint32_t>(steps), static_cast<std::uint16_t>(steps >> 32)};
    }
    int64_t length() const { return int64_t{high} << 32 | low; }
  };
  /// A span is a row of: episodes, steps, Σ return, Σ return·length.
  static constexpr size_t columns = 4;

  Episode in_order(size_t i) const {
    return latest_[oldest_ + i < kept ? oldest_ + i : oldest_ + i - kept];
  }

  void retire(Episode episode) {
    if (spans_.empty() || spans_[spans_.size() - columns] >= span_episodes_) {
      if (spans_.size() == most_spans * columns) halve();
      spans_.resize(spans_.size() + columns);
    }
    const double total = episode.total;
    const auto length = static_cast<double>(episode.length());
    double* span = &spans_[spans_.size() - columns];
    span[0] += 1, span[1] += length, span[2] += total, span[3] += total * length;
  }

  void halve() {
    for (size_t i = 0; i < spans_.size() / 2; ++i) {
      const size_t from = i / columns * 2 * columns + i % columns;
      spans_[i] = spans_[from] + spans_[from + columns];
    }
    spans_.resize(spans_.size() / 2);
    span_episodes_ *= 2;
  }

  std::vector<Episode> latest_;  ///< Once it is full, a ring that starts at `oldest_`.
  size_t oldest_ = 0;
  std::vector<double> spans_;
  double span_episodes_ = 1, worst_ = std::numeric_limits<double>::infinity();
  int64_t count_ = 0;
  mutable int64_t averaged_ = -1;  ///< The count at which `mean_` was found.
  mutable double mean_ = 0;
};

}  // namespace eligo
