#include "bindings/core/bindings.hpp"
#include "envs/inputs.hpp"
#include "simd/threads.hpp"

namespace eligo {

py::array real_array(const char* name, py::handle given) {
  auto array = py::isinstance<py::array>(given) ? py::reinterpret_borrow<py::array>(given)
                                                : py::array::ensure(given);
  if (array && std::string_view("fiub").find(array.dtype().kind()) != std::string_view::npos) {
    // A long double may not fit in float64.
    if (array.itemsize() > 8) py::module_::import("eligo._checks").attr("real_array")(name, array);
    return array;
  }
  const auto show = py::module_::import("reprlib").attr("repr");
  throw py::type_error(std::string(name) + " must be an array of real numbers, got " +
                       show(given).cast<std::string>());
}

Matrix to_matrix(py::array& array) {
  Matrix matrix;
  if (const auto type = type_of(array)) {
    matrix.type = *type;
  } else {
    array = Array<double>(array);
  }
  const py::ssize_t down = array.ndim() == 3;
  matrix.data = static_cast<const char*>(array.data());
  matrix.run_stride = down && array.shape(0) > 1 ? array.strides(0) : 0;
  matrix.rows = static_cast<size_t>(array.shape(down)), matrix.row_stride = array.strides(down);
  matrix.columns = array.ndim() == 1 ? 1 : static_cast<size_t>(array.shape(down + 1));
  matrix.column_stride = array.ndim() == 1 ? 0 : array.strides(down + 1);
  return matrix;
}

template <class T>
void bind_precision(py::module_ module) {
  module.attr("lanes") = width<T>;
  bind_environments<T>(module);
  bind_features<T>(module);
  bind_policies<T>(module);
  bind_functions<T>(module);
  bind_learners<T>(module);
  bind_batches<T>(module);
}

}  // namespace eligo

PYBIND11_MODULE(ELIGO_MODULE, module) {
  using namespace eligo;
  module.attr("compiler") = __VERSION__;
  bind_class<Inputs>(module, "Inputs")
      .def(py::init([](const Array<double>& origin, const Array<size_t>& counts) {
        return Inputs{to_vector(origin), to_vector(counts)};
      }));
  module.def("usable_cores", &usable_cores);
  bind_compiled(module);
  bind_runs(module);
  bind_vector(module);
  bind_returns(module);
  bind_precision<float>(module.def_submodule("float32"));
  bind_precision<double>(module.def_submodule("float64"));
}
