#pragma once

#include <numeric>

#include "batch/worker.hpp"

namespace eligo {

/// A batch as the core reads it. Each matrix has a row for every step of every environment.
struct BatchView {
  Rows rows;
  Matrix rewards, terminated, truncated, log_probabilities, valid;

  struct Valid {
    size_t count;
    std::vector<size_t> indices;  ///< Empty if they are the first `count` rows.

    const size_t* chosen() const { return indices.empty() ? nullptr : indices.data(); }
  };

  /// A view of those rows alone.
  BatchView select(const Valid& some) const {
    const auto of = [&](const Matrix& matrix) { return matrix.select(some.count, some.chosen()); };
    return {rows.select(some.count, some.chosen()),
            of(rewards),
            of(terminated),
            of(truncated),
            of(log_probabilities),
            of(valid)};
  }

  Valid valid_rows(size_t run) const {
    std::vector<std::uint8_t> flags(rows.count());
    valid.read(run, 0, flags.size(), 0, flags.data());
    // Mostly they are the first ones.
    const auto gap =
        flags.begin() + strnlen(reinterpret_cast<const char*>(flags.data()), flags.size());
    if (gap == flags.end() || !std::memchr(&*gap, 1, flags.end() - gap))
      return {static_cast<size_t>(gap - flags.begin()), {}};
    std::vector<size_t> indices(flags.size() + 1);
    size_t count = 0;
    for (size_t row = 0; row < flags.size(); ++row) indices[count] = row, count += flags[row] != 0;
    indices.resize(count);
    return {count, std::move(indices)};
  }

  /// Whether each of a run's first `count` rows ends an episode.
  std::vector<std::uint8_t> ends(size_t run, size_t count) const {
    std::vector<std::uint8_t> ended(count), cut(count);
    terminated.read(run, 0, count, 0, ended.data());
    truncated.read(run, 0, count, 0, cut.data());
    for (size_t row = 0; row < count; ++row) ended[row] |= cut[row];
    return ended;
  }
};

}  // namespace eligo
