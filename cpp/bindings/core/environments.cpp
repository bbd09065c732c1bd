#include "bindings/core/bindings.hpp"
#include "bindings/core/python_environment.hpp"
#include "envs/compiled.hpp"
#include "envs/explore.hpp"
#include "envs/masked.hpp"
#include "envs/native.hpp"
#include "envs/registry.hpp"

namespace eligo {
namespace {

struct ExplainedTask : CompiledTask {
  py::function explain;  ///< Gives the Python exception for a `CompiledFailure`.
};

/// Runs once the threads have joined, with the GIL held.
void translate(std::exception_ptr exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const CompiledFailure& failure) {
    const py::object error =
        static_cast<const ExplainedTask&>(*failure.task)
            .explain(failure.lane, failure.step, failure.raised, failure.random,
                     to_array(failure.state), to_array(failure.action), failure.reward,
                     to_array(failure.observation), to_array(failure.mask));
    py::set_error(py::type::handle_of(error), error);
  }
}

}  // namespace

void bind_compiled(py::module_& module) {
  py::register_local_exception_translator(&translate);
  bind_class<CompiledTask>(module, "CompiledTask")
      .def(py::init([](const Array<size_t>& addresses, const Array<int64_t>& parameters,
                       size_t state_size, const Array<double>& least, const Array<double>& most,
                       bool whole_inputs, double largest_reward, const Array<double>& low,
                       const Array<double>& high, bool discrete, const Array<size_t>& masks,
                       std::optional<int64_t> time_limit,
                       py::function explain) -> std::shared_ptr<CompiledTask> {
        const auto call = [&](size_t i) {
          // A loaded learner may have no reset or step. They fail, and `explain` says why.
          const CompiledTask::Call missing = [](const CompiledTask::Frame*) { return true; };
          const auto given = reinterpret_cast<CompiledTask::Call>(addresses.at(i));
          return given || i >= 2 ? given : missing;
        };
        return std::make_shared<ExplainedTask>(ExplainedTask{
            {call(0), call(1), call(2), call(3), to_vector(parameters), state_size,
             to_vector(least), to_vector(most), whole_inputs, largest_reward, to_vector(low),
             to_vector(high), discrete, to_vector(masks), time_limit.value_or(unlimited)},
            explain});
      }));
}

template <class T>
void bind_environments(py::module_& module) {
  using Shared = std::shared_ptr<Environment<T>>;
  bind_class<Environment<T>>(module, "Environment")
      .def_property_readonly("observation_size", [](const Environment<T>& self) {
        return self.shape.observation_size;
      });

  module.def("native_environment", [](const std::string& name, const Arguments& arguments,
                                      std::optional<int64_t> time_limit) {
    return with_dynamics<T>(name, arguments, [&]<class D>(const D& dynamics) -> Shared {
      return std::make_shared<NativeEnvironment<T, D>>(dynamics, time_limit.value_or(unlimited));
    });
  });

  module.def("compiled_environment",
             [](std::shared_ptr<CompiledTask> task, const Inputs& inputs) -> Shared {
               return std::make_shared<CompiledEnvironment<T>>(task, inputs.origin);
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
