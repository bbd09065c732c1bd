#pragma once

#include <stdexcept>

#include "envs/acrobot.hpp"
#include "envs/cart_pole.hpp"
#include "envs/finite.hpp"
#include "envs/mountain_car.hpp"
#include "envs/pendulum.hpp"
#include "envs/short_corridor.hpp"

namespace eligo {

/// Calls `use` with the dynamics of that name.
template <class T>
auto with_dynamics(const std::string& name, const Arguments& arguments, auto use) {
  if (name == "Acrobot") return use(Acrobot<T>(arguments));
  if (name == "CartPole") return use(CartPole<T>(arguments));
  if (name == "Finite") return use(Finite<T>(arguments));
  if (name == "MountainCar") return use(MountainCar<T>(arguments));
  if (name == "MountainCarContinuous") return use(ContinuousMountainCar<T>(arguments));
  if (name == "Pendulum") return use(Pendulum<T>(arguments));
  if (name == "ShortCorridor") return use(ShortCorridor<T>(arguments));
  throw std::invalid_argument("there is no native environment called " + name);
}

}  // namespace eligo
