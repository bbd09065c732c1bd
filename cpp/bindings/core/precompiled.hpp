// The large headers that every binding needs, parsed once per build.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <sstream>
#include <thread>

#include <xsimd/xsimd.hpp>
