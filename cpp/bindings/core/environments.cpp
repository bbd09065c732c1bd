#include "bindings/core/bindings.hpp"
#include "bindings/core/python_environment.hpp"
#include "envs/explore.hpp"
#include "envs/masked.hpp"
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

  module.def("masked", [](const Environment<T>& inner, const Array<T>& table) -> Shared {
    return std::make_shared<Masked<T>>(
        inner.another(), std::make_shared<std::vector<T>>(to_vector(table)), table.shape(1));
  });

  module.def("python_environment",
             [](py::function make, const Inputs& inputs, const py::list& leaves, py::array low,
                py::array high, bool masked, bool has_time_limit) -> Shared {
               PythonTask task{make, inputs, {}, {low, high}, {}, has_time_limit};
               for (py::handle leaf : leaves) {
                 task.leaves.push_back({leaf.attr("path"), leaf.attr("name").cast<std::string>(),
                                        leaf.attr("shape").cast<std::vector<py::ssize_t>>()});
               }
               for (size_t i = 0; masked && i < task.actions.low.size(); ++i) {
                 task.masks.push_back(size_t(task.actions.high[i] - task.actions.low[i] + 1));
               }
               return std::make_shared<PythonEnvironment<T>>(std::make_shared<PythonTask>(task));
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
