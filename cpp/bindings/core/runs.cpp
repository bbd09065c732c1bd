#include "online/runs.hpp"

#include "bindings/core/bindings.hpp"

namespace eligo {
namespace {

/// An array of f(runs, run) for every run.
template <class F>
auto per_run(F f) {
  return [f](Runs& runs) {
    auto values = empty<std::invoke_result_t<F, Runs&, size_t>>({runs.count});
    auto* out = values.mutable_data();
    for (size_t run = 0; run < runs.count; ++run) out[run] = f(runs, run);
    return values;
  };
}

template <class U>
auto per_run(U Runs::Status::* member) {
  return per_run([member](Runs& runs, size_t run) { return runs.status(run).*member; });
}

}  // namespace

py::dict to_dict(const State& state) {
  py::dict arrays;
  for (const auto& [name, field] : state) {
    std::visit([&](const auto& values) { arrays[py::str(name)] = to_array(values); }, field);
  }
  return arrays;
}

State to_state(const py::dict& arrays) {
  State state;
  for (const auto& [name, array] : arrays) {
    Field& field = state[py::str(name)];
    const auto take = [&]<class U>(U) {
      if (py::isinstance<Array<U>>(array)) field = to_vector(array.template cast<Array<U>>());
    };
    take(float{}), take(double{}), take(int64_t{});
  }
  return state;
}

void bind_runs(py::module_& module) {
  bind_class<Runs>(module, "Runs")
      .def("start", &Runs::start)
      .def("work",
           [](Runs& runs, std::optional<int64_t> steps, std::optional<int64_t> episodes,
              std::optional<double> target, int64_t ticks, size_t threads) {
             return without_gil(
                 runs.native, [&] { return runs.work({steps, episodes, target}, ticks, threads); });
           })
      .def("steps", per_run(&Runs::Status::steps))
      .def("steps_at_start", per_run(&Runs::Status::steps_at_start))
      .def("returns_so_far", per_run(&Runs::Status::return_so_far))
      .def("diverged", per_run(&Runs::Status::diverged))
      .def("endless", per_run(&Runs::Status::endless))
      .def("episodes", per_run([](Runs& runs, size_t run) { return runs.log(run).count(); }))
      .def("recent_returns",
           per_run([](Runs& runs, size_t run) { return runs.log(run).recent_mean(); }))
      .def("log",
           [](Runs& runs, size_t run) {
             State state;
             runs.log(run).transfer({state, Transfer::save, 0});
             return to_dict(state);
           })
      .def("get_state",
           [](Runs& runs, size_t run) {
             State state;
             runs.transfer(run, state, Transfer::save);
             return to_dict(state);
           })
      .def("set_state", [](Runs& runs, size_t run, const py::dict& arrays) {
        State state = to_state(arrays);
        runs.transfer(run, state, Transfer::load);
      });
}

}  // namespace eligo
