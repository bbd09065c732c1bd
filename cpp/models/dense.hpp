// Linear models over dense features.
#pragma once

#include "models/sweep.hpp"
#include "simd/shuffle.hpp"

namespace eligo {

/// Runs across the lanes: one pass serves the whole block.
template <class T, bool traced>
class ColumnModel final : public Model<T> {
  using V = Lanes<T>;
  static constexpr size_t parts = traced ? 2 : 1;

 public:
  ColumnModel(std::shared_ptr<const Basis<T>> of, ModelShape how, size_t runs)
      : Model<T>(std::move(of), how, runs),
        cell_size_(how.outputs * parts),
        cells_(this->basis->shape.size * cell_size_) {}

 private:
  Model<T>::Entry find(size_t run, size_t row, size_t feature) const override {
    V* cell = &cells_[feature * cell_size_ + row * parts];
    return {&at(cell[0], run), traced ? &at(cell[1], run) : nullptr};
  }

  [[gnu::flatten]] void multiply(Workspace<T>& work, Bits, size_t run) const override {
    sweep<Pass{traced, false, false}>(
        work, nullptr, [&](const V& v) { return run == this->own_lane ? v : V(at(v, run)); }, {});
  }

  [[gnu::flatten]] void learn(V decay, Bits lanes) override {
    const auto which = mask<T>(lanes);
    const auto load = [](const V& v) { return v; };
    if (this->shape.direct) {
      sweep<Pass{traced, traced, true}>(this->work_, &decay, load, which);
    } else {
      sweep<Pass{traced, traced, false}>(this->work_, &decay, load, which);
    }
    for (size_t k = 0; traced && k < this->shape.outputs; ++k) assign(which, this->owed_[k], V(0));
  }

  template <Pass pass>
  void sweep(Workspace<T>& work, const V* decay, auto load, Mask<T> which) const {
    for_each_group(this->shape.outputs, [&](size_t k, auto size) {
      const Sweep<T> job{&cells_[k * parts],
                         cell_size_,
                         this->basis->shape.size,
                         this->previous_.columns(),
                         work.features.columns(),
                         decay,
                         &this->owed_[k],
                         &this->gradient_[k],
                         &this->direct_[k],
                         &work.products[k * parts],
                         1};
      job.template run<size(), pass>([](const V& v) { return v; }, load,
                                     [&](V& to, V v) { assign(which, to, v); });
    });
  }

  size_t cell_size_;
  mutable Buffer<V> cells_;
};

/// The storage of the models that keep each run's weights in a row.
template <class T, bool traced>
class RowStorage : public Model<T> {
 protected:
  using V = Lanes<T>;
  static constexpr size_t parts = traced ? 2 : 1;

  RowStorage(std::shared_ptr<const Basis<T>> of, ModelShape how, size_t runs)
      : Model<T>(std::move(of), how, runs),
        length_(this->basis->shape.extent),
        cell_size_(this->rows() * parts),
        cells_(runs * length_ * cell_size_) {}

  V* cells(size_t run) const { return &cells_[run * length_ * cell_size_]; }

  /// Adds up each lane's partial sums, into its lane of the products.
  void add_up(Workspace<T>& work, Bits lanes) const {
    const size_t count = std::bit_width(lanes);
    for (size_t j = 0; j < this->shape.outputs * parts; ++j) {
      assign(mask<T>(lanes), work.products[j], row_sums(&work.partial[j * width<T>], count));
    }
  }

  void settled(Bits lanes) {
    for (size_t k = 0; traced && k < this->shape.outputs; ++k) {
      assign(mask<T>(lanes), this->owed_[k], V(0));
    }
  }

  const size_t length_, cell_size_;

 private:
  Model<T>::Entry find(size_t run, size_t row, size_t feature) const final {
    const size_t place = this->basis->place(feature);
    V* cell = cells(run) + place / width<T> * cell_size_ + row * parts;
    return {&at(cell[0], place % width<T>), traced ? &at(cell[1], place % width<T>) : nullptr};
  }

  mutable Buffer<V> cells_;
};

/// Features along the lanes: one pass per run.
template <class T, bool traced>
class RowModel final : public RowStorage<T, traced> {
  using V = Lanes<T>;
  using RowStorage<T, traced>::parts;

 public:
  RowModel(std::shared_ptr<const Basis<T>> of, ModelShape how, size_t runs)
      : RowStorage<T, traced>(std::move(of), how, runs) {}

 private:
  [[gnu::flatten]] void multiply(Workspace<T>& work, Bits lanes, size_t run) const override {
    sweep<Pass{traced, false, false}>(work, nullptr, lanes, run);
  }

  [[gnu::flatten]] void learn(V decay, Bits lanes) override {
    if (this->shape.direct) {
      sweep<Pass{traced, traced, true}>(this->work_, &decay, lanes, this->own_lane);
    } else {
      sweep<Pass{traced, traced, false}>(this->work_, &decay, lanes, this->own_lane);
    }
    this->settled(lanes);
  }

  template <Pass pass>
  void sweep(Workspace<T>& work, const V* decay, Bits lanes, size_t run) const {
    const bool own = run == this->own_lane;
    const size_t length = this->length_, run_stride = own ? length * this->cell_size_ : 0;
    for_each_group(this->shape.outputs, [&](size_t k, auto size) {
      const Sweep<T> first{this->cells(own ? 0 : run) + k * parts,
                           this->cell_size_,
                           length,
                           this->previous_.row(0),
                           work.features.row(0),
                           decay,
                           &this->owed_[k],
                           &this->gradient_[k],
                           &this->direct_[k],
                           &work.partial[k * parts * width<T>],
                           width<T>};
      for_each_lane(lanes, [&](size_t lane) {
        Sweep<T> job = first;
        job.cells += lane * run_stride, job.next += lane * length, job.sums += lane;
        if constexpr (pass.tracing || pass.direct) job.now += lane * length;
        job.template run_row<size(), pass>(lane);
      });
    });
    this->add_up(work, lanes);
  }
};

/// For x(s, a): one row of weights, and an output for each action's features.
template <class T, bool traced>
class SharedModel final : public RowStorage<T, traced> {
  using V = Lanes<T>;
  using RowStorage<T, traced>::parts;

 public:
  SharedModel(std::shared_ptr<const Basis<T>> of, ModelShape how, size_t runs)
      : RowStorage<T, traced>(std::move(of), how, runs), blend_(this->length_) {}

 private:
  [[gnu::flatten]] void multiply(Workspace<T>& work, Bits lanes, size_t run) const override {
    for_each_lane(lanes, [&](size_t lane) {
      for (size_t action = 0; action < this->shape.outputs; ++action) {
        Sweep<T> job = sweep(run == this->own_lane ? lane : run, work);
        job.next = work.features.row(lane) + action * this->length_;
        job.sums += action * parts * width<T> + lane;
        job.template run_row<1, Pass{traced, false, false}>(lane);
      }
    });
    this->add_up(work, lanes);
  }

  [[gnu::flatten]] void learn(V decay, Bits lanes) override {
    const V one(1);
    for_each_lane(lanes, [&](size_t lane) {
      Sweep<T> job = sweep(lane, this->work_);
      job.now = job.next = blend_.data(), job.sums += lane;
      job.decay = &decay, job.owed = this->owed_.data(), job.gradient = job.direct = &one;
      if constexpr (traced) {
        blend(this->gradient_.data(), lane);
        job.template run_row<1, Pass{true, true, false}>(lane);
      }
      if (this->shape.direct) {
        blend(this->direct_.data(), lane);
        job.template run_row<1, Pass{traced, false, true}>(lane);
      }
    });
    this->settled(lanes);
    multiply(this->work_, lanes, this->own_lane);
  }

  Sweep<T> sweep(size_t run, Workspace<T>& work) const {
    Sweep<T> job{};
    job.cells = this->cells(run), job.cell_size = parts, job.length = this->length_;
    job.sums = work.partial.data(), job.sums_stride = width<T>;
    return job;
  }

  /// Σ_a coefficient_a · x(s, a), which is the gradient in the shared weights.
  void blend(const V* coefficients, size_t lane) {
    const V* x = this->previous_.row(lane);
    for (size_t i = 0; i < this->length_; ++i) {
      V sum(0);
      for (size_t action = 0; action < this->shape.outputs; ++action) {
        sum = fma(V(at(coefficients[action], lane)), x[action * this->length_ + i], sum);
      }
      blend_[i] = sum;
    }
  }

  Buffer<V> blend_;
};

}  // namespace eligo
