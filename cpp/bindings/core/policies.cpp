#include "batch/evaluation.hpp"
#include "batch/reader.hpp"
#include "bindings/core/bindings.hpp"
#include "policies/gaussian.hpp"
#include "policies/softmax.hpp"

namespace eligo {

template <class T>
void bind_policies(py::module_& module) {
  using Shared = std::shared_ptr<Policy<T>>;
  bind_class<Policy<T>>(module, "Policy");
  module.def("softmax", [](size_t actions, bool centred) -> Shared {
    return std::make_shared<Softmax<T>>(actions, centred);
  });
  module.def("gaussian", [](const Array<double>& ranges) -> Shared {
    return std::make_shared<Gaussian<T>>(to_structs<ActionRange, 4>(ranges));
  });

  bind_class<Function<T>>(module, "Function")
      .def("get_weights",
           [](const Function<T>& function) {
             Array<T> weights({function.runs, function.rows(), function.features()});
             function.get_weights(weights.mutable_data());
             return weights;
           })
      .def("set_weights", [](const Function<T>& function, const Array<T>& weights) {
        if (size_t(weights.size()) != function.runs * function.rows() * function.features()) {
          refuse("weights have the wrong size");
        }
        function.set_weights(weights.data());
      });

  bind_class<Reader<T>>(module, "Reader")
      .def(py::init([](const Function<T>& function, const Policy<T>& policy, const Inputs& inputs,
                       uint64_t key, size_t first_run) {
        std::vector<Key> keys;
        for (size_t run = 0; run < function.runs; ++run) keys.push_back(Key{key} / (first_run + run));
        return std::make_shared<Reader<T>>(function, policy, inputs, std::move(keys));
      }))
      .def_readwrite("calls", &Reader<T>::calls)
      .def("act", [](Reader<T>& reader, py::array observations, bool deterministic, size_t threads,
                     size_t parts) {
        const Matrix matrix = to_matrix(observations);
        Array<T> actions({reader.function.runs, matrix.rows, parts});
        T* out = actions.mutable_data();
        without_gil(actions.size() > 256, [&] {
          reader.act(matrix, deterministic, threads,
                     [&](size_t row, size_t part, T value) { out[row * parts + part] = value; });
        });
        return actions;
      });

  bind_class<Evaluation<T>>(module, "Evaluation")
      .def(py::init([](const Environment<T>& task, const Function<T>& actor, const Policy<T>& policy,
                       std::optional<int64_t> steps, bool deterministic, uint64_t key,
                       size_t first_run, size_t threads, py::array_t<double> totals) {
             const EvaluationSettings settings{static_cast<size_t>(totals.shape(1)),
                                               steps.value_or(unlimited), deterministic, Key{key},
                                               first_run};
             return std::make_shared<Evaluation<T>>(task, actor, policy, settings, threads,
                                                    totals.mutable_data());
           }),
           py::keep_alive<1, 10>())
      .def("work", [](Evaluation<T>& evaluation, int64_t ticks, size_t threads) {
        return without_gil(evaluation.native(), [&] { return evaluation.work(ticks, threads); });
      });
}

template void bind_policies<float>(py::module_&);
template void bind_policies<double>(py::module_&);

}  // namespace eligo
