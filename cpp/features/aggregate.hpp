#pragma once

#include "features/basis.hpp"
#include "features/scaler.hpp"

namespace eligo {

/// State aggregation (Sutton and Barto, example 9.1): one feature for each cell of a grid.
template <class T>
class Aggregate final : public Basis<T> {
 public:
  Aggregate(std::vector<size_t> bins, size_t cells, const std::vector<Range>& ranges)
      : Basis<T>({.layout = Layout::sparse, .size = cells, .extent = 1}),
        scaler_(ranges),
        bins_(std::move(bins)) {}

  [[gnu::flatten]] void compute(const Lanes<T>* observation, Bits,
                                Features<T>& out) const override {
    Lanes<Word<T>> cell(0);
    for (size_t i = 0; i < bins_.size(); ++i) {
      cell =
          cell * Word<T>(bins_[i]) + as_index(scaler_.cells(observation, i, T(bins_[i])), bins_[i]);
    }
    cell.store_aligned(out.active(0));
  }

 private:
  Scaler<T> scaler_;
  std::vector<size_t> bins_;
};

}  // namespace eligo
