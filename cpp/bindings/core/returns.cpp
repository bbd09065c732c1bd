#include "bindings/core/bindings.hpp"
#include "returns/scan.hpp"

namespace eligo {
namespace {

/// Describes an ndarray of the scan's shape. `wanted` is the type that can be read in place.
bool describe(py::handle given, Shape shape, Matrix::Type wanted, Operand& operand) {
  if (given.is_none()) return true;
  if (!py::isinstance<py::array>(given)) return false;
  const auto array = py::reinterpret_borrow<py::array>(given);
  const auto type = type_of(array);
  if (!type || !std::equal(shape.sizes, shape.sizes + shape.axes, array.shape(),
                           array.shape() + array.ndim())) {
    return false;
  }
  constexpr int packed = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  operand = {static_cast<const char*>(array.data()), array.strides(), *type,
             *type == wanted && (array.flags() & packed) == packed};
  return true;
}

/// The result, or None if an argument is not yet in its final form or the result is not finite.
/// Python then finds out which; this leaves a small call with nothing to do there. Only once they
/// are `checked` are flags other than bools, and arrays of γ or λ, taken.
py::object scan(int kind, py::handle rewards, py::handle values, py::handle next_values,
                py::handle terminated, py::handle truncated, py::handle gamma, py::handle lambda,
                size_t n, py::handle axis, bool checked) {
  if (!py::isinstance<py::array>(rewards) || !PyLong_CheckExact(axis.ptr())) return py::none();
  const auto first = py::reinterpret_borrow<py::array>(rewards);
  int overflow = 0;
  long time = PyLong_AsLongAndOverflow(axis.ptr(), &overflow);
  if (time < 0) time += first.ndim();
  if (overflow || time < 0 || time >= first.ndim()) return py::none();
  const bool needs_values = Return(kind) == Return::td_error || Return(kind) == Return::gae;
  if (needs_values && values.is_none()) return py::none();
  if (Return(kind) != Return::discounted && next_values.is_none()) return py::none();
  const Shape shape{static_cast<size_t>(first.ndim()), first.shape()};
  Scan job{Return(kind), shape, 1, size_t(shape.sizes[time]), 1, {}, {}, {}, {}, {}, {}, {}, n};
  for (long i = 0; i < first.ndim(); ++i) {
    if (i != time) (i < time ? job.outer : job.inner) *= size_t(shape.sizes[i]);
  }

  // TD errors depend on no other step, so all of them are as one row.
  if (job.kind == Return::td_error) job.inner *= job.outer * job.length, job.outer = job.length = 1;

  using enum Matrix::Type;
  const auto single = [](py::handle array) {
    return array.is_none() || (py::isinstance<py::array>(array) &&
                               type_of(py::reinterpret_borrow<py::array>(array)) == float32);
  };
  const Matrix::Type real =
      single(rewards) && single(values) && single(next_values) ? float32 : float64;
  const auto flags = [&](py::handle given, Operand& operand) {
    return describe(given, shape, boolean, operand) &&
           (checked || !operand.data || operand.type == boolean);
  };
  const auto share = [&](py::handle given, Operand& operand) {
    if (!PyFloat_Check(given.ptr())) return checked && describe(given, shape, real, operand);
    operand.constant = PyFloat_AS_DOUBLE(given.ptr());
    return operand.constant >= 0 && operand.constant <= 1;
  };
  if (!(describe(rewards, shape, real, job.rewards) && describe(values, shape, real, job.values) &&
        describe(next_values, shape, real, job.next_values) && flags(terminated, job.terminated) &&
        flags(truncated, job.truncated) && share(gamma, job.gamma) && share(lambda, job.lambda))) {
    return py::none();
  }

  const auto run = [&]<class T>(T) -> py::object {
    auto result = empty<T>({reinterpret_cast<const size_t*>(shape.sizes), shape.axes});
    T* out = result.mutable_data();
    const bool large = job.outer * job.length * job.inner >= 1 << 15;
    const size_t threads = large ? usable_cores() : 1;
    if (!without_gil(large, [&] { return run_scan(job, threads, out); })) return py::none();
    return result;
  };
  return real == float32 ? run(float{}) : run(double{});
}

}  // namespace

void bind_returns(py::module_& module) { module.def("scan", &scan); }

}  // namespace eligo
