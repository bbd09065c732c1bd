// Says which builds of the core this processor can run. It is itself built for any processor.
#include <Python.h>

namespace {

const char* instruction_sets() {
#if defined(__x86_64__)
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))) {
    return "baseline";
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? "baseline avx2 avx512" : "baseline avx2";
#else
  return "baseline";
#endif
}

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cpu", {}, -1, {}, {}, {}, {}, {}};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "instruction_sets", instruction_sets()) < 0) {
    Py_CLEAR(module);
  }
  return module;
}
