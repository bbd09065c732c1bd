#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

#include "simd/lanes.hpp"

namespace eligo {

inline constexpr size_t cache_line = 64;

/// A zeroed array that shares no cache line with another, so that threads never contend for one.
/// The pages of a large table take up memory only once they are touched.
template <class Item>
class Buffer {
 public:
  explicit Buffer(size_t size = 0) : size_(size) {
    if (size == 0) return;
    size_t space = size * sizeof(Item) + 2 * cache_line;
    void* start = std::calloc(space, 1);
    if (!start) throw std::bad_alloc();
    memory_.reset(start);
    data_ = static_cast<Item*>(std::align(cache_line, size * sizeof(Item), start, space));
#if defined(__SANITIZE_ADDRESS__)
    // The padding would hide an access just outside the array.
    ASAN_POISON_MEMORY_REGION(memory_.get(), size * sizeof(Item) + 2 * cache_line);
    ASAN_UNPOISON_MEMORY_REGION(data_, size * sizeof(Item));
#endif
  }

  size_t size() const { return size_; }
  Item* data() { return data_; }
  const Item* data() const { return data_; }
  Item& operator[](size_t i) { return data_[i]; }
  const Item& operator[](size_t i) const { return data_[i]; }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  std::unique_ptr<void, Free> memory_;
  Item* data_ = nullptr;
  size_t size_;
};

}  // namespace eligo
