#pragma once

#include <cmath>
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
  size_t states = 0;  ///< For a discrete observation; its origin is the first state.

  size_t size() const { return origin.size(); }

  template <class T>
  T encode(double value, size_t i, const char* what) const {
    const double input = value - origin[i];
    if (states) {
      if (!(input >= 0 && input < static_cast<double>(states) && input == std::floor(input))) {
        refuse(what, " must be a whole number from ", origin[0], " to ",
               origin[0] + static_cast<double>(states - 1), ", got ", value);
      }
    } else if (!(std::abs(input) <= std::numeric_limits<T>::max())) {
      refuse(what, " must be finite in ", sizeof(T) == 4 ? "float32" : "float64", ", got ", value,
             " for input ", i);
    }
    return static_cast<T>(input);
  }
};

}  // namespace eligo
