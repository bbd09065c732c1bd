#pragma once

#include "models/model.hpp"
#include "models/recent.hpp"
#include "simd/shuffle.hpp"

namespace eligo {

/// A linear model over binary features of which few are active, with exact lazy traces.
///
/// The decay goes into `trace_scale_` and the updates into `owed_`, so a step touches the active
/// features only, whatever λ and the size of the table. When the scale gets small, a run folds
/// both into the features that it has touched of late.
///
/// A feature's weights lie together, in cells of G outputs: their bases, then their traces.
template <class T, bool traced, size_t G>
class SparseModel final : public Model<T> {
  using V = Lanes<T>;
  static constexpr size_t parts = traced ? 2 : 1, N = G * parts;
  typedef T Cell __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T)), may_alias));

  static constexpr int fold_bits = 8;
  /// A trace that has been through this many folds since it last grew is below rounding error.
  static constexpr std::uint8_t lifetime = 1 + ceil_div(std::numeric_limits<T>::digits, fold_bits);

 public:
  SparseModel(std::shared_ptr<const Basis<T>> of, ModelShape how, size_t runs)
      : Model<T>(std::move(of), how, runs),
        size_(this->basis->shape.size),
        groups_(ceil_div(how.outputs, G)),
        // An odd number of lines keeps the runs' tables from competing for the same cache sets.
        table_size_((ceil_div(size_ * groups_ * N * sizeof(T), cache_line) | 1) * cache_line /
                    sizeof(T)),
        tables_(runs * table_size_),
        recent_(size_, traced ? runs : 0, lifetime) {}

  /// A cell at a time, of which the compiler makes vector code. Rows left out get 0 times another.
  void add_to_weights(size_t run, size_t first, size_t count, const T* change) override {
    with_groups([&, size = size_](auto groups) {
      for (size_t group = first / G; group * G < first + count; ++group) {
        T* __restrict base = find(run, group * G, 0).base;
        const T* rows[G];
        T used[G];
        unrolled<G>([&](auto g) {
          const size_t row = group * G + g - first;
          rows[g] = change + (row < count ? row * size : 0), used[g] = row < count;
        });
        for (size_t i = 0; i < size; ++i) {
          unrolled<G>([&](auto g) { base[i * groups * N + g] += used[g] * rows[g][i]; });
        }
      }
    });
  }

  void copy_weights(size_t run, const Model<T>& source) override {
    const auto& same = static_cast<const SparseModel&>(source);
    std::copy_n(&same.tables_[run * table_size_], table_size_, &tables_[run * table_size_]);
  }

  void transfer(const Transfer& state) override {
    Model<T>::transfer(state);
    if constexpr (traced) recent_.transfer(state);
  }

 private:
  static Cell* cells(T* numbers) { return reinterpret_cast<Cell*>(numbers); }

  Model<T>::Entry find(size_t run, size_t row, size_t feature) const override {
    T* base = &tables_[run * table_size_ + (feature * groups_ + row / G) * N + row % G];
    return {base, traced ? base + G : nullptr};
  }

  size_t spacing() const override { return groups_ * N; }

  [[gnu::flatten]] void multiply(Workspace<T>& work, Bits lanes, size_t run) const override {
    with_groups([&](auto groups) {
      for (size_t group = 0; group < groups; ++group) {
        Cell* sums = cells(scalars(&work.partial[group * N]));
        const bool own = run == this->own_lane;
        const Cell* first = cells(&tables_[own ? 0 : run * table_size_]) + group;
        const size_t apart = own ? table_size_ / N : 0, active = this->basis->shape.extent;
        const Word<T>* features = work.features.active(0);
        const size_t stride = work.features.active(1) - features;
        if constexpr (sizeof(Cell) <= sizeof(V)) {
          if (active == 1 && lanes == first_lanes(width<T>)) {
            std::array<V, N> all;
            unrolled<N>([&](auto j) {
              const auto some = join<sizeof(V), j * width<T> / N>(
                  [&](size_t lane) { return first[lane * apart + features[lane] * groups]; });
              all[j] = V::load_unaligned(reinterpret_cast<const T*>(&some));
            });
            // A later call for fewer lanes finds the others' sums there.
            unrolled<N>([&](auto j) { work.partial[group * N + j] = all[j]; });
            spread(all, work, group);
            continue;
          }
        }
        const auto add_all = [&](auto count) {
          for_each_lane(lanes, [&](size_t lane) {
            add_up(first + lane * apart, groups, features + lane * stride, count, sums[lane]);
          });
        };
        active == 1 ? add_all(std::integral_constant<size_t, 1>{}) : add_all(active);
        spread(work, group);
      }
    });
  }

  [[gnu::flatten]] void learn(V decay, Bits lanes) override {
    V per_scale(1);
    if constexpr (traced) {
      const auto which = mask<T>(lanes);
      assign(which, this->trace_scale_, this->trace_scale_ * decay);
      const auto due = which & (this->trace_scale_ < T(1) / (1 << fold_bits));
      if (any(due)) fold(due);
      per_scale /= this->trace_scale_;
      recent_.count(std::popcount(lanes) * this->basis->shape.extent);
    }
    with_groups([&](auto groups) {
      for (size_t group = 0; group < groups; ++group) {
        std::array<V, N> change;
        unrolled<G>([&](auto g) {
          const size_t k = group * G + g;
          change[g] = this->direct_[k];
          if constexpr (traced) {
            // The base gives back what the owed updates would wrongly make of the new trace.
            change[G + g] = this->gradient_[k] * per_scale;
            change[g] = fnma(this->owed_[k], change[G + g], change[g]);
          }
        });
        change = interleave(change);
        if (traced && group == 0 && recent_.listing()) {
          step<true>(groups, group, cells(scalars(change.data())), lanes);
        } else {
          step<false>(groups, group, cells(scalars(change.data())), lanes);
        }
        spread(this->work_, group);
      }
    });
  }

  /// Adds each run's change to the cells that were active, and adds up those that are active now.
  template <bool listing>
  void step(auto groups, size_t group, const Cell* changes, Bits lanes) {
    const size_t active = this->basis->shape.extent, apart = table_size_ / N;
    const Word<T>*before = this->previous_.active(0), *now = this->work_.features.active(0);
    const size_t stride = this->previous_.active(1) - before;
    Cell *sums = cells(scalars(&this->work_.partial[group * N])),
         *first = cells(tables_.data()) + group;
    for_each_lane(lanes, [&](size_t run) {
      Cell* table = first + run * apart;
      const Cell change = changes[run];
      recent_.template renew<listing>(run, [&](auto renew) {
        const auto add = [&](size_t i) {
          table[i * groups] += change;
          if constexpr (traced) renew(i);
        };
        const Word<T>*feature = before + run * stride, *end = feature + active;
        for (; end - feature >= 8; feature += 8) unrolled<8>([&](auto j) { add(feature[j]); });
        for (; feature != end; ++feature) add(*feature);
      });
      add_up(table, groups, now + run * stride, active, sums[run]);
    });
  }

  static void add_up(const Cell* table, auto groups, const Word<T>* features, auto active,
                     Cell& sum) {
    Cell even{}, odd{};
    size_t j = 0;
    for (; j + 4 <= active; j += 4) {
      even += table[features[j] * groups] + table[features[j + 1] * groups];
      odd += table[features[j + 2] * groups] + table[features[j + 3] * groups];
    }
    for (; j < active; ++j) even += table[features[j] * groups];
    sum = even + odd;
  }

  /// From each lane's summed cell to the products of a group's outputs.
  void spread(Workspace<T>& work, size_t group) const {
    std::array<V, N> sums;
    unrolled<N>([&](auto j) { sums[j] = work.partial[group * N + j]; });
    spread(sums, work, group);
  }

  static void spread(std::array<V, N> sums, Workspace<T>& work, size_t group) {
    sums = deinterleave(sums);
    V* products = &work.products[group * N];
    unrolled<N>([&](auto j) { products[j % G * parts + j / G] = sums[j]; });
  }

  /// base += owed·trace and trace *= scale, for the listed features of the runs that are due.
  [[gnu::noinline, gnu::flatten]] void fold(Mask<T> due) {
    with_groups([&](auto groups) {
      for (size_t group = 0; group < groups; ++group) {
        // Each run's factors as a cell: of the swapped halves, and of the cell itself.
        std::array<V, N> pays, keeps;
        unrolled<G>([&](auto g) {
          pays[g] = this->owed_[group * G + g], pays[G + g] = V(0);
          keeps[g] = V(1), keeps[G + g] = this->trace_scale_;
        });
        pays = interleave(pays), keeps = interleave(keeps);
        for_each_lane(bits(due), [&](size_t run) {
          fold(groups, group, run, cells(scalars(pays.data()))[run],
               cells(scalars(keeps.data()))[run]);
        });
      }
    });
    for (size_t k = 0; k < this->shape.outputs; ++k) assign(due, this->owed_[k], V(0));
    assign(due, this->trace_scale_, V(1));
    recent_.folded(std::popcount(bits(due)));
  }

  void fold(auto groups, size_t group, size_t run, const Cell& factors, const Cell& decays) {
    Cell* table = cells(&tables_[run * table_size_]) + group;
    Cell bases{};
    unrolled<G>([&](auto g) { bases[g()] = 1; });
    const Cell pay = factors, keep[2] = {bases, decays};
    const auto settle = [&](size_t i, bool kept) {
      Cell &cell = table[i * groups], swapped;
      [&]<size_t... n>(std::index_sequence<n...>) {
        swapped = __builtin_shufflevector(cell, cell, (n + G) % N...);
      }(std::make_index_sequence<N>{});
      cell = cell * keep[kept] + swapped * pay;
    };
    recent_.fold(run, at(this->trace_scale_, run) == 0, group + 1 == groups, settle);
  }

  /// Calls f with the number of cells per feature: a constant where it is 1, as it mostly is.
  void with_groups(auto f) const {
    if (N < 8 || groups_ == 1) return f(std::integral_constant<size_t, 1>{});
    if constexpr (N == 8) f(groups_);
  }

  const size_t size_, groups_, table_size_;
  mutable Buffer<T> tables_;
  Recent<T> recent_;
};

}  // namespace eligo
