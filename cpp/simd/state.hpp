#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "simd/lanes.hpp"

namespace eligo {

using Field = std::variant<std::vector<float>, std::vector<double>, std::vector<int64_t>>;
/// All that one run remembers, by name, in a form that knows nothing of lanes or layouts.
using State = std::map<std::string, Field>;

/// Copies the state of one lane out of the stages, or into them. A stage lists its fields once,
/// for both directions.
class Transfer {
 public:
  enum Direction { save, load };

  Transfer(State& state, Direction direction, size_t lane, std::string prefix = "")
      : state_(state), direction_(direction), lane_(lane), prefix_(std::move(prefix)) {}

  bool loading() const { return direction_ == load; }
  size_t lane() const { return lane_; }
  Transfer within(const std::string& name) const {
    return {state_, direction_, lane_, prefix_ + name + "."};
  }
  Transfer in_lane(size_t lane) const { return {state_, direction_, lane, prefix_}; }

  /// `count` numbers, of which item(i) is a reference to number i.
  template <class Item>
  void items(const std::string& name, size_t count, Item item) const {
    using U = std::remove_reference_t<decltype(item(0))>;
    using Stored = std::conditional_t<std::is_floating_point_v<U>, U, int64_t>;
    std::vector<Stored> values(count);
    if (!loading()) {
      for (size_t i = 0; i < count; ++i) values[i] = static_cast<Stored>(item(i));
    }
    sequence(name, values);
    if (loading()) {
      if (values.size() != count) refuse(name);
      for (size_t i = 0; i < count; ++i) item(i) = static_cast<U>(values[i]);
    }
  }

  /// Numbers whose count is itself part of the state.
  template <class U>
  void sequence(const std::string& name, std::vector<U>& values) const {
    if (!loading()) {
      state_[prefix_ + name] = values;
      return;
    }
    const auto found = state_.find(prefix_ + name);
    if (found == state_.end() || !std::holds_alternative<std::vector<U>>(found->second)) {
      refuse(name);
    }
    values = std::get<std::vector<U>>(found->second);
  }

  template <class U>
  void number(const std::string& name, U& value) const {
    items(name, 1, [&](size_t) -> U& { return value; });
  }

  template <class T>
  void lanes(const std::string& name, Lanes<T>* vectors, size_t count = 1) const {
    items(name, count, [&](size_t i) -> T& { return at(vectors[i], lane_); });
  }

  void flag(const std::string& name, Bits& set) const {
    bool value = set & bit(lane_);
    number(name, value);
    set = value ? set | bit(lane_) : set & ~bit(lane_);
  }

  [[noreturn]] void refuse(const std::string& name) const {
    throw std::invalid_argument("the state's " + prefix_ + name + " does not fit this learner");
  }

 private:
  State& state_;
  Direction direction_;
  size_t lane_;
  std::string prefix_;
};

}  // namespace eligo
