#pragma once

#include "features/product.hpp"

namespace eligo {

/// 1, s, s², ...: their products are the polynomial basis (Sutton and Barto, section 9.5.1).
struct Powers {
  template <class T>
  static void fill(Lanes<T> s, size_t count, Lanes<T>* out) {
    Lanes<T> power(1);
    for (size_t k = 0; k < count; ++k, power *= s) out[k] = power;
  }
};

}  // namespace eligo
