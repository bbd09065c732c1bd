// From coefficients of a linear model's outputs to gradients in its weights, as users see them.
#pragma once

#include <algorithm>
#include <vector>

#include "features/basis.hpp"

namespace eligo {

/// Writes out features, and gradients of single observations, in the order that users see.
template <class T>
class Unpacker {
 public:
  explicit Unpacker(const Basis<T>& basis) : shape_(basis.shape) {
    if (shape_.layout != Layout::rows) return;
    while (stretch_ < shape_.size && basis.place(stretch_) == stretch_) ++stretch_;
    padded_ = stretch_ < shape_.size ? basis.place(stretch_) : stretch_;
  }

  /// out += coefficient·x, for one lane's x(s), or its x(s, action).
  void add(const Features<T>& x, size_t lane, size_t action, T coefficient, T* out) const {
    if (shape_.layout == Layout::sparse) {
      for (size_t j = 0; j < shape_.extent; ++j) out[x.active(lane)[j]] += coefficient;
    } else if (shape_.layout == Layout::columns) {
      for (size_t i = 0; i < shape_.size; ++i) out[i] += coefficient * at(x.columns()[i], lane);
    } else {
      add_row(scalars(x.row(lane) + action * shape_.extent), coefficient, out);
    }
  }

  /// The same as `add` for any padded row.
  template <class U>
  void add_row(const T* __restrict row, T coefficient, U* __restrict out) const {
    for (size_t first = 0; first < shape_.size; first += stretch_, row += padded_) {
      for (size_t i = 0; i < stretch_; ++i) out[first + i] += coefficient * row[i];
    }
  }

 private:
  BasisShape shape_;
  size_t stretch_ = 0, padded_ = 0;  ///< Features lie in stretches that start this far apart.
};

/// Σ coefficient·∇output over many observations, as [rows, features] in float64. Dense features
/// are first summed in T, a short while at a time, and so are sparse ones if that is all there is.
template <class T>
class GradientSum {
  using V = Lanes<T>;

 public:
  GradientSum(const Basis<T>& basis, size_t outputs)
      : shape_(basis.shape),
        outputs_(outputs),
        rows_(shape_.actions ? 1 : outputs),
        unpacker_(basis),
        recent_(shape_.layout == Layout::sparse ? 0 : rows_ * shape_.extent),
        rounded_(rows_ * shape_.size) {}

  /// The sum so far.
  const std::vector<double>& total() {
    if (brief_) total_.assign(rounded_.begin(), rounded_.end());
    settle();
    return total_;
  }

  /// The same in T, for the caller to overwrite.
  T* take() {
    if (!brief_) std::ranges::copy(total(), rounded_.begin());
    return rounded_.data();
  }

  /// Begins a sum over this many observations.
  void clear(size_t count) {
    settle();
    brief_ = shape_.layout == Layout::sparse && count <= short_while * width<T>;
    brief_ ? rounded_.assign(rounded_.size(), 0) : total_.assign(rounded_.size(), 0);
  }

  /// The first `count` lanes are used, and the coefficients of the others must be 0.
  [[gnu::flatten]] void add(const Features<T>& x, size_t count, const V* coefficients) {
    const size_t extent = shape_.extent, size = shape_.size;
    for (size_t k = 0; k < outputs_; ++k) {
      const V& coefficient = coefficients[k];
      V* recent = recent_.data() + (shape_.actions ? 0 : k * extent);
      if (shape_.layout == Layout::columns) {
        for (size_t i = 0; i < size; ++i) recent[i] = fma(coefficient, x.columns()[i], recent[i]);
      } else if (shape_.layout == Layout::rows) {
        const V* first = x.row(0) + (shape_.actions ? k * extent : 0);
        const size_t stride = x.stride();
        V spread[width<T>];
        unrolled<width<T>>([&](auto lane) { spread[lane] = V(at(coefficient, lane)); });
        for (size_t v = 0; v < extent; ++v) {
          V sums[2] = {recent[v], V(0)};
          unrolled<width<T>>([&](auto lane) {
            if (lane < count)
              sums[lane % 2] = fma(spread[lane], first[lane * stride + v], sums[lane % 2]);
          });
          recent[v] = sums[0] + sums[1];
        }
      } else if (brief_) {
        scatter(x, count, coefficient, &rounded_[k * size]);
      } else {
        scatter(x, count, coefficient, &total_[k * size]);
      }
    }
    if (recent_.size() && ++pending_ == short_while) settle();
  }

 private:
  static constexpr size_t short_while = 64;  ///< In vectors of observations.

  template <class U>
  void scatter(const Features<T>& x, size_t count, const V& coefficient, U* sum) const {
    const size_t extent = shape_.extent;
    if (extent == 1) {
      const Word<T>* active = x.active(0);
      for (size_t lane = 0; lane < count; ++lane) sum[active[lane]] += at(coefficient, lane);
      return;
    }
    for (size_t lane = 0; lane < count; ++lane) {
      const Word<T>* active = x.active(lane);
      const U amount = at(coefficient, lane);
#pragma GCC unroll 4
      for (size_t j = 0; j < extent; ++j) sum[active[j]] += amount;
    }
  }

  void settle() {
    for (size_t row = 0; pending_ && row < rows_; ++row) {
      double* total = &total_[row * shape_.size];
      if (shape_.layout == Layout::rows) {
        unpacker_.add_row(scalars(&recent_[row * shape_.extent]), 1, total);
      }
      for (size_t i = 0; shape_.layout == Layout::columns && i < shape_.size; ++i) {
        total[i] += reduce_add(recent_[row * shape_.size + i]);
      }
    }
    if (pending_) std::fill_n(recent_.data(), recent_.size(), V(0));
    pending_ = 0;
  }

  BasisShape shape_;
  size_t outputs_, rows_, pending_ = 0;
  bool brief_ = false;
  Unpacker<T> unpacker_;
  Buffer<V> recent_;
  std::vector<T> rounded_;
  std::vector<double> total_;
};

}  // namespace eligo
