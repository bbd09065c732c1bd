#include "bindings/core/bindings.hpp"
#include "envs/compiled_vector.hpp"
#include "envs/native_vector.hpp"
#include "envs/registry.hpp"

namespace eligo {
namespace {

py::array new_observations(const VectorEnvironment& envs) {
  const size_t count = envs.settings.count;
  if (envs.settings.form == Form::state) return empty<int64_t>({count});
  if (envs.settings.form == Form::float32) return empty<float>({count, envs.observation_size});
  return empty<double>({count, envs.observation_size});
}

/// New arrays for one view of all environments. The detail is flat, or None unless asked for.
struct View {
  py::array observations;
  py::object detail = py::none();
  Sight sight{};

  View(const VectorEnvironment& envs, bool with_detail) : observations(new_observations(envs)) {
    sight.observations = observations.mutable_data();
    if (!with_detail) return;
    Array<double> array = empty<double>({envs.settings.count * envs.detail_size});
    sight.detail = array.mutable_data(), detail = std::move(array);
  }
};

Matrix checked_actions(const VectorSettings& settings, py::array& array) {
  const std::vector<size_t>& each = settings.action_shape;
  const bool rows = array.ndim() > 0 && static_cast<size_t>(array.shape(0)) == settings.count;
  if (!rows ||
      !std::equal(each.begin(), each.end(), array.shape() + 1, array.shape() + array.ndim())) {
    const py::object shape = py::make_tuple(settings.count) + py::tuple(py::cast(each));
    refuse("actions must have shape ", std::string(py::repr(shape)), ", got ",
           std::string(py::repr(array.attr("shape"))));
  }
  if (array.ndim() > 2) array = array.attr("reshape")(settings.count, -1);
  return to_matrix(array);
}

/// Gives the four arrays of a step, then the detail, then what same-step autoreset hid
/// (observations and detail) or None.
py::tuple step(VectorEnvironment& envs, const py::handle& given, bool with_detail) {
  const VectorSettings& settings = envs.settings;
  py::array array = real_array("actions", given);
  const Matrix actions = checked_actions(settings, array);
  const View view(envs, with_detail);
  std::optional<View> last;
  if (settings.autoreset == Autoreset::same_step) last.emplace(envs, with_detail);
  auto rewards = empty<double>({settings.count});
  auto terminated = empty<bool>({settings.count}), truncated = empty<bool>({settings.count});
  const StepResult result{view.sight, last ? last->sight : Sight{}, rewards.mutable_data(),
                          terminated.mutable_data(), truncated.mutable_data()};
  const bool ended =
      without_gil(settings.count >= 1024, [&] { return envs.step(actions, result); });
  py::object hidden = py::none();
  if (last && ended) hidden = py::make_tuple(last->observations, last->detail);
  return py::make_tuple(view.observations, rewards, terminated, truncated, view.detail, hidden);
}

}  // namespace

void bind_vector(py::module_& module) {
  bind_class<FiniteModel>(module, "FiniteModel")
      .def(py::init([](size_t states, size_t actions, const Array<int64_t>& starts,
                       const Array<double>& probabilities, const Array<std::int32_t>& next,
                       const Array<double>& rewards, const Array<bool>& terminated) {
        FiniteModel model{states, actions, to_vector(starts), {}};
        model.outcomes.reserve(next.size());
        for (size_t list = 0; list + 1 < model.starts.size(); ++list) {
          double sum = 0;
          for (int64_t i = model.starts[list]; i < model.starts[list + 1]; ++i) {
            const double p = probabilities.data()[i];
            model.outcomes.push_back(
                {sum += p, p, rewards.data()[i], next.data()[i], terminated.data()[i]});
          }
        }
        return model;
      }));

  bind_class<Arguments>(module, "Arguments")
      .def(py::init<std::map<std::string, double>, std::shared_ptr<FiniteModel>>());

  bind_class<VectorSettings>(module, "VectorSettings")
      .def(py::init([](size_t count, const Inputs& actions, const std::vector<size_t>& shape,
                       int form, std::optional<int64_t> time_limit, int autoreset, size_t threads) {
        return VectorSettings{count,
                              actions,
                              shape,
                              Form(form),
                              time_limit.value_or(unlimited),
                              Autoreset(autoreset),
                              threads};
      }));

  bind_class<VectorEnvironment>(module, "Vector")
      .def(py::init([](std::shared_ptr<CompiledTask> task,
                       const VectorSettings& settings) -> std::shared_ptr<VectorEnvironment> {
        return std::make_shared<CompiledVector>(task, settings);
      }))
      .def(py::init([](const std::string& name, const Arguments& arguments,
                       const VectorSettings& settings) {
        return with_dynamics<double>(
            name, arguments, [&]<class D>(const D& dynamics) -> std::shared_ptr<VectorEnvironment> {
              return std::make_shared<NativeVector<D>>(dynamics, settings);
            });
      }))
      .def("seed",
           [](VectorEnvironment& envs, uint64_t high, uint64_t low, const Array<int64_t>& chosen,
              int64_t first) {
             for (py::ssize_t i = 0; i < chosen.size(); ++i) {
               const int64_t env = chosen.data()[i];
               envs.seed(env, (uint128{high} << 64 | low) + (env - first));
             }
           })
      .def("reset",
           [](VectorEnvironment& envs, const std::optional<Array<bool>>& chosen,
              const Arguments& options, bool with_detail) {
             const View view(envs, with_detail);
             envs.reset(chosen ? chosen->data() : nullptr, options, view.sight);
             return py::make_tuple(view.observations, view.detail);
           })
      .def("step", &step)
      .def("ended", &VectorEnvironment::ended)
      .def("state", &VectorEnvironment::state);
}

}  // namespace eligo
