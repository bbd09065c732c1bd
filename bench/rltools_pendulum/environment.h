// RLtools's Python package looks for this file and this name.
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>

template <class T, class Index>
using ENVIRONMENT_FACTORY = rl_tools::rl::environments::Pendulum<
    rl_tools::rl::environments::pendulum::Specification<T, Index>>;
