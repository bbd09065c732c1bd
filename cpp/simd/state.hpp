#pragma once

#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "simd/lanes.hpp"

namespace eligo {

/// All that some runs remember, by name, in a form that knows nothing of lanes or layouts. Each
/// field has the runs' numbers end to end.
struct State {
  struct Field {
    std::variant<std::vector<float>, std::vector<double>, std::vector<int64_t>,
                 std::vector<std::uint8_t>>
        numbers;
    size_t taken = 0;  ///< How many have been loaded.

    size_t left() const {
      return std::visit([&](const auto& all) { return all.size() - taken; }, numbers);
    }
  };

  [[noreturn]] static void refuse(const std::string& name) {
    throw std::invalid_argument("the state's " + name + " does not fit this learner");
  }

  std::map<std::string, Field> fields;
  size_t runs = 1;
};

/// Adds the state of one lane to a `State`, or loads the next from it. A stage lists its fields
/// once, for both directions.
///
/// Loaded numbers come from a file, so a stage must `require` whatever its indices and loops rely
/// on. After a refusal it is half loaded, and must be thrown away.
class Transfer {
 public:
  enum Direction { save, load };
  /// No run gets this far, and a sum of two counts cannot overflow.
  static constexpr int64_t most_count = (int64_t{1} << 47) - 1;

  Transfer(State& state, Direction direction, size_t lane, std::string prefix = "")
      : state_(state), direction_(direction), lane_(lane), prefix_(std::move(prefix)) {}

  bool loading() const { return direction_ == load; }
  size_t lane() const { return lane_; }
  Transfer within(const std::string& name) const {
    return {state_, direction_, lane_, prefix_ + name + "."};
  }
  Transfer in_lane(size_t lane) const { return {state_, direction_, lane, prefix_}; }

  /// `count` numbers, of which item(i) is a reference to number i. They are one of `parts` such
  /// calls for each run.
  template <class Item>
  void items(const std::string& name, size_t count, Item item, size_t parts = 1) const {
    using U = std::remove_reference_t<decltype(item(0))>;
    using Stored = std::conditional_t<std::is_floating_point_v<U> || sizeof(U) == 1,
                                      std::conditional_t<sizeof(U) == 1, std::uint8_t, U>, int64_t>;
    if (!loading()) {
      Stored* __restrict to = extend<Stored>(name, count, parts);
      for (size_t i = 0; i < count; ++i) to[i] = static_cast<Stored>(item(i));
      return;
    }
    const Stored* from = take<Stored>(name, count);
    for (size_t i = 0; i < count; ++i) {
      item(i) = static_cast<U>(from[i]);
      if constexpr (std::is_integral_v<U>) require(static_cast<Stored>(item(i)) == from[i], name);
    }
  }

  template <class U>
  void array(const std::string& name, U* values, size_t count, size_t parts = 1) const {
    items(name, count, [values](size_t i) -> U& { return values[i]; }, parts);
  }

  /// Numbers whose count is itself part of the state.
  template <class U>
  void sequence(const std::string& name, std::vector<U>& values) const {
    size_t size = values.size();
    count(name + ".size", size);
    require(!loading() || size <= field(name).left(), name);
    values.resize(size);
    array(name, values.data(), size);
  }

  /// A sequence as it is stored, for a stage that keeps it in another form: room for `size`
  /// numbers to be saved, or those to be loaded.
  template <class Stored>
  std::span<Stored> stored(const std::string& name, size_t size) const {
    count(name + ".size", size);
    return {loading() ? take<Stored>(name, size) : extend<Stored>(name, size, 1), size};
  }

  template <class U>
  void number(const std::string& name, U& value) const {
    array(name, &value, 1);
  }

  template <class U>
  void count(const std::string& name, U& value) const {
    number(name, value);
    require(static_cast<uint64_t>(value) <= most_count, name);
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

  void require(bool holds, const std::string& name) const {
    if (!holds && loading()) State::refuse(prefix_ + name);
  }

  /// That the lane holds a whole number below `size`.
  template <class T>
  void require_index(Lanes<T> x, size_t size, const std::string& name) const {
    require(at(x, lane_) == T(at(as_index(x, size), lane_)), name);
  }

 private:
  State::Field& field(const std::string& name) const {
    const auto found = state_.fields.find(prefix_ + name);
    require(found != state_.fields.end(), name);
    return found->second;
  }

  template <class Stored>
  [[gnu::noinline]] Stored* extend(const std::string& name, size_t count, size_t parts) const {
    const auto [place, is_new] = state_.fields.try_emplace(prefix_ + name);
    auto& numbers = place->second.numbers;
    if (is_new) numbers.emplace<std::vector<Stored>>().reserve(count * parts * state_.runs);
    auto& all = std::get<std::vector<Stored>>(numbers);
    all.resize(all.size() + count);
    return all.data() + all.size() - count;
  }

  template <class Stored>
  [[gnu::noinline]] Stored* take(const std::string& name, size_t count) const {
    State::Field& from = field(name);
    auto* all = std::get_if<std::vector<Stored>>(&from.numbers);
    require(all && count <= from.left(), name);
    return all->data() + std::exchange(from.taken, from.taken + count);
  }

  State& state_;
  Direction direction_;
  size_t lane_;
  std::string prefix_;
};

}  // namespace eligo
