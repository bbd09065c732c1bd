// The backward scan. The order of its operations follows from the sizes of the axis of time and
// those after it, so strides, threads and leading axes change no bits.
#pragma once

#include <atomic>

#include "returns/n_step.hpp"
#include "returns/terms.hpp"
#include "simd/float_mode.hpp"
#include "simd/threads.hpp"

namespace eligo {

/// For at least a vector of columns: row by row, each from the one just written.
template <class T, Return kind>
[[gnu::flatten]] bool scan_wide(const Scan& scan, StepSource<T>& source, size_t slab, size_t left,
                                size_t right, T* out) {
  using V = Lanes<T>;
  constexpr size_t W = width<T>, capacity = StepSource<T>::capacity;
  const size_t inner = scan.inner, start = slab * scan.length * inner;
  // Memory is read fastest in one unbroken direction, and TD errors come as a single row.
  constexpr bool forward = kind == Return::td_error;
  Watch<T> watch;
  const auto row = [&](const Steps<T>& steps, size_t from, size_t count, T* to, auto last) {
    const auto put = [&](size_t i) {
      const auto [now, keep] = steps.template terms<kind>(from + i, Mask<T>(last()));
      const bool alone = last() || kind == Return::td_error;
      watch(alone ? now : fma(keep, V::load_unaligned(to + i + inner), now))
          .store_unaligned(to + i);
    };
    // Vectors may overlap, and then agree. In a long row, all but the outer two are aligned.
    if (count > W) put(count - W);
    const size_t skew = count < 16 * W ? 0 : reinterpret_cast<std::uintptr_t>(to) / sizeof(T) % W;
    const size_t whole = (count + skew - 1) / W;
    for (size_t k = 1; k < whole; ++k) put((forward ? k : whole - k) * W - skew);
    put(0);
  };
  const size_t rows_at_once = right - left == inner ? std::max<size_t>(1, capacity / inner) : 1;
  for (size_t top = scan.length; top > 0;) {
    const size_t bottom = top - std::min(top, rows_at_once);
    for (size_t done = 0; done < right - left; done += capacity) {
      const size_t count = std::clamp(right - left - done, W, capacity);
      const size_t passed = std::min(done, right - left - count);
      const size_t column = forward ? left + passed : right - passed - count;
      const size_t first = start + bottom * inner + column;
      const Steps<T> steps = source(first, (top - bottom - 1) * inner + count);
      for (size_t t = top; t-- > bottom;) {
        const size_t from = (t - bottom) * inner;
        if (t + 1 == scan.length) {
          row(steps, from, count, out + first + from, std::true_type{});
        } else {
          row(steps, from, count, out + first + from, std::false_type{});
        }
      }
    }
    top = bottom;
  }
  return all(watch.sound);
}

/// For fewer columns, a vector holds several steps of each. They are composed by doubling, which
/// leaves one multiply-add per vector in the chain that runs through time.
template <class T>
class NarrowScan {
  using V = Lanes<T>;
  using Words = Lanes<Word<T>>;
  static constexpr size_t W = width<T>;

 public:
  explicit NarrowScan(size_t inner) {
    Words lane;
    for (size_t i = 0; i < W; ++i) at(lane, i) = static_cast<Word<T>>(i);
    // Where each lane's column first appears in the next vector.
    onward_ = lane;
    for (size_t lag = inner; lag < W; lag *= 2, ++rounds_) {
      later_[rounds_] = (lane + Words(lag)) & Words(W - 1);
      inside_[rounds_] = ~lanes_from<T>(W - lag, 0);
    }
    for (size_t round = rounds_; round-- > 0;) {
      const Words further = onward_ + Words(inner << round);
      assign(further < Words(W), onward_, further);
    }
    onward_ = (onward_ + Words(inner)) & Words(W - 1);
  }

  template <Return kind>
  [[gnu::flatten]] bool run(const Scan& scan, StepSource<T>& source, size_t slab, T* out) const {
    const size_t size = scan.length * scan.inner, start = slab * size, last_row = size - scan.inner;
    const NarrowScan plan = *this;
    Watch<T> watch;
    V after(0);
    const auto next = [&](const Steps<T>& steps, size_t i, Mask<T> last) {
      auto [now, keep] = steps.template terms<kind>(i, last);
      if constexpr (kind == Return::td_error) return watch(now);
      unrolled<most_rounds>([&](auto round) {
        if (round >= plan.rounds_) return;
        assign(plan.inside_[round], now, fma(keep, swizzle(now, plan.later_[round]), now));
        assign(plan.inside_[round], keep, keep * swizzle(keep, plan.later_[round]));
      });
      return after = watch(fma(keep, swizzle(after, plan.onward_), now));
    };
    size_t end = size / W * W;
    if (const size_t rest = size - end) {
      const V tail = next(source(start + end, rest, W - rest), 0, lanes_from<T>(last_row, end));
      for (size_t i = 0; i < rest; ++i) out[start + end + i] = at(tail, i);
    }
    while (end > 0) {
      const size_t count = std::min(end, StepSource<T>::capacity), first = end - count;
      const Steps<T> steps = source(start + first, count);
      T* to = out + start + first;
      size_t i = count - W;
      next(steps, i, lanes_from<T>(last_row, first + i)).store_unaligned(to + i);
      while (i > 0) i -= W, next(steps, i, Mask<T>(false)).store_unaligned(to + i);
      end = first;
    }
    return all(watch.sound);
  }

 private:
  static constexpr size_t most_rounds = std::bit_width(W) - 1;
  size_t rounds_ = 0;
  std::array<Words, most_rounds> later_{};
  std::array<Mask<T>, most_rounds> inside_{};
  Words onward_;
};

/// Fills `out`, which has the scan's shape in C order. Returns whether all of it is finite.
template <class T, Return kind>
bool run_scan(const Scan& scan, size_t threads, T* out) {
  constexpr size_t worth_a_thread = 1 << 18;
  const size_t slab_size = scan.length * scan.inner;
  threads = std::clamp<size_t>(scan.outer * slab_size / worth_a_thread, 1, threads);
  // A job is some whole slabs or, if there are too few of those, some columns of each.
  const size_t strips =
      scan.outer >= threads ? 1 : std::clamp<size_t>(scan.inner / 256, 1, threads);
  const size_t jobs = strips > 1 ? strips : std::min(threads, scan.outer);
  std::atomic<bool> sound = true;
  parallel_for(jobs, threads, [&](size_t job, size_t) {
    const auto mode = FloatMode::flushing();
    const auto share = [&](size_t total, size_t i) {
      return jobs == 1 ? total * i : total * i / jobs;
    };
    const size_t left = strips > 1 ? share(scan.inner, job) : 0;
    const size_t right = strips > 1 ? share(scan.inner, job + 1) : scan.inner;
    const auto for_each_slab = [&](auto run) {
      const size_t last = strips > 1 ? scan.outer : share(scan.outer, job + 1);
      for (size_t slab = strips > 1 ? 0 : share(scan.outer, job); slab < last; ++slab) {
        if (!run(slab)) sound = false;
      }
    };
    StepSource<T> source(scan);
    if constexpr (kind == Return::n_step) {
      NStep<T> n_step(scan, right - left);
      for_each_slab([&](size_t slab) { return n_step.run(source, slab, left, right, out); });
    } else if (scan.inner >= width<T>) {
      for_each_slab(
          [&](size_t slab) { return scan_wide<T, kind>(scan, source, slab, left, right, out); });
    } else {
      const NarrowScan<T> narrow(scan.inner);
      for_each_slab(
          [&](size_t slab) { return narrow.template run<kind>(scan, source, slab, out); });
    }
  });
  return sound;
}

template <class T>
bool run_scan(const Scan& scan, size_t threads, T* out) {
  if (scan.outer * scan.length * scan.inner == 0) return true;
  bool sound = false;
  unrolled<5>([&](auto kind) {
    if (scan.kind == Return(kind())) sound = run_scan<T, Return(kind())>(scan, threads, out);
  });
  return sound;
}

}  // namespace eligo
