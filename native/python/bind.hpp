// What the bindings share. This folder alone knows of Python, so the fuzzers can link the core without it.
//
// The bindings check every argument, and the core trusts what they pass on. An array is taken as a checked
// buffer, never as an address. A known mask takes so little time that the call itself is much of a step:
// hence nanobind, the buffer protocol, and keeping the GIL for a fill that is only a copy. A fill that may
// have to compute releases it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "base/pool.hpp"
#include "matcher/batch.hpp"

namespace mw {

namespace nb = nanobind;

void bind_engine(nb::module_& module);
void bind_apply(nb::module_& module);
void bind_drafts(nb::module_& module);
void bind_table(nb::module_& module);
void bind_builder(nb::module_& module);

// Python owns these handles, and the core only what they point to, so a worker can drop the last reference.
struct ProgramHandle {
  std::shared_ptr<Program> program;
};
struct VocabularyHandle {
  std::shared_ptr<const Vocabulary> vocabulary;
};

// The guard is taken after the GIL is released, and dropped before it is taken back. A thread that forks
// holds the GIL while it waits for all guards, so a guard's holder must never wait for the GIL.
struct WithoutGil {
  nb::gil_scoped_release release;
  ForkGuard guard;
};

// Takes what has __index__, such as numpy's and torch's scalars. Too large a value saturates.
inline std::int64_t to_integer(nb::handle value) {
  int overflow = 0;
  long long result = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (result == -1 && PyErr_Occurred()) throw nb::python_error();
  return overflow ? overflow * INT64_MAX : result;
}

inline std::vector<std::int64_t> to_integers(nb::handle values) {
  std::vector<std::int64_t> result;
  for (nb::handle value : values) result.push_back(to_integer(value));
  return result;
}

// The instance of maskwright's own error for one of the core's, or None for any other.
nb::object grammar_error_for(const std::exception& error);

// A checked view of a caller's int32 array, which keeps it alive.
class WritableBitmask : public Bitmask {
 public:
  explicit WritableBitmask(nb::handle array);
  ~WritableBitmask();
  WritableBitmask(const WritableBitmask&) = delete;

 private:
  void set_shape(void* start, size_t dimensions, const std::int64_t* shape, const std::int64_t* byte_strides);

  Py_buffer buffer_{};
  nb::ndarray<> tensor_;
};

}  // namespace mw
