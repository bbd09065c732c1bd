#include "bindings/core/bindings.hpp"
#include "bindings/core/python_environment.hpp"
#include "envs/explore.hpp"
#include "envs/native.hpp"
#include "envs/registry.hpp"

namespace eligo {

template <class T>
void bind_environments(py::module_& module) {
  using Shared = std::shared_ptr<Environment<T>>;
  bind_class<Environment<T>>(module, "Environment");

  module.def("native_environment", [](const std::string& name, const Arguments& arguments,
                                      std::optional<int64_t> time_limit) {
    return with_dynamics<T>(name, arguments, [&]<class D>(const D& dynamics) -> Shared {
      return std::make_shared<NativeEnvironment<T, D>>(dynamics, time_limit.value_or(unlimited));
    });
  });

  module.def(
      "python_environment",
      [](py::function make, const Inputs& inputs, std::vector<py::ssize_t> observation_shape,
         std::optional<int64_t> first_action, py::array low, py::array high,
         bool has_time_limit) -> Shared {
        return std::make_shared<PythonEnvironment<T>>(std::make_shared<PythonTask>(
            PythonTask{make, inputs, observation_shape, first_action, low, high, has_time_limit}));
      });

  if constexpr (std::is_same_v<T, double>) {
    module.def("explore", [](const Environment<T>& task, const Array<T>& low, const Array<T>& high,
                             bool discrete, size_t walks, size_t steps) {
      const auto mode = FloatMode::flushing();
      return to_array(explore(task, to_vector(low), to_vector(high), discrete, walks, steps));
    });
  }
}

template void bind_environments<float>(py::module_&);
template void bind_environments<double>(py::module_&);

}  // namespace eligo
