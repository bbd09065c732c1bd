#pragma once

#include "batch/subject.hpp"

namespace eligo {

/// One run's latest steps, in the order that they were taken.
template <class T>
class Replay {
  using V = Lanes<T>;

 public:
  /// An observation is `size` numbers: its `inputs`, and then any masks.
  Replay(size_t capacity, size_t inputs, size_t size)
      : capacity_(capacity),
        inputs_(inputs),
        size_(size),
        stride_(2 * size + 2),
        steps_(capacity * stride_),
        endings_(capacity) {}

  static double bytes(double capacity, size_t size) {
    return capacity * static_cast<double>((2 * size + 2) * sizeof(T) + 1);
  }

  size_t count() const { return std::min(added_, capacity_); }

  /// Adds the step of lane 0, whose observation and action are in `before`.
  void add(const T* before, T reward, const V* next_observation, bool terminated) {
    const size_t row = added_++ % capacity_;
    T* step = std::copy_n(before, size_ + 1, &steps_[row * stride_]);
    *step++ = reward;
    for (size_t i = 0; i < size_; ++i) step[i] = at(next_observation[i], 0);
    endings_[row] = terminated ? terminal : none;
  }

  /// Says that the next step starts a new episode.
  void cut() {
    if (added_) endings_[newest()] = std::max(endings_[newest()], truncation);
  }

  /// An n-step return is `rewards` + `discount`·(the value after step `last`).
  struct Return {
    T rewards, discount;
    size_t last;
  };

  Return look_ahead(size_t row, size_t n, T gamma) const {
    const size_t stop = newest();
    Return sum{0, 1, row};
    for (;; sum.last = sum.last + 1 == capacity_ ? 0 : sum.last + 1) {
      sum.rewards += sum.discount * steps_[sum.last * stride_ + size_ + 1];
      sum.discount *= endings_[sum.last] == terminal ? 0 : gamma;
      if (--n == 0 || endings_[sum.last] != none || sum.last == stop) return sum;
    }
  }

  Rows observations_and_actions() const { return {view(0, inputs_), view(size_, 1), {}}; }
  Rows next_observations() const {
    const Matrix masks = view(size_ + 2 + inputs_, size_ - inputs_);
    return {view(size_ + 2, inputs_), {}, size_ > inputs_ ? masks : Matrix{}};
  }

  void transfer(const Transfer& state) {
    state.count("added", added_);
    state.array("steps", steps_.data(), count() * stride_);
    state.array("endings", endings_.data(), count());
  }

 private:
  static constexpr std::uint8_t none = 0, truncation = 1, terminal = 2;

  size_t newest() const { return (added_ - 1) % capacity_; }

  Matrix view(size_t first, size_t columns) const {
    return {.data = reinterpret_cast<const char*>(steps_.data() + first),
            .type = sizeof(T) == 4 ? Matrix::Type::float32 : Matrix::Type::float64,
            .columns = columns,
            .row_stride = static_cast<std::ptrdiff_t>(stride_ * sizeof(T)),
            .column_stride = sizeof(T)};
  }

  size_t capacity_, inputs_, size_, stride_, added_ = 0;
  Buffer<T> steps_;  ///< Each is an observation, an action, a reward and the next observation.
  Buffer<std::uint8_t> endings_;
};

}  // namespace eligo
