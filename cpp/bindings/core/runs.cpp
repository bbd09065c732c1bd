#include "online/runs.hpp"

#include <functional>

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

py::dict to_dict(State&& state) {
  py::dict arrays;
  for (auto& [name, field] : state.fields) {
    const auto give = [&]<class U>(std::vector<U>& numbers) -> py::object {
      auto owned = std::make_unique<std::vector<U>>(std::move(numbers));
      const py::capsule owner(owned.get(), [](void* p) { delete static_cast<std::vector<U>*>(p); });
      const std::vector<U>& kept = *owned.release();
      return py::array_t<U>(static_cast<py::ssize_t>(kept.size()), kept.data(), owner);
    };
    arrays[py::str(name)] = std::visit(give, field.numbers);
  }
  return arrays;
}

State to_state(const py::dict& arrays) {
  State state;
  for (const auto& [key, array] : arrays) {
    const std::string name = py::str(key);
    const auto take = [&]<class U>(U) {
      if (!py::isinstance<Array<U>>(array)) return false;
      state.fields[name].numbers = to_vector(array.template cast<Array<U>>());
      return true;
    };
    if (!(take(float{}) || take(double{}) || take(int64_t{}) || take(std::uint8_t{})))
      State::refuse(name);
  }
  return state;
}

void bind_runs(py::module_& module) {
  auto bound = bind_class<Runs>(module, "Runs");
  bind_state<Runs>(bound, std::mem_fn(&Runs::transfer), std::mem_fn(&Runs::count));
  bound.def("start", &Runs::start)
      .def("work",
           [](Runs& runs, std::optional<int64_t> steps, std::optional<int64_t> episodes,
              std::optional<double> target, int64_t ticks, size_t threads) {
             return without_gil(
                 runs.native, [&] { return runs.work({steps, episodes, target}, ticks, threads); });
           })
      .def("steps", per_run(&Runs::Status::steps))
      .def("steps_at_start", per_run(&Runs::Status::steps_at_start))
      .def("unfinished",
           [](const Runs& runs, size_t run) {
             const std::vector<Runs::Unfinished> each = runs.unfinished(run);
             auto table = empty<double>({2, each.size()});
             for (size_t i = 0; i < each.size(); ++i) {
               table.mutable_at(0, i) = static_cast<double>(each[i].steps);
               table.mutable_at(1, i) = each[i].return_so_far;
             }
             return table;
           })
      .def("diverged", per_run(&Runs::Status::diverged))
      .def("endless", per_run(&Runs::Status::endless))
      .def("episodes", per_run([](Runs& runs, size_t run) { return runs.log(run).count(); }))
      .def("recent_returns",
           per_run([](Runs& runs, size_t run) { return runs.log(run).recent_mean(); }))
      .def("log", [](Runs& runs, size_t run) {
        State state;
        runs.log(run).transfer({state, Transfer::save, 0});
        return to_dict(std::move(state));
      });
}

}  // namespace eligo
