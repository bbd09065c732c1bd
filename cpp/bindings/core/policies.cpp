#include "batch/evaluation.hpp"
#include "bindings/core/bindings.hpp"
#include "policies/factored.hpp"
#include "policies/gaussian.hpp"
#include "policies/greedy.hpp"

namespace eligo {

template <class T>
void bind_policies(py::module_& module) {
  using Shared = std::shared_ptr<Policy<T>>;
  bind_class<Policy<T>>(module, "Policy")
      .def_readonly("outputs", &Policy<T>::output_size)
      .def_property(
          "exploration", [](Policy<T>& policy) { return to_array(*policy.exploration_of_runs); },
          [](Policy<T>& policy, const Array<double>& amounts) {
            *policy.exploration_of_runs = to_vector(amounts);
          });
  module.def("greedy", [](size_t actions, bool soft, size_t runs) -> Shared {
    return std::make_shared<Greedy<T>>(actions, soft, std::make_shared<std::vector<double>>(runs));
  });
  module.def("softmax", [](size_t actions, bool centred) -> Shared {
    return std::make_shared<Softmax<T>>(actions, centred);
  });
  module.def("factored", [](const Array<size_t>& counts) -> Shared {
    return std::make_shared<Factored<T>>(to_vector(counts));
  });
  module.def("gaussian", [](const Array<double>& ranges) -> Shared {
    return std::make_shared<Gaussian<T>>(to_structs<ActionRange, 4>(ranges));
  });

  bind_class<Evaluation<T>>(module, "Evaluation")
      .def(py::init([](const Environment<T>& task, const Function<T>& actor,
                       const Policy<T>& policy, std::optional<int64_t> steps, bool deterministic,
                       const Streams& streams, size_t threads, py::array_t<double> totals) {
             const EvaluationSettings settings{static_cast<size_t>(totals.shape(1)),
                                               steps.value_or(unlimited), deterministic,
                                               to_keys(streams)};
             return std::make_shared<Evaluation<T>>(task, actor, policy, settings, threads,
                                                    totals.mutable_data());
           }),
           py::keep_alive<1, 9>())
      .def("endless_run", [](Evaluation<T>& evaluation) { return evaluation.endless_run.load(); })
      .def("work", [](Evaluation<T>& evaluation, int64_t ticks, size_t threads) {
        return without_gil(evaluation.native(), [&] { return evaluation.work(ticks, threads); });
      });
}

template void bind_policies<float>(py::module_&);
template void bind_policies<double>(py::module_&);

}  // namespace eligo
