cmake_minimum_required(VERSION 3.20)
project(eligo LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

option(ELIGO_WERROR "Treat compiler warnings as errors" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# xsimd has no package on PyPI; the pythran wheel, a build requirement, carries its headers.
find_package(xsimd 14 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_library(xsimd INTERFACE IMPORTED)
  target_include_directories(xsimd INTERFACE "${pythran_dir}")
endif()

set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma -mbmi -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12.3)
  # These versions warn about their own AVX-512 header (GCC bug 105593).
  list(APPEND flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_sets avx512 avx2 baseline)
else()
  set(all_sets baseline)
  # On Arm, GCC notes each function whose calling convention differs from that of GCC 9.
  set(flags_baseline -Wno-psabi)
endif()
set(ELIGO_INSTRUCTION_SETS "${all_sets}" CACHE STRING "The builds of the core to make")

function(eligo_module name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Wshadow
                                         $<$<BOOL:${ELIGO_WERROR}>:-Werror>)
  install(TARGETS ${name} DESTINATION eligo)
endfunction()

# One module per instruction set, so that the linker cannot put a wide inline function into a
# narrow build.
file(GLOB core_sources CONFIGURE_DEPENDS cpp/bindings/core/*.cpp)
list(LENGTH core_sources count)
math(EXPR half "(${count} + 1) / 2")
foreach(set IN LISTS ELIGO_INSTRUCTION_SETS)
  eligo_module(_core_${set} ${core_sources})
  target_include_directories(_core_${set} PRIVATE cpp)
  target_link_libraries(_core_${set} PRIVATE xsimd Threads::Threads)
  target_compile_definitions(_core_${set} PRIVATE ELIGO_MODULE=_core_${set})
  # Contraction would let the same expression round differently in two places, and single lanes
  # of a vector are read through pointers to its element type.
  target_compile_options(_core_${set} PRIVATE -ffp-contract=off -fno-strict-aliasing
                                              -fno-math-errno ${flags_${set}})
  # Two files per build: each further one would compile pybind11 and xsimd over again.
  set_target_properties(_core_${set} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${half})
endforeach()

eligo_module(_cpu cpp/bindings/cpu.cpp)
