#pragma once

#include "simd/lanes.hpp"

namespace eligo {

/// Turns the rewards of one episode into its returns, summed in float64. They are every `stride`th
/// of `size` numbers.
template <class T>
void discount_in_place(T* rewards, size_t size, size_t stride, double gamma) {
  const double twice = gamma * gamma;
  double sum = 0;
  // Two steps at a time halve the chain of dependent operations.
  for (; size > stride; size -= 2 * stride) {
    const double later = rewards[size - stride], earlier = rewards[size - 2 * stride];
    rewards[size - stride] = static_cast<T>(later + gamma * sum);
    sum = (earlier + gamma * later) + twice * sum;
    rewards[size - 2 * stride] = static_cast<T>(sum);
  }
  if (size) rewards[0] = static_cast<T>(rewards[0] + gamma * sum);
}

}  // namespace eligo
