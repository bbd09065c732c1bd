#pragma once

#include <cmath>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "simd/lanes.hpp"

namespace eligo {

[[noreturn, gnu::cold, gnu::noinline]] void refuse(const auto&... parts) {
  std::ostringstream message;
  message.precision(15);
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

/// How observations from outside become the core's inputs. Each input is taken relative to its
/// origin while still in float64, so that a narrow range far from zero survives float32.
struct Inputs {
  std::vector<double> origin;
  /// The values that each discrete input has, of which its origin is the first. 0 for a real one.
  std::vector<size_t> counts;

  size_t size() const { return origin.size(); }
  size_t choices() const { return std::reduce(counts.begin(), counts.end()); }

  template <class T>
  T encode(double value, size_t i, const char* what) const {
    const double input = value - origin[i];
    if (const size_t states = counts[i]) {
      if (!(input >= 0 && input < static_cast<double>(states) && input == std::floor(input))) {
        refuse(what, " must be a whole number from ", origin[i], " to ",
               origin[i] + static_cast<double>(states - 1), ", got ", value,
               size() > 1 ? " for input " + std::to_string(i) : "");
      }
    } else if (!(std::abs(input) <= std::numeric_limits<T>::max())) {
      refuse(what, " must be finite in ", sizeof(T) == 4 ? "float32" : "float64", ", got ", value,
             " for input ", i);
    }
    return static_cast<T>(input);
  }
};

}  // namespace eligo
