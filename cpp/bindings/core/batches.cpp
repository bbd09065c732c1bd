#include "batch/dqn.hpp"
#include "batch/episode_collector.hpp"
#include "batch/estimator.hpp"
#include "batch/fit.hpp"
#include "batch/step_collector.hpp"
#include "bindings/core/functions.hpp"

namespace eligo {
namespace {

/// Views arrays of [runs, rows, columns] or [rows, columns], whose shapes Python has checked.
class Views {
 public:
  Matrix operator()(py::handle given) {
    if (given.is_none()) return {};
    py::array array = py::reinterpret_borrow<py::array>(given);
    const Matrix matrix = to_matrix(array);
    held_.push_back(std::move(array));
    return matrix;
  }

  BatchView batch(const py::tuple& a) {
    Views& view = *this;
    return {{view(a[0]), view(a[1]), view(a[2])},
            view(a[3]),
            view(a[4]),
            view(a[5]),
            view(a[6]),
            view(a[7])};
  }

  /// From (gamma, causal, discount_gradient, importance, baseline, given).
  EstimatorSettings estimator(const py::tuple& a) {
    return {(*this)(a[0]),
            a[1].cast<bool>(),
            a[2].cast<bool>(),
            Importance(a[3].cast<int>()),
            Baseline(a[4].cast<int>()),
            (*this)(a[5])};
  }

 private:
  std::vector<py::array> held_;
};

/// The full batches as arrays of [runs, rows, ...], padded with zeros; None if there are none.
template <class T>
py::object take(Collector<T>& collector) {
  size_t rows = 0;
  for (size_t run = 0; run < collector.count; ++run) rows = std::max(rows, collector.rows(run));
  if (rows == 0) return py::none();
  const size_t runs = collector.count, inputs = collector.observation_size();
  const size_t parts = collector.subject.action_inputs.size();
  Array<T> obs = empty<T>({runs, rows, inputs}), next_obs = empty<T>({runs, rows, inputs});
  Array<T> actions = empty<T>({runs, rows, parts}), rewards = empty<T>({runs, rows, 1});
  Array<T> log_probs = empty<T>({runs, rows, 1});
  Array<bool> terminated = empty<bool>({runs, rows, 1}), truncated = empty<bool>({runs, rows, 1});
  Array<bool> valid = empty<bool>({runs, rows, 1});
  Array<int64_t> start_steps = empty<int64_t>({runs, 1, collector.environments()});
  std::fill_n(start_steps.mutable_data(), start_steps.size(), 0);
  bool whole = true;
  for (size_t run = 0; run < runs; ++run) {
    const size_t used = collector.rows(run);
    const auto padded = [&]<class U>(Array<U>& array, size_t each) {
      U* first = array.mutable_data() + run * rows * each;
      std::fill(first + used * each, first + rows * each, U{});
      return first;
    };
    const Columns<T> out{padded(obs, inputs),  padded(next_obs, inputs),     padded(actions, parts),
                         padded(rewards, 1),   padded(log_probs, 1),         padded(terminated, 1),
                         padded(truncated, 1), start_steps.mutable_data(run)};
    std::fill_n(padded(valid, 1), used, true);
    if (used) whole &= collector.take(run, out);
  }
  return py::make_tuple(obs, actions, rewards, next_obs, terminated, truncated, log_probs, valid,
                        start_steps, whole);
}

template <class T>
py::object policy_gradient(Applier<T>& self, const py::tuple& arrays, const py::tuple& how,
                           size_t most_episodes) {
  Views views;
  const BatchView batch = views.batch(arrays);
  const EstimatorSettings settings = views.estimator(how);
  const size_t weights = self.reader.subject.weights(), each = std::max<size_t>(most_episodes, 1);
  Array<T> result = empty<T>({self.reader.runs(), each, weights});
  T* out = result.mutable_data();
  without_gil(true, [&] {
    self.reader.for_each_run(batch.rows.count(), [&](Worker<T>& worker, size_t run) {
      T* own = out + run * each * weights;
      std::fill_n(own, each * weights, std::numeric_limits<T>::quiet_NaN());
      Estimator<T> estimator(worker, run, batch, settings);
      if (most_episodes && estimator.episodes() > most_episodes) refuse("the batch has changed");
      estimator.write(own, most_episodes);
    });
  });
  return result;
}

/// For each run, a row per episode: ln Π ρ, the return, and the per-decision return.
template <class T>
py::list weigh_episodes(Applier<T>& self, const py::tuple& arrays, py::handle gammas) {
  Views views;
  const BatchView batch = views.batch(arrays);
  const Matrix gamma = views(gammas);
  std::vector<std::vector<double>> rows(self.reader.runs());
  without_gil(true, [&] {
    self.reader.for_each_run(batch.rows.count(), [&](Worker<T>& worker, size_t run) {
      Episodes episodes(batch, run);
      episodes.weigh(worker);
      const auto plain = episodes.returns(gamma(run, 0, 0)),
                 weighted = episodes.returns(gamma(run, 0, 0), true);
      for (size_t e = 0; e < episodes.count(); ++e) {
        const size_t first = episodes.starts[e], last = episodes.starts[e + 1] - 1;
        rows[run].insert(rows[run].end(),
                         {episodes.log_ratios[last], plain[first], weighted[first]});
      }
    });
  });
  py::list each;
  for (const auto& numbers : rows) each.append(to_array(numbers));
  return each;
}

template <class T>
void fit(Applier<T>& self, Optimizer<T>& optimizer, const py::tuple& arrays, py::handle targets,
         size_t first_epoch, size_t last_epoch, size_t epochs, size_t minibatch,
         const py::dict& ascent) {
  Views views;
  const BatchView batch = views.batch(arrays);
  FitSettings settings{views(targets), first_epoch, last_epoch, epochs, minibatch};
  if (self.reader.subject.policy) {
    settings.normalise = ascent["normalize"].cast<bool>();
    settings.per_episode = ascent["per_episode"].cast<bool>();
    if (!ascent["clip"].is_none())
      settings.clip = to_structs<Schedule, 4>(Array<double>(ascent["clip"]));
    settings.entropy = views(ascent["entropy"]), settings.extra = views(ascent["extra"]);
    settings.through = views(ascent["through"]);
  }
  const size_t effort =
      (batch.rows.count() + self.reader.subject.weights() / 16) * (last_epoch - first_epoch);
  without_gil(true, [&] {
    std::vector<Fit<T>> fits;
    for (size_t run = 0; run < self.reader.runs(); ++run) {
      fits.emplace_back(run, batch, settings,
                        self.reader.subject.policy ? "advantages" : "targets");
    }
    self.reader.for_each_run(effort, [&](Worker<T>& worker, size_t run) {
      fits[run].run(worker, optimizer, self.reader.key(run) / ~uint64_t{0});
    });
  });
}

template <class T>
Array<T> advantages(const py::tuple& arrays, const py::tuple& how, size_t runs) {
  Views views;
  const BatchView batch = views.batch(arrays);
  const EstimatorSettings settings = views.estimator(how);
  Array<T> result = empty<T>({runs, batch.rows.count()});
  for (size_t run = 0; run < runs; ++run) {
    const Episodes episodes(batch, run);
    const std::vector<double> gain = episodes.terms(settings).gain;
    T* out = result.mutable_data() + run * batch.rows.count();
    std::fill_n(out, batch.rows.count(), T(0));
    const Matrix rows = episodes.batch.rewards;
    for (size_t row = 0; row < gain.size(); ++row)
      out[rows.source_row(row)] = static_cast<T>(gain[row]);
  }
  return result;
}

}  // namespace

template <class T>
void bind_batches(py::module_& module) {
  using Task = std::shared_ptr<Environment<T>>;
  module.def("policy_gradient", &policy_gradient<T>);
  module.def("weigh_episodes", &weigh_episodes<T>);
  module.def("advantages", &advantages<T>);
  module.def("fit", &fit<T>);

  bind_class<Collector<T>, Runs>(module, "Collector")
      .def("take", &take<T>)
      .def("stop", [](Collector<T>& collector, size_t run) { collector.stop(run); });
  bind_class<StepCollector<T>, Collector<T>>(module, "StepCollector")
      .def(py::init([](Applier<T>& policy, Task task, const Streams& streams, size_t environments) {
        return std::make_shared<StepCollector<T>>(policy.reader.subject, task, to_keys(streams),
                                                  environments);
      }))
      .def("resize", &StepCollector<T>::resize);
  bind_class<EpisodeCollector<T>, Collector<T>>(module, "EpisodeCollector")
      .def(py::init([](Applier<T>& policy, Task task, const Streams& streams) {
        return std::make_shared<EpisodeCollector<T>>(policy.reader.subject, task, to_keys(streams));
      }))
      .def("resize", &EpisodeCollector<T>::resize);

  module.def("replay_bytes", &Replay<T>::bytes);
  module.def(
      "dqn",
      [](Applier<T>& actor, const Function<T>& target, std::shared_ptr<Optimizer<T>> optimizer,
         Task task, const Streams& streams, const py::dict& given) -> std::shared_ptr<Runs> {
        const auto size = [&](const char* name) { return given[name].cast<size_t>(); };
        const auto steps = [&](const char* name) { return given[name].cast<int64_t>(); };
        return std::make_shared<Dqn<T>>(
            actor.reader.subject, target, optimizer, task, to_keys(streams),
            DqnSettings{to_vector(Array<double>(given["gamma"])),
                        to_structs<Schedule, 4>(Array<double>(given["epsilon"])), size("buffer"),
                        size("minibatch"), size("gradient_steps"), size("n_step"), steps("warmup"),
                        steps("train_every"), steps("target_every"), given["double"].cast<bool>()});
      });

  auto bound = bind_class<Optimizer<T>>(module, "Optimizer");
  bind_state<Optimizer<T>>(
      bound,
      [](Optimizer<T>& self, size_t run, State& state, Transfer::Direction direction) {
        self.transfer(run, {state, direction, 0});
      },
      [](Optimizer<T>& self) { return self.runs.size(); });
  bound
      .def(py::init([](bool adam, const Array<double>& rate, bool automatic,
                       const Array<double>& most_norm, double beta1, double beta2, double epsilon,
                       size_t weights) {
        const OptimizerSettings settings{
            adam,   {to_structs<Schedule, 4>(rate), automatic}, to_vector(most_norm), beta1, beta2,
            epsilon};
        return std::make_shared<Optimizer<T>>(settings, weights);
      }))
      .def("report", [](const Optimizer<T>& optimizer) {
        Array<double> report = empty<double>({3, optimizer.runs.size()});
        double* out = report.mutable_data();
        for (const auto& run : optimizer.runs) {
          const double column[] = {run.metrics[0], run.metrics[1], double(run.diverged)};
          for (size_t i = 0; i < 3; ++i) out[i * optimizer.runs.size()] = column[i];
          ++out;
        }
        return report;
      });
}

template void bind_batches<float>(py::module_&);
template void bind_batches<double>(py::module_&);

}  // namespace eligo
