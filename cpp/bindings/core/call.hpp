#pragma once

#include "batch/worker.hpp"
#include "bindings/core/bindings.hpp"

namespace eligo {

using Axes = std::vector<size_t>;

/// The shapes of a function's arguments and results, for one observation of one run.
struct Signature {
  std::optional<size_t> runs;
  Axes observation, action, weights;
  size_t choices;
  py::object flatten;  ///< None, or what turns observations of several parts into rows.
};

/// The arguments of one call. The observations set the shape of its batch, which the others follow.
class Call {
  using Span = std::span<const size_t>;

 public:
  Call(const Signature& signature, py::handle obs, py::handle per_run) : signature_(signature) {
    per_run_ = to_switch("per_run", per_run) && signature.runs;
    py::array array = signature.flatten.is_none() ? real_array("obs", obs)
                                                  : real_array("obs", signature.flatten(obs));
    const Span shape = shape_of(array), each = signature.observation;
    if (shape.size() < each.size() || !std::ranges::equal(shape.last(each.size()), each)) {
      refuse("obs must have shape ", show(each), ", or end in it for a batch, got ", show(shape));
    }
    if (per_run_ && (shape.size() == each.size() || shape[0] != *signature.runs)) {
      refuse("with per_run=True, obs must start with an axis of ", *signature.runs, " runs, got ",
             show(shape));
    }
    if (shape.size() > most_axes) refuse("obs may have at most ", most_axes, " axes");
    leading_size_ = shape.size() - each.size();
    std::ranges::copy(shape.first(leading_size_), leading_.begin());
    for (size_t size : batch()) count_ *= size;
    rows.observations = view(std::move(array), each);
  }

  static bool to_switch(const char* name, py::handle value) {
    if (value.ptr() == Py_False || value.ptr() == Py_True) return value.ptr() == Py_True;
    return py::module_::import("eligo._checks").attr("switch")(name, value).cast<bool>();
  }

  void take_actions(py::handle actions) {
    rows.actions = take("actions", actions, signature_.action, false);
  }

  void take_mask(py::handle mask) {
    if (mask.is_none()) return;
    if (!signature_.choices) refuse("mask is only for Discrete and MultiDiscrete actions");
    // Gymnasium writes the mask of an action of several parts as a tuple, with an array for each.
    py::object joined = py::reinterpret_borrow<py::object>(mask);
    if (!signature_.action.empty() && py::isinstance<py::tuple>(mask) && py::len(mask)) {
      const py::array first = real_array("mask", mask[py::int_(0)]);
      if (first.ndim() && shape_of(first).back() < signature_.choices) {
        joined = py::module_::import("numpy").attr("concatenate")(mask, -1);
      }
    }
    rows.mask = take("mask", joined, {&signature_.choices, 1}, true);
  }

  /// An argument with `each` for every observation or, if it may be `shared`, once for all.
  Matrix take(const char* name, py::handle given, Span each, bool shared) {
    py::array array = real_array(name, given);
    const Span shape = shape_of(array), leading(leading_.data(), leading_size_);
    const bool once = shared && std::ranges::equal(shape, each);
    if (!once && (shape.size() != leading.size() + each.size() ||
                  !std::ranges::equal(shape.first(leading.size()), leading) ||
                  !std::ranges::equal(shape.last(each.size()), each))) {
      Axes wanted(leading.begin(), leading.end());
      wanted.insert(wanted.end(), each.begin(), each.end());
      refuse(name, " must have shape ", show(wanted), " to go with obs, got ", show(shape));
    }
    return view(std::move(array), each);
  }

  /// A new array of [runs, ...batch, ...each]. Without `each_run`, it has runs only if obs has.
  template <class U>
  Array<U> result(Span each, bool each_run = true) const {
    return allocate<U>(each_run || per_run_, batch(), each);
  }

  /// A new array of [runs, ...each].
  template <class U>
  Array<U> total(Span each) const {
    return allocate<U>(true, {}, each);
  }

  /// Runs f, without the GIL if there are enough rows.
  void run(auto f) const { without_gil(count_ * signature_.runs.value_or(1) >= 512, f); }
  bool per_run() const { return per_run_; }

  Rows rows;

 private:
  static constexpr size_t most_axes = 32;

  static Span shape_of(const py::array& array) {
    return {reinterpret_cast<const size_t*>(array.shape()), static_cast<size_t>(array.ndim())};
  }

  static std::string show(Span shape) {
    return py::repr(py::tuple(py::cast(Axes(shape.begin(), shape.end()))));
  }

  template <class U>
  Array<U> allocate(bool each_run, Span middle, Span each) const {
    std::array<size_t, 4 * most_axes> shape;
    auto end = shape.begin();
    if (signature_.runs && each_run) *end++ = *signature_.runs;
    for (Span part : {middle, each}) {
      for (size_t size : part) *end++ = size;
    }
    const Span axes(shape.begin(), end);
    double bytes = sizeof(U);
    for (size_t size : axes) bytes *= static_cast<double>(size);
    if (bytes > 1 << 24) {
      py::module_::import("eligo._memory")
          .attr("require")(bytes, "a result of shape " + show(axes));
    }
    return empty<U>(axes);
  }

  Span batch() const { return Span(leading_.data(), leading_size_).subspan(per_run_); }

  /// The stride with which some axes run as one, if they do.
  static std::optional<py::ssize_t> merged(const py::array& array, size_t first, size_t last) {
    py::ssize_t stride = 0, span = 0;
    bool any = false;
    for (size_t axis = last; axis-- > first;) {
      if (array.shape()[axis] <= 1) continue;
      if (any && array.strides()[axis] != span) return {};
      if (!any) stride = array.strides()[axis];
      span = array.strides()[axis] * array.shape()[axis], any = true;
    }
    return stride;
  }

  Matrix view(py::array array, Span each) {
    const auto type = type_of(array);
    const size_t axes = shape_of(array).size(), leading = axes - each.size();
    const size_t start = leading ? per_run_ : 0;
    const auto down = merged(array, start, leading), across = merged(array, leading, axes);
    if (!type || !down || !across) return view(Array<double>(array), each);
    Matrix matrix{static_cast<const char*>(array.data()), *type, count_, 1,
                  start ? array.strides()[0] : 0,         *down, *across};
    for (size_t size : each) matrix.columns *= size;
    held_.at(held_size_++) = std::move(array);
    return matrix;
  }

  const Signature& signature_;
  bool per_run_;
  std::array<size_t, most_axes> leading_;
  size_t leading_size_, count_ = 1, held_size_ = 0;
  std::array<py::object, 8> held_;
};

/// A result with no axes as a NumPy scalar.
inline py::object finish(py::array result) {
  if (result.ndim()) return result;
  return result[py::tuple()];
}

}  // namespace eligo
