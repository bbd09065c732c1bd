#pragma once

#include <algorithm>
#include <array>

#include "simd/matrix.hpp"

namespace eligo {

inline constexpr size_t most_axes = 64;

struct Shape {
  size_t axes = 0;
  const std::ptrdiff_t* sizes = nullptr;
};

/// One argument of a scan: an array of the scan's shape with any strides, or else one number.
struct Operand {
  const char* data = nullptr;
  const std::ptrdiff_t* strides = nullptr;
  Matrix::Type type = Matrix::Type::float64;
  bool dense = false;  ///< Whether it is in C order, in the very type that the scan reads.
  double constant = 0;
};

/// Serves stretches of an operand, in C order, as numbers of type U: in place where it can.
template <class U, size_t capacity>
class Window {
 public:
  /// No stretch will be longer than `longest`.
  Window(const Operand& operand, Shape shape, size_t longest) : operand_(operand), shape_(shape) {
    if (!operand.data) std::fill_n(buffer_, longest, static_cast<U>(operand.constant));
  }

  /// With `padding`, that many more numbers can be read after the stretch.
  [[gnu::always_inline]] const U* operator()(size_t first, size_t count, size_t padding = 0) {
    if (!operand_.data) return buffer_;
    if (operand_.dense && !padding) return reinterpret_cast<const U*>(operand_.data) + first;
    gather(first, count, padding);
    return buffer_;
  }

 private:
  [[gnu::noinline]] void gather(size_t first, size_t count, size_t padding) {
    std::fill_n(buffer_ + count, padding, U{});
    if (operand_.dense) {
      std::memcpy(buffer_, operand_.data + first * sizeof(U), count * sizeof(U));
      return;
    }
    const size_t last = shape_.axes - 1;
    std::array<std::ptrdiff_t, most_axes> index;
    Matrix line{.data = operand_.data, .type = operand_.type, .row_stride = operand_.strides[last]};
    for (size_t axis = shape_.axes; axis-- > 0; first /= shape_.sizes[axis]) {
      index[axis] = first % shape_.sizes[axis];
      if (axis < last) line.data += index[axis] * operand_.strides[axis];
    }
    for (size_t done = 0; done < count; index[last] = 0) {
      const size_t length = std::min<size_t>(count - done, shape_.sizes[last] - index[last]);
      line.read(0, index[last], length, 0, buffer_ + done);
      done += length;
      for (size_t axis = last; axis-- > 0;) {
        line.data += operand_.strides[axis];
        if (++index[axis] < shape_.sizes[axis]) break;
        line.data -= std::exchange(index[axis], 0) * operand_.strides[axis];
      }
    }
  }

  const Operand& operand_;
  Shape shape_;
  alignas(64) U buffer_[capacity];
};

}  // namespace eligo
