// An allocator for small objects of one type that come and go by the thousand, such as a matcher's steps.
//
// The C library joins such freed objects into larger blocks, and cuts those up again, and each of those steps
// reads memory that has left the processor's cache. Here each thread keeps the last few that it freed, and
// hands them out as they are. An object may be freed by another thread than made it.
#pragma once

#include <array>
#include <span>

#include "base/support.hpp"

namespace mw {

template <class T>
struct Recycling {
  using value_type = T;

  Recycling() = default;
  template <class Other>
  Recycling(const Recycling<Other>&) {}

  T* allocate(size_t) {
    Spares& own = spares;
    if (own.count == 0) return static_cast<T*>(operator new(sizeof(T)));
    if (own.count > 1) __builtin_prefetch(own.objects[own.count - 2], 1);
    return own.objects[--own.count];
  }
  void deallocate(T* object, size_t) noexcept {
    Spares& own = spares;
    // The address sanitizer has to see each object freed.
    if (kAssertions || own.count == own.objects.size()) return operator delete(object);
    own.objects[own.count++] = object;
  }
  bool operator==(const Recycling&) const = default;

 private:
  struct Spares {
    size_t count = 0;
    std::array<T*, 1024> objects;

    ~Spares() {
      for (T* object : std::span(objects).first(count)) operator delete(object);
    }
  };
  static inline thread_local Spares spares;
};

}  // namespace mw
