#include "python/ir_nodes.hpp"

namespace mw {

IrClasses::IrClasses(nb::handle module)
    : empty_text(module.attr("EMPTY_TEXT")),
      nothing(module.attr("NOTHING")),
      any_char(module.attr("ANY_CHAR")),
      any_text(module.attr("ANY_TEXT")),
      lazy_(module.attr("Lazy")),
      compiled_(module.attr("Compiled")) {
  for (const char* name : {"Rule",       "Chars",         "Words",  "Seq",    "Alt",       "Repeat",
                           "NonEmpty",   "Meet",          "Look",   "Scope",  "Multiple",  "JsonString",
                           "JsonObject", "DistinctArray", "Label",  "Token",  "IfSpecial", "TokenCap",
                           "Substrings", "Lexed",         "Spaced", "Lexeme", "LineEnd",   "Block"})
    classes_.push_back(module.attr(name));
}

// Never freed, since static destructors run after the interpreter has ended. An import may let another thread
// in, which must not find a lock here.
const IrClasses& IrClasses::get() {
  static const IrClasses* made = nullptr;
  if (!made) made = new IrClasses(nb::module_::import_("maskwright.ir.nodes"));
  return *made;
}

std::optional<Op> IrClasses::op_of(nb::handle node) const {
  nb::handle type = node.type();
  if (type.is(compiled_)) return {};
  for (u32 op = 0; op < classes_.size(); ++op)
    if (type.is(classes_[op])) return Op(op);
  if (type.is(lazy_)) return Op::Repeat;
  throw nb::type_error("expected a node of the IR");
}

}  // namespace mw
