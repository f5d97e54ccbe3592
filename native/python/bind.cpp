#include "python/bind.hpp"

namespace mw {
namespace {

[[noreturn]] void not_a_bitmask(const char* problem) {
  throw nb::type_error((std::string("the bitmask ") + problem + "; make one with allocate_bitmask").c_str());
}

bool is_int32(const Py_buffer& buffer) {
  std::string_view format = buffer.format ? buffer.format : "B";
  if (format.starts_with('<') || format.starts_with('=') || format.starts_with('@')) format.remove_prefix(1);
  return buffer.itemsize == 4 && (format == "i" || format == "l");
}

}  // namespace

nb::object grammar_error_for(const std::exception& error) {
  auto type = [](const char* name) { return nb::module_::import_("maskwright.errors").attr(name); };
  if (auto* limit = dynamic_cast<const LimitError*>(&error))
    return type("LimitError").attr("past")(error.what(), limit->value);
  if (auto* budget = dynamic_cast<const BudgetError*>(&error))
    return type("BudgetError")(error.what(), budget->needed);
  return dynamic_cast<const GrammarError*>(&error) ? type("GrammarError")(error.what()) : nb::none();
}

// The buffer protocol is several times quicker than DLPack, which is left for torch.
WritableBitmask::WritableBitmask(nb::handle array) : Bitmask{} {
  std::int64_t shape[2]{}, strides[2]{};
  if (!PyObject_CheckBuffer(array.ptr())) {
    if (!nb::try_cast(array, tensor_, false) || !tensor_.is_valid())
      not_a_bitmask("must be a writable int32 array");
    if (tensor_.dtype() != nb::dtype<std::int32_t>()) not_a_bitmask("must hold int32");
    if (tensor_.device_type() != nb::device::cpu::value) not_a_bitmask("must be on the CPU");
    for (size_t i = 0; i < std::min<size_t>(tensor_.ndim(), 2); ++i) {
      shape[i] = std::int64_t(tensor_.shape(i));
      strides[i] = tensor_.stride(i) * 4;
    }
    set_shape(tensor_.data(), tensor_.ndim(), shape, strides);
    return;
  }
  if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  try {
    if (!is_int32(buffer_)) not_a_bitmask("must hold int32");
    if (buffer_.readonly) throw std::invalid_argument("the bitmask is read-only");
    for (int i = 0; i < std::min(buffer_.ndim, 2); ++i) {
      shape[i] = buffer_.shape[i];
      strides[i] = buffer_.strides ? buffer_.strides[i] : i + 1 < buffer_.ndim ? buffer_.shape[i + 1] * 4 : 4;
    }
    set_shape(buffer_.buf, size_t(buffer_.ndim), shape, strides);
  } catch (...) {
    PyBuffer_Release(&buffer_);
    throw;
  }
}

WritableBitmask::~WritableBitmask() {
  if (buffer_.obj) PyBuffer_Release(&buffer_);
}

void WritableBitmask::set_shape(void* start, size_t dimensions, const std::int64_t* shape,
                                const std::int64_t* byte_strides) {
  if (dimensions != 1 && dimensions != 2)
    throw std::invalid_argument("the bitmask must have one or two dimensions");
  data = static_cast<u32*>(start);
  rows = dimensions == 2 ? size_t(shape[0]) : 1;
  words = size_t(shape[dimensions - 1]);
  std::int64_t row_bytes = rows > 1 ? byte_strides[0] : std::int64_t(words * 4);
  stride = size_t(row_bytes / 4);
  if ((words > 1 && byte_strides[dimensions - 1] != 4) || row_bytes < std::int64_t(words * 4) ||
      row_bytes % 4 || reinterpret_cast<std::uintptr_t>(start) % 4)
    throw std::invalid_argument(
        "each row of the bitmask must be contiguous, aligned and apart from the others");
}

}  // namespace mw

NB_MODULE(_core, module) {
  namespace nb = nanobind;
  // Grammars live in caches until the interpreter ends, which is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::runtime_error& cause) {
      nb::object error = mw::grammar_error_for(cause);
      if (error.is_none()) throw;
      PyErr_SetObject(error.type().ptr(), error.ptr());
    }
  });
  mw::bind_engine(module);
  mw::bind_apply(module);
  mw::bind_drafts(module);
  mw::bind_table(module);
  mw::bind_builder(module);
}
