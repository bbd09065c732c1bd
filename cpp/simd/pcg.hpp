#pragma once

#include <array>

#include "simd/lanes.hpp"

namespace eligo {

__extension__ typedef unsigned __int128 uint128;

/// The stream of numpy.random.default_rng(seed), which Gymnasium's environments draw from: PCG64
/// (O'Neill, 2014), seeded as SeedSequence does it.
class Pcg {
 public:
  void seed(uint128 seed) {
    const std::array<std::uint32_t, 4> pool = entropy_pool(seed);
    Hasher hash{0x8b51f9dd, 0x58f38ded};
    std::array<uint64_t, 4> words{};
    for (size_t i = 0; i < 8; ++i) words[i / 2] |= uint64_t{hash(pool[i % 4])} << (i % 2 * 32);
    increment_ = (uint128{words[2]} << 64 | words[3]) << 1 | 1;
    state_ = increment_ + (uint128{words[0]} << 64 | words[1]);
    advance();
  }

  uint64_t next() {
    advance();
    const auto high = static_cast<uint64_t>(state_ >> 64);
    return std::rotr(high ^ static_cast<uint64_t>(state_), int(high >> 58));
  }

  double uniform() { return static_cast<double>(static_cast<int64_t>(next() >> 11)) * 0x1p-53; }

 protected:
  uint128 state_, increment_;

 private:
  struct Hasher {
    std::uint32_t key, factor;

    std::uint32_t operator()(std::uint32_t x) {
      x ^= key;
      x *= key *= factor;
      return x ^ x >> 16;
    }
  };

  static std::array<std::uint32_t, 4> entropy_pool(uint128 seed) {
    Hasher hash{0x43b0d7e5, 0x931e8875};
    std::array<std::uint32_t, 4> pool;
    for (size_t i = 0; i < 4; ++i) pool[i] = hash(static_cast<std::uint32_t>(seed >> 32 * i));
    for (size_t from = 0; from < 4; ++from) {
      for (size_t to = 0; to < 4; ++to) {
        if (from == to) continue;
        const std::uint32_t mixed = 0xca01f9dd * pool[to] - 0x4973f715 * hash(pool[from]);
        pool[to] = mixed ^ mixed >> 16;
      }
    }
    return pool;
  }

  void advance() {
    state_ = state_ * (uint128{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645) + increment_;
  }
};

/// The same stream, as NumPy's distributions draw from it.
class Generator : Pcg {
 public:
  /// NumPy's `bitgen_t`.
  struct Interface {
    void* state;
    uint64_t (*next_uint64)(void*);
    std::uint32_t (*next_uint32)(void*);
    double (*next_double)(void*);
    uint64_t (*next_raw)(void*);
  };
  /// The state and the increment, each high word first, and then `spare_`.
  using Words = std::array<uint64_t, 5>;

  /// The increment is made odd. Otherwise the stream could stand still, and sampling never end.
  explicit Generator(const Words& words) : spare_(words[4]) {
    state_ = uint128{words[0]} << 64 | words[1];
    increment_ = uint128{words[2]} << 64 | words[3] | 1;
  }

  Words words() const {
    return {uint64_t(state_ >> 64), uint64_t(state_), uint64_t(increment_ >> 64),
            uint64_t(increment_), spare_};
  }

  void seed(uint128 seed) { Pcg::seed(seed), spare_ = 0; }

  Interface interface() {
    const auto whole = [](void* self) { return static_cast<Generator*>(self)->next(); };
    return {this, whole, [](void* self) { return static_cast<Generator*>(self)->half(); },
            [](void* self) { return static_cast<Generator*>(self)->uniform(); }, whole};
  }

 private:
  std::uint32_t half() {
    if (spare_) return static_cast<std::uint32_t>(std::exchange(spare_, 0) >> 32);
    const uint64_t word = next();
    spare_ = word | 1;
    return static_cast<std::uint32_t>(word);
  }

  uint64_t spare_;  ///< A word whose high half is yet to be used, or 0.
};

}  // namespace eligo
