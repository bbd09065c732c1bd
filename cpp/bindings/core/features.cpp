#include "bindings/core/bindings.hpp"
#include "features/aggregate.hpp"
#include "features/flattened.hpp"
#include "features/fourier.hpp"
#include "features/identity.hpp"
#include "features/one_hot.hpp"
#include "features/per_action.hpp"
#include "features/polynomial.hpp"
#include "features/rbf.hpp"
#include "features/table.hpp"
#include "features/tiles.hpp"

namespace eligo {

template <class T>
void bind_features(py::module_& module) {
  using Shared = std::shared_ptr<Basis<T>>;
  bind_class<Basis<T>>(module, "Basis");

  module.def("identity", [](const Array<double>& origin) -> Shared {
    return std::make_shared<Identity<T>>(to_vector(origin));
  });
  module.def("flattened",
             [](const Array<double>& inputs, const Array<size_t>& counts,
                const Array<size_t>& hidden, bool relu) -> Shared {
               return std::make_shared<Flattened<T>>(to_structs<Range, 3>(inputs),
                                                     to_vector(counts),
                                                     Hidden{to_vector(hidden), relu});
             });
  module.def("one_hot",
             [](size_t states) -> Shared { return std::make_shared<OneHot<T>>(states); });
  module.def("table", [](const Array<T>& x) -> Shared {
    const bool per_action = x.ndim() == 3;
    return std::make_shared<Table<T>>(x.data(), x.shape(0), per_action ? x.shape(1) : 0,
                                      x.shape(1 + per_action));
  });
  module.def("fourier", [](size_t order, const Array<double>& ranges) -> Shared {
    return std::make_shared<Fourier<T>>(order, to_structs<Range, 3>(ranges));
  });
  module.def("per_action", [](const Array<double>& origin) -> Shared {
    return std::make_shared<PerAction<T>>(to_vector(origin), origin.shape(0));
  });
  module.def(
      "aggregate",
      [](const std::vector<size_t>& bins, size_t cells, const Array<double>& ranges) -> Shared {
        return std::make_shared<Aggregate<T>>(bins, cells, to_structs<Range, 3>(ranges));
      });
  module.def("polynomial",
             [](const std::vector<size_t>& counts, const Array<double>& ranges) -> Shared {
               return std::make_shared<Product<T, Powers>>(counts, to_structs<Range, 3>(ranges));
             });
  module.def("rbf", [](const std::vector<size_t>& counts, const Array<double>& ranges) -> Shared {
    return std::make_shared<Product<T, Bumps>>(counts, to_structs<Range, 3>(ranges));
  });
  module.def(
      "tiles",
      [](size_t tiles_each, const Array<double>& bins, const Array<double>& offsets,
         const Array<uint64_t>& strides, int hash_bits, const Array<double>& ranges) -> Shared {
        const Tilings tilings{static_cast<size_t>(offsets.shape(1)),
                              tiles_each,
                              to_vector(bins),
                              to_vector(offsets),
                              to_vector(strides),
                              hash_bits};
        return std::make_shared<Tiles<T>>(tilings, to_structs<Range, 3>(ranges));
      });
}

template void bind_features<float>(py::module_&);
template void bind_features<double>(py::module_&);

}  // namespace eligo
