#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <span>

#include "simd/matrix.hpp"
#include "simd/random.hpp"
#include "simd/state.hpp"

namespace eligo {

namespace py = pybind11;

/// Each adds its classes to the submodule of one precision.
template <class T>
void bind_environments(py::module_& module);
template <class T>
void bind_features(py::module_& module);
template <class T>
void bind_policies(py::module_& module);
template <class T>
void bind_functions(py::module_& module);
template <class T>
void bind_learners(py::module_& module);

template <class T>
void bind_batches(py::module_& module);
void bind_compiled(py::module_& module);
void bind_runs(py::module_& module);
void bind_vector(py::module_& module);
void bind_returns(py::module_& module);

/// Types are local, since the builds for several instruction sets all have the same ones.
template <class Class, class... Base>
auto bind_class(py::module_& module, const char* name) {
  return py::class_<Class, Base..., std::shared_ptr<Class>>(module, name, py::module_local());
}

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

/// A new array, its numbers not yet set. Small calls spend most of their time making their
/// results, and this takes half as long as the constructor of py::array.
template <class T>
Array<T> empty(std::span<const size_t> shape) {
  auto& numpy = py::detail::npy_api::get();
  PyObject* array = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, py::dtype::of<T>().release().ptr(), static_cast<int>(shape.size()),
      reinterpret_cast<const Py_intptr_t*>(shape.data()), nullptr, nullptr, 0, nullptr);
  if (!array) throw py::error_already_set();
  return py::reinterpret_steal<Array<T>>(array);
}

template <class T>
Array<T> empty(std::initializer_list<size_t> shape) {
  return empty<T>(std::span(shape.begin(), shape.size()));
}

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(static_cast<py::ssize_t>(values.size()), values.data());
}

/// Each row of an array of N columns, as a struct of N numbers.
template <class Row, size_t N>
std::vector<Row> to_structs(const Array<double>& array) {
  std::vector<Row> rows(static_cast<size_t>(array.size()) / N);
  const double* numbers = array.data();
  for (Row& row : rows) {
    row = [&]<size_t... i>(std::index_sequence<i...>) {
      return Row{numbers[i]...};
    }(std::make_index_sequence<N>{});
    numbers += N;
  }
  return rows;
}

/// A family of streams, and the number that each run has in it.
using Streams = std::pair<uint64_t, Array<uint64_t>>;

inline Keys to_keys(const Streams& streams) {
  Keys keys;
  for (uint64_t number : to_vector(streams.second)) keys.push_back(Key{streams.first} / number);
  return keys;
}

/// The type of an array's numbers, if it is one that can be read in place.
inline std::optional<Matrix::Type> type_of(const py::array& array) {
  const py::dtype dtype = array.dtype();
  const auto is = [&]<class U>(U) { return dtype.normalized_num() == py::dtype::num_of<U>(); };
  using enum Matrix::Type;
  if (dtype.byteorder() == '>') return {};
  if (is(float{})) return float32;
  if (is(double{})) return float64;
  if (is(bool{})) return boolean;
  if (is(int64_t{})) return int64;
  if (is(std::int32_t{})) return int32;
  if (is(std::uint8_t{})) return uint8;
  return {};
}

/// The arrays take over the state's memory.
py::dict to_dict(State&& state);
State to_state(const py::dict& arrays);

/// Adds get_state(first, runs=1) and set_state(first, arrays, runs=1), given
/// transfer(self, run, state, direction) and size(self), its number of runs.
template <class Self>
void bind_state(auto&& bound, auto transfer, auto size) {
  const auto each = [=](Self& self, size_t first, State& state, Transfer::Direction direction) {
    if (first > size(self) || state.runs > size(self) - first) throw py::index_error("no such run");
    for (size_t i = 0; i < state.runs; ++i) transfer(self, first + i, state, direction);
  };
  const auto get = [=](Self& self, size_t first, size_t runs) {
    State state{{}, runs};
    each(self, first, state, Transfer::save);
    return to_dict(std::move(state));
  };
  const auto set = [=](Self& self, size_t first, const py::dict& arrays, size_t runs) {
    State state = to_state(arrays);
    state.runs = runs;
    each(self, first, state, Transfer::load);
    for (const auto& [name, field] : state.fields) {
      if (field.left()) State::refuse(name);
    }
  };
  bound.def("get_state", get, py::arg("first"), py::arg("runs") = 1);
  bound.def("set_state", set, py::arg("first"), py::arg("arrays"), py::arg("runs") = 1);
}

/// What numpy.asarray makes of an argument, which must be real numbers.
py::array real_array(const char* name, py::handle given);

/// Views an array of [rows], [rows, columns] or [runs, rows, columns]. A rare dtype is first
/// converted, which replaces `array`.
Matrix to_matrix(py::array& array);

/// Lets other Python threads run during f, if `release`.
auto without_gil(bool release, auto f) {
  std::optional<py::gil_scoped_release> released;
  if (release) released.emplace();
  return f();
}

}  // namespace eligo
