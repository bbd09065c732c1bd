#pragma once

#include <algorithm>
#include <vector>

#include "simd/buffer.hpp"
#include "simd/shuffle.hpp"

namespace eligo {

/// How features, and so weights, are stored. It follows from the basis alone, never from the
/// number of runs, so a run's sums are formed in the same order in any company.
enum class Layout {
  columns,  ///< One vector per feature, runs across its lanes. For a handful of features.
  rows,     ///< Each run's features in a row of vectors.
  sparse,   ///< Each run's list of the features that are 1.
};

/// The layers that a network has between its basis and its outputs. A linear model has none.
struct Hidden {
  std::vector<size_t> sizes;
  bool relu = false;

  explicit operator bool() const { return !sizes.empty(); }
};

struct BasisShape {
  Layout layout;
  size_t size;  ///< The number of features.
  /// Columns: `size`. Rows: the vectors in one row. Sparse: the features that are active at once.
  size_t extent;
  size_t actions = 0;  ///< For x(s, a), the rows that each run has. 0 for x(s).
  size_t scratch = 0;  ///< The vectors that `compute` needs to work in.
  Hidden hidden = {};

  /// Whether all outputs share one row of weights.
  bool one_row() const { return actions || hidden; }
};

/// The features of one observation per lane.
template <class T>
class Features {
  using V = Lanes<T>;

 public:
  Features(const BasisShape& shape, size_t lanes, size_t units = 0)
      : stride_(stride(shape)),
        active_stride_(shape.extent == 1 ? 1 : stride_ * width<T>),
        values_(shape.layout == Layout::columns ? shape.size : stride_ * lanes),
        scratch_(shape.scratch),
        units_(units) {}

  /// The vectors that one lane takes up.
  static size_t stride(const BasisShape& shape) {
    if (shape.layout == Layout::columns) return 0;
    if (shape.layout == Layout::sparse) return ceil_div(shape.extent, width<T>);
    return shape.extent * (shape.actions ? shape.actions : 1);
  }

  size_t stride() const { return stride_; }
  V* columns() { return values_.data(); }
  const V* columns() const { return values_.data(); }
  V* row(size_t lane) { return values_.data() + lane * stride_; }
  const V* row(size_t lane) const { return values_.data() + lane * stride_; }
  /// Where only one feature is active, those of all lanes make up one vector.
  Word<T>* active(size_t lane) {
    return reinterpret_cast<Word<T>*>(row(0)) + lane * active_stride_;
  }
  const Word<T>* active(size_t lane) const {
    return reinterpret_cast<const Word<T>*>(row(0)) + lane * active_stride_;
  }
  V* scratch() { return scratch_.data(); }
  /// What a network makes of them.
  V* units() { return units_.data(); }
  const V* units() const { return units_.data(); }

  /// ‖x‖², or its mean over the inputs where it hardly varies. It scales the automatic steps.
  V squared_norm = V(1);

 private:
  size_t stride_, active_stride_;
  Buffer<V> values_, scratch_, units_;
};

/// The shape of `size` dense features, for a basis that forms them across the lanes.
template <class T>
BasisShape dense_shape(size_t size) {
  if (size <= 16) return {.layout = Layout::columns, .size = size, .extent = size};
  return {.layout = Layout::rows, .size = size, .extent = ceil_div(size, width<T>)};
}

/// Turns column(0), ..., column(count - 1) into rows: calls put(lane, v, vector v of its row).
template <class T>
[[gnu::always_inline]] inline void turn_to_rows(size_t count, Bits lanes, auto column, auto put) {
  for (size_t first = 0; first < count; first += width<T>) {
    std::array<Lanes<T>, width<T>> block;
    unrolled<width<T>>(
        [&](auto i) { block[i] = first + i < count ? column(first + i) : Lanes<T>(0); });
    block = interleave(block);
    for_each_lane(lanes, [&](size_t lane) { put(lane, first / width<T>, block[lane]); });
  }
}

/// Stores feature(0), feature(1), … in either dense layout.
template <class T>
[[gnu::always_inline]] inline void put_dense(const BasisShape& shape, Bits lanes, auto feature,
                                             Features<T>& out) {
  if (shape.layout == Layout::columns) {
    Lanes<T>* columns = out.columns();
    for (size_t i = 0, size = shape.size; i < size; ++i) columns[i] = feature(i);
  } else {
    turn_to_rows<T>(shape.size, lanes, feature,
                    [&](size_t lane, size_t v, Lanes<T> x) { out.row(lane)[v] = x; });
  }
}

/// The second stage: from observations to features. A basis is immutable, and shared by threads.
template <class T>
class Basis {
 public:
  explicit Basis(BasisShape of) : shape(of) {}
  virtual ~Basis() = default;

  /// Lanes outside `lanes` keep their features, or get those of their observation.
  virtual void compute(const Lanes<T>* observation, Bits lanes, Features<T>& out) const = 0;

  /// Where in its row a feature is kept. Places that no feature has hold 0.
  virtual size_t place(size_t feature) const { return feature; }

  const BasisShape shape;
};

}  // namespace eligo
