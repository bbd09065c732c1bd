// Chooses the storage of a model.
#pragma once

#include "models/dense.hpp"
#include "models/network_model.hpp"
#include "models/sparse.hpp"
#include "models/storage.hpp"

namespace eligo {

template <class T, bool traced>
std::shared_ptr<Model<T>> make_linear(std::shared_ptr<const Basis<T>> basis, ModelShape shape,
                                      size_t runs) {
  const BasisShape& features = basis->shape;
  const auto make = [&]<class Storage>(std::type_identity<Storage>) -> std::shared_ptr<Model<T>> {
    return std::make_shared<Storage>(basis, shape, runs);
  };
  using std::type_identity;
  if (features.actions) return make(type_identity<SharedModel<T, traced>>{});
  if (features.layout == Layout::columns) return make(type_identity<ColumnModel<T, traced>>{});
  if (features.layout == Layout::rows) return make(type_identity<RowModel<T, traced>>{});
  const size_t group = sparse_group(shape);
  if constexpr (!traced) {
    if (group == 8) return make(type_identity<SparseModel<T, traced, 8>>{});
  }
  if (group == 4) return make(type_identity<SparseModel<T, traced, 4>>{});
  return make(type_identity<SparseModel<T, traced, 2>>{});
}

template <class T>
std::shared_ptr<Model<T>> make_model(std::shared_ptr<const Basis<T>> basis, ModelShape shape,
                                     size_t runs) {
  if (basis->shape.hidden) return std::make_shared<NetworkModel<T>>(basis, shape, runs);
  return shape.traced ? make_linear<T, true>(basis, shape, runs)
                      : make_linear<T, false>(basis, shape, runs);
}

}  // namespace eligo
