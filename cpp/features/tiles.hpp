#pragma once

#include "features/basis.hpp"
#include "features/scaler.hpp"

namespace eligo {

/// Where the tiles of each tiling lie. In tiling k, the active one is
/// Σ_i strides[i, k] · floor(bins[i] · s_i + offsets[i, k]), hashed if `hash_bits` is not 0.
struct Tilings {
  size_t count, tiles_each;
  std::vector<double> bins, offsets;
  std::vector<uint64_t> strides;
  int hash_bits;
};

/// Tile coding (Sutton and Barto, section 9.5.4), with a run's tilings across the lanes.
template <class T>
class Tiles final : public Basis<T> {
  using V = Lanes<T>;
  using Words = Lanes<Word<T>>;

 public:
  Tiles(const Tilings& tilings, const std::vector<Range>& ranges)
      : Basis<T>({.layout = Layout::sparse,
                  .size = tilings.count * tilings.tiles_each,
                  .extent = tilings.count,
                  .scratch = ranges.size()}),
        scaler_(ranges),
        bins_(tilings.bins.begin(), tilings.bins.end()),
        first_tile_(ceil_div(tilings.count, width<T>)),
        grids_(first_tile_.size() * ranges.size()),
        hash_bits_(tilings.hash_bits) {
    for (size_t k = 0; k < tilings.count; ++k) {
      const size_t v = k / width<T>, lane = k % width<T>;
      at(first_tile_[v], lane) = static_cast<Word<T>>(k * tilings.tiles_each);
      for (size_t i = 0; i < ranges.size(); ++i) {
        Grid& grid = grids_[v * ranges.size() + i];
        at(grid.offset, lane) = T(tilings.offsets[i * tilings.count + k]);
        at(grid.stride, lane) = static_cast<Word<T>>(tilings.strides[i * tilings.count + k]);
      }
    }
  }

  [[gnu::flatten]] void compute(const V* observation, Bits lanes, Features<T>& out) const override {
    const size_t inputs = scaler_.size(), stride = out.stride() * width<T>;
    const int hash_bits = hash_bits_;
    const bool single = this->shape.extent == 1;
    V* position = out.scratch();
    for (size_t i = 0; i < inputs; ++i) {
      const V cells = scaler_.cells(observation, i, bins_[i]);
      position[i] = only(cells >= T(0), cells);  // even NaN is in some tile
    }
    for (size_t v = 0; v < first_tile_.size(); ++v) {
      const Grid* grids = &grids_[v * inputs];
      const Words first_tile = first_tile_[v];
      Word<T>* active = out.active(0) + v * width<T>;
      for_each_lane(lanes, [&](size_t lane) {
        Words tile(0);
        for (size_t i = 0; i < inputs; ++i) {
          const auto cell = to_int(at(position[i], lane) + grids[i].offset);
          tile += xsimd::bitwise_cast<Word<T>>(cell) * grids[i].stride;
        }
        if (hash_bits) tile = hash(tile) >> (32 - hash_bits);
        if (single) {
          active[lane] = at(tile, 0);
        } else {
          (first_tile + tile).store_aligned(active + lane * stride);
        }
      });
    }
    out.squared_norm = V(T(this->shape.extent));
  }

 private:
  /// Of the low 32 bits, so that float32 and float64 agree.
  static Words hash(Words x) {
    const Words low(0xffffffff);
    x &= low;
    return ((x ^ (x >> 16)) * Words(0x9e3779b1)) & low;
  }

  struct Grid {
    V offset;
    Words stride;
  };

  Scaler<T> scaler_;
  std::vector<T> bins_;
  Buffer<Words> first_tile_;
  Buffer<Grid> grids_;
  int hash_bits_;
};

}  // namespace eligo
