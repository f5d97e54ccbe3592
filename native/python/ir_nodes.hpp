// The classes of `ir/nodes.py`, and quick ways to read their instances.
#pragma once

#include "python/bind.hpp"
#include "table/table.hpp"

namespace mw {

// A name that is interned once, so that looking it up takes no hashing.
template <size_t Size>
struct FieldName {
  constexpr FieldName(const char (&given)[Size]) { std::copy_n(given, Size, text); }
  char text[Size];
};

template <FieldName Name>
nb::object field(nb::handle node) {
  static PyObject* const name = PyUnicode_InternFromString(Name.text);
  PyObject* value = PyObject_GetAttr(node.ptr(), name);
  if (!value) throw nb::python_error();
  return nb::steal(value);
}

template <FieldName Name>
bool flag(nb::handle node) {
  return bool(nb::bool_(field<Name>(node)));
}

class IrClasses {
 public:
  // The module is imported on first use.
  static const IrClasses& get();

  // The operation of a node's record. Nothing for a `Compiled`, and a TypeError for what is no node.
  std::optional<Op> op_of(nb::handle node) const;
  nb::handle class_of(Op op) const { return classes_[u32(op)]; }
  bool is_lazy(nb::handle node) const { return node.type().is(lazy_); }

  nb::object empty_text, nothing, any_char, any_text;

 private:
  explicit IrClasses(nb::handle module);

  std::vector<nb::object> classes_;  // by operation
  nb::object lazy_, compiled_;
};

}  // namespace mw
