#pragma once

#include <memory>

#include "returns/terms.hpp"

namespace eligo {

/// The n-step return is n − 1 steps of the discounted recurrence, applied to a one-step target.
/// Those steps are composed by doubling, in about log n passes over a tile that stays in the cache.
template <class T>
class NStep {
  using V = Lanes<T>;
  static constexpr size_t W = width<T>, capacity = StepSource<T>::capacity;

 public:
  NStep(const Scan& scan, size_t columns)
      : scan_(scan),
        ahead_(std::min(scan.n, scan.length) - 1),
        columns_(std::min(columns, ahead_ < 32 ? size_t{512} : 4 * W)),
        rows_(std::min(scan.length, std::max(8 * ahead_, capacity / columns_))),
        // The tile, the steps that its last row looks ahead to, and room for whole vectors.
        size_((ceil_div((rows_ + ahead_) * columns_, W) + 2) * W + W),
        memory_(size_ * 3 > std::size(small_) * W ? new V[size_ * 3 / W] : nullptr) {}

  [[gnu::flatten]] bool run(StepSource<T>& source, size_t slab, size_t left, size_t right, T* out) {
    T *now = scalars(memory_ ? memory_.get() : small_), *keep = now + size_, *target = keep + size_;
    const size_t inner = scan_.inner, length = scan_.length, start = slab * length * inner;
    const size_t total = scan_.outer * length * inner;
    Watch<T> watch;
    for (size_t top = 0; top < length; top += rows_) {
      for (size_t column = left; column < right; column += columns_) {
        const size_t columns = std::min(columns_, right - column);
        const size_t rows = std::min(rows_, length - top),
                     seen = std::min(rows + ahead_, length - top);
        const size_t last_row = (length - 1 - top) * columns;
        // Calls f(place in the tile, place in the array, count) for the stretches of some rows.
        const auto for_each_stretch = [&](size_t count, auto f) {
          const size_t step = columns == inner ? capacity : columns;
          for (size_t i = 0, t = top; i < count * columns; i += step, ++t) {
            f(i, start + column + (columns == inner ? top * inner + i : t * inner),
              std::min(step, count * columns - i));
          }
        };
        for_each_stretch(seen, [&](size_t place, size_t first, size_t count) {
          const size_t whole = ceil_div(count, W) * W, real = std::min(whole, total - first);
          const Steps<T> steps = source(first, real, whole - real);
          for (size_t i = 0, j = place; i < count; i += W, j += W) {
            const auto last = j + W > last_row ? lanes_from<T>(last_row, j) : Mask<T>(false);
            const auto terms = steps.template terms<Return::discounted>(i, last);
            terms.now.store_unaligned(now + j), terms.keep.store_unaligned(keep + j);
            steps.template terms<Return::discounted>(i, Mask<T>(true))
                .now.store_unaligned(target + j);
          }
        });
        for (T* array : {now, keep, target}) {
          std::fill(array + seen * columns, array + (rows + ahead_) * columns + 2 * W, T(0));
        }
        const auto [span, left_over] = compose(now, keep, target, rows * columns, columns);
        const size_t lag = span * columns, reach = left_over * columns;
        const auto apply = [&](size_t i) {
          V sum = load(target + i + reach);
          for (size_t j = i + reach; j > i;)
            j -= lag, sum = fma(load(keep + j), sum, load(now + j));
          return sum;
        };
        for_each_stretch(rows, [&](size_t place, size_t first, size_t count) {
          size_t i = 0;
          for (; i + W <= count; i += W) watch(apply(place + i)).store_unaligned(out + first + i);
          if (i == count) return;
          const V tail = watch(only(~lanes_from<T>(count, i), apply(place + i)));
          for (size_t lane = 0; i < count; ++i, ++lane) out[first + i] = at(tail, lane);
        });
      }
    }
    return all(watch.sound);
  }

 private:
  static V load(const T* from) { return V::load_unaligned(from); }

  /// Makes `now` and `keep` stand for ever longer spans of steps, until only a few spans are left
  /// to apply. Returns the span and the steps left. Passes run forward, in place.
  std::pair<size_t, size_t> compose(T* now, T* keep, T* target, size_t needed,
                                    size_t columns) const {
    size_t span = 1, left = ahead_;
    for (; left > 8 * span; span *= 2) {
      const size_t lag = span * columns;
      if (left & span) {
        left -= span;
        for (size_t i = 0; i < needed + left * columns; i += W) {
          fma(load(keep + i), load(target + i + lag), load(now + i)).store_unaligned(target + i);
        }
      }
      for (size_t i = 0; i < needed + (left - 2 * span) * columns; i += W) {
        const V first = load(keep + i), both = first * load(keep + i + lag);
        fma(first, load(now + i + lag), load(now + i)).store_unaligned(now + i);
        both.store_unaligned(keep + i);
      }
    }
    return {span, left};
  }

  const Scan& scan_;
  size_t ahead_, columns_, rows_, size_;
  V small_[4096 / W];
  std::unique_ptr<V[]> memory_;
};

}  // namespace eligo
