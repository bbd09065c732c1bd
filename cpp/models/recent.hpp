#pragma once

#include "simd/buffer.hpp"
#include "simd/state.hpp"

namespace eligo {

/// The sparse features of each run that have a trace, and how many more folds each will last.
///
/// A fold finds them in a list or, where that is less work than keeping one, by scanning the ages.
/// Both ways find the same features, so the choice changes no bit.
template <class T>
class Recent {
  using Age = std::uint8_t;
  using Ages = Lanes<Age>;

 public:
  Recent(size_t size, size_t runs, Age lifetime)
      : size_(size),
        runs_(runs),
        vectors_(ceil_div(size, width<Age>)),
        lifetime_(lifetime),
        folds_left_(runs * vectors_),
        lists_(runs * (size + 1)) {}

  bool listing() const { return listing_; }
  /// Says that a step has renewed this many features, over all runs.
  void count(size_t features) { renewed_ += features; }

  /// Calls use(renew), where renew(feature) gives one of the run's features its full lifetime.
  template <bool listing>
  [[gnu::always_inline]] void renew(size_t run, auto use) {
    Age *left = folds_left(run), lifetime = lifetime_;
    std::uint32_t* listed = list(run);
    size_t length = lengths_[run];
    use([&](size_t i) {
      if constexpr (listing) listed[length] = static_cast<std::uint32_t>(i), length += left[i] == 0;
      left[i] = lifetime;
    });
    if constexpr (listing) lengths_[run] = length;
  }

  /// Calls f(feature, whether it keeps its trace) for each of a run's; after a `cut`, none does.
  /// The call that is `last` for this fold ages them, and the others change nothing.
  void fold(size_t run, bool cut, bool last, auto f) {
    listing_ ? fold_list(run, cut, last, f) : fold_all(run, cut, last, f);
  }

  /// Says that this many runs have folded, and that none is part of the way through.
  void folded(size_t runs) {
    if ((folds_ += runs) >= 64) choose();
  }

  void transfer(const Transfer& state) {
    state.array("folds_left", folds_left(state.lane()), size_);
    if (state.loading()) relist(state.lane());
  }

 private:
  Age* folds_left(size_t run) { return scalars(folds_left_.data() + run * vectors_); }
  std::uint32_t* list(size_t run) { return lists_.data() + run * (size_ + 1); }

  void fold_list(size_t run, bool cut, bool last, auto f) {
    Age* ages = folds_left(run);
    std::uint32_t* listed = list(run);
    const size_t length = lengths_[run];
    size_t kept = 0;
    for (size_t j = 0; cut && j < length; ++j) {
      f(listed[j], false);
      if (last) ages[listed[j]] = 0;
    }
    for (size_t j = 0; !cut && j < length; ++j) {
      const std::uint32_t i = listed[j];
      const Age left = Age(ages[i] - 1);
      f(i, left != 0);
      if (last) ages[i] = left, listed[kept] = i, kept += left != 0;
    }
    if (last) lengths_[run] = kept;
  }

  void fold_all(size_t run, bool cut, bool last, auto f) {
    Ages* ages = &folds_left_[run * vectors_];
    for (size_t v = 0, vectors = vectors_; v < vectors; ++v) {
      const Ages left = cut ? Ages(0) : ssub(ages[v], Ages(1));
      const uint64_t kept = (left != Ages(0)).mask(), dropped = (ages[v] != Ages(0)).mask() & ~kept;
      for (uint64_t i = kept; i; i &= i - 1) f(v * width<Age> + std::countr_zero(i), true);
      for (uint64_t i = dropped; i; i &= i - 1) f(v * width<Age> + std::countr_zero(i), false);
      if (last) ages[v] = left;
    }
  }

  /// Scanning a vector of ages costs about as much as listing this many features.
  [[gnu::noinline]] void choose() {
    constexpr size_t scan = 12;
    const bool was = std::exchange(listing_, renewed_ < folds_ * vectors_ * scan);
    for (size_t run = 0; listing_ && !was && run < runs_; ++run) relist(run);
    renewed_ = folds_ = 0;
  }

  void relist(size_t run) {
    lengths_[run] = 0;
    for (std::uint32_t i = 0; i < size_; ++i) {
      if (folds_left(run)[i]) list(run)[lengths_[run]++] = i;
    }
  }

  const size_t size_, runs_, vectors_;
  const Age lifetime_;
  Buffer<Ages> folds_left_;  ///< Not 0 for exactly the features that have a trace.
  Buffer<std::uint32_t> lists_;
  std::array<size_t, width<T>> lengths_{};
  size_t renewed_ = 0, folds_ = 0;
  bool listing_ = true;
};

}  // namespace eligo
