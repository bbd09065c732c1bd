#include "bindings/core/bindings.hpp"
#include "envs/inputs.hpp"

namespace eligo {

Matrix to_matrix(py::array& array) {
  Matrix matrix;
  const auto is = [&]<class U>(U, Matrix::Type type) {
    matrix.type = type;
    return py::isinstance<py::array_t<U, 0>>(array);
  };
  using enum Matrix::Type;
  if (!(is(float{}, float32) || is(int64_t{}, int64) || is(std::int32_t{}, int32) ||
        is(std::uint8_t{}, uint8) || is(bool{}, uint8) || is(double{}, float64))) {
    array = Array<double>(array);
  }
  const py::ssize_t down = array.ndim() == 3;
  matrix.data = static_cast<const char*>(array.data());
  matrix.run_stride = down ? array.strides(0) : 0;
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
  bind_learners<T>(module);
}

}  // namespace eligo

PYBIND11_MODULE(ELIGO_MODULE, module) {
  using namespace eligo;
  module.attr("compiler") = __VERSION__;
  bind_class<Inputs>(module, "Inputs").def(py::init([](const Array<double>& origin, size_t states) {
    return Inputs{to_vector(origin), states};
  }));
  bind_vector(module);
  bind_precision<float>(module.def_submodule("float32"));
  bind_precision<double>(module.def_submodule("float64"));
}
