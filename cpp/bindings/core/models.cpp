// The models, compiled once for all the bindings that use them.
#include "models/make_model.hpp"

namespace eligo {

template std::shared_ptr<Model<float>> make_model(std::shared_ptr<const Basis<float>>, ModelShape,
                                                  size_t);
template std::shared_ptr<Model<double>> make_model(std::shared_ptr<const Basis<double>>, ModelShape,
                                                   size_t);

}  // namespace eligo
