#include "bindings/core/functions.hpp"

namespace eligo {
namespace {

using py::handle;

/// The numbers that compute(worker) points to, `each` of them per row.
template <class T>
py::object map(Applier<T>& self, const Call& call, std::span<const size_t> each, auto compute) {
  Array<T> result = call.result<T>(each);
  T* out = result.mutable_data();
  size_t size = 1;
  for (size_t length : each) size *= length;
  call.run([&] { self.reader.map(call.rows, size, out, compute); });
  return finish(std::move(result));
}

template <class T>
py::object act(Applier<T>& self, handle obs, handle mask, handle per_run, handle deterministic,
               bool clipped) {
  Call call(self.signature, obs, per_run);
  call.take_mask(mask);
  const bool greedy = Call::to_switch("deterministic", deterministic);
  const ActionSpace& space = self.actions;
  const bool exact = !(clipped || space.discrete);
  const auto fill = [&]<class U>(U) {
    Array<U> result = call.result<U>(self.signature.action);
    call.run([&, out = result.mutable_data(), parts = space.low.size()] {
      self.reader.act(call.rows, greedy, clipped, [&, out, parts](size_t row, size_t i, T action) {
        out[row * parts + i] = static_cast<U>(exact ? action : space.part(action, i));
      });
    });
    return result;
  };
  if (exact) return fill(T{});
  return space.discrete ? finish(space.typed(fill)) : py::object(space.typed(fill));
}

template <class T>
T* zeroed(Array<T>& array) {
  std::fill_n(array.mutable_data(), array.size(), T(0));
  return array.mutable_data();
}

}  // namespace

template <class T>
void bind_functions(py::module_& module) {
  using Self = Applier<T>;
  using V = Lanes<T>;

  module.def("function_bytes", [](const Basis<T>& basis, size_t outputs, size_t runs) {
    const ModelShape shape{outputs, false, true};
    return runs * footprint<T>(basis.shape, shape).stored +
           ceil_div(runs, width<T>) * block_bytes<T>(basis.shape, shape);
  });

  bind_class<Function<T>>(module, "Function")
      .def(py::init([](std::shared_ptr<Basis<T>> basis, size_t outputs, size_t runs) {
        return Function<T>::zeros(basis, outputs, runs);
      }))
      .def("initialise",
           [](const Function<T>& function, const Streams& streams) {
             const Keys keys = to_keys(streams);
             for (size_t run = 0; function.network() && run < function.runs; ++run)
               function.network()->initialise(function.network_weights(run), keys.at(run));
           })
      .def("get_weights",
           [](const Function<T>& function) {
             Array<T> weights = empty<T>({function.runs, function.rows(), function.features()});
             function.get_weights(weights.mutable_data());
             return weights;
           })
      .def("set_weights", [](const Function<T>& function, const Array<T>& weights) {
        if (size_t(weights.size()) != function.runs * function.rows() * function.features()) {
          refuse("weights have the wrong size");
        }
        function.set_weights(weights.data());
      });

  bind_class<Self>(module, "Applier")
      .def(py::init([](const Function<T>& function, std::shared_ptr<Policy<T>> policy,
                       const Inputs& inputs, const Inputs& action_inputs,
                       std::optional<size_t> runs, Axes observation, py::object flatten,
                       Axes weights, py::array low, py::array high, const Array<double>& ranges,
                       const Streams& streams, size_t threads) {
        const Signature signature{runs,
                                  observation,
                                  Axes(low.shape(), low.shape() + low.ndim()),
                                  weights,
                                  action_inputs.choices(),
                                  flatten};
        return std::make_shared<Self>(
            Subject<T>{function, policy, inputs, action_inputs, to_structs<ActionRange, 4>(ranges)},
            to_keys(streams), threads, signature, ActionSpace(low, high));
      }))
      .def_property(
          "calls", [](Self& self) { return self.reader.calls; },
          [](Self& self, uint64_t calls) { self.reader.calls = calls; })
      .def("act", &act<T>)
      .def("features",
           [](Self& self, handle obs, handle per_run) -> py::object {
             const Call call(self.signature, obs, per_run);
             if (const auto& network = self.reader.subject.function.network()) {
               const auto& last = network->last();
               return map(self, call, {&last.inputs, 1}, [&](Worker<T>& worker) {
                 return worker.units(last.from, last.inputs, worker.work.features.units());
               });
             }
             const BasisShape& shape = self.reader.subject.function.basis().shape;
             const size_t each[] = {shape.actions, shape.size};
             Array<T> result = call.result<T>(std::span(each).subspan(!shape.actions), false);
             call.run([&, out = zeroed(result)] {
               self.reader.features(call.rows, call.per_run() ? self.reader.runs() : 1, out);
             });
             return result;
           })
      .def("values",
           [](Self& self, handle obs, handle actions, handle mask, handle per_run) {
             Call call(self.signature, obs, per_run);
             call.take_mask(mask);
             const bool chosen = !actions.is_none();
             if (chosen) call.take_actions(actions);
             const size_t choices = self.signature.choices;
             return map(self, call, {&choices, choices && !chosen}, [&](Worker<T>& worker) {
               const V* values = worker.evaluate();
               V* out = worker.results.data();
               if (std::exchange(worker.masked, false)) {
                 const V never(-std::numeric_limits<T>::infinity());
                 V* open = worker.slopes.data();
                 for (size_t a = 0; a < choices; ++a)
                   open[a] = select(worker.allowed[a] == T(0), never, values[a]);
                 values = open;
               }
               if (chosen) out[0] = worker.value(values), values = out;
               return values;
             });
           })
      .def("action_gradient",
           [](Self& self, handle obs, handle actions, handle per_run) {
             Call call(self.signature, obs, per_run);
             call.take_actions(actions);
             return map(self, call, self.signature.action, [](Worker<T>& worker) {
               return worker.action_gradient(worker.evaluate());
             });
           })
      .def("parameters",
           [](Self& self, handle obs, handle mask, handle per_run) {
             Call call(self.signature, obs, per_run);
             call.take_mask(mask);
             const size_t size = self.reader.subject.outputs();
             return map(self, call, {&size, 1}, [](Worker<T>& worker) {
               worker.evaluate();
               worker.policy->parameters(worker.results.data());
               return worker.results.data();
             });
           })
      .def("log_prob",
           [](Self& self, handle obs, handle actions, handle mask, handle per_run) {
             Call call(self.signature, obs, per_run);
             call.take_actions(actions), call.take_mask(mask);
             return map(self, call, {}, [](Worker<T>& worker) {
               worker.evaluate();
               return &(worker.results[0] = worker.policy->log_probability(worker.action.data()));
             });
           })
      .def("entropy",
           [](Self& self, handle obs, handle mask, handle per_run) {
             Call call(self.signature, obs, per_run);
             call.take_mask(mask);
             return map(self, call, {}, [](Worker<T>& worker) {
               worker.evaluate();
               return &(worker.results[0] = worker.policy->entropy());
             });
           })
      .def("eligibility",
           [](Self& self, handle obs, handle actions, handle mask, handle per_run) {
             Call call(self.signature, obs, per_run);
             call.take_actions(actions), call.take_mask(mask);
             Array<T> result = call.result<T>(self.signature.weights);
             call.run([&, out = zeroed(result)] {
               self.reader.gradients(call.rows, out, [](Worker<T>& worker) {
                 return Self::coefficients(worker, V(1));
               });
             });
             return result;
           })
      .def("gradient",
           [](Self& self, handle obs, handle actions, handle scale, handle mask, handle per_run) {
             Call call(self.signature, obs, per_run);
             if (self.reader.subject.action_inputs.size()) call.take_actions(actions);
             call.take_mask(mask);
             const Matrix scales = call.take("scale", scale, {}, true);
             Array<T> result = call.total<T>(self.signature.weights);
             call.run([&, out = result.mutable_data()] {
               self.reader.gradient(call.rows, out, [&](Worker<T>& worker) {
                 return Self::coefficients(worker, worker.column(scales, "scale"));
               });
               size_t wrong = 0;
               for (size_t i = 0, size = self.reader.runs() * self.reader.subject.weights();
                    i < size; ++i)
                 wrong += !(std::abs(out[i]) <= std::numeric_limits<T>::max());
               if (wrong) refuse("the gradient overflows: scale, or the weights, are too large");
             });
             return result;
           });
}

template void bind_functions<float>(py::module_&);
template void bind_functions<double>(py::module_&);

}  // namespace eligo
