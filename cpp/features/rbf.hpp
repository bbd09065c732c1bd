#pragma once

#include "features/product.hpp"
#include "simd/math.hpp"

namespace eligo {

/// A Gaussian at the middle of each bin, with σ one bin wide: their products are radial basis
/// functions (Sutton and Barto, section 9.5.5).
struct Bumps {
  template <class T>
  static void fill(Lanes<T> s, size_t count, Lanes<T>* out) {
    for (size_t k = 0; k < count; ++k) {
      const auto distance = fms(s, Lanes<T>(T(count)), Lanes<T>(T(k) + T(0.5)));
      out[k] = exp_of_negative(T(-0.5) * distance * distance);
    }
  }
};

}  // namespace eligo
