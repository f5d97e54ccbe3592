// Rewrites the bodies of rules that are open in the builder, so that less recursion is left.
#pragma once

#include "normalise/builder.hpp"

namespace mw::normalise {

// Turns recursion at either end of a rule into repeats, where that pays (loops.cpp). With `must_loop_left`,
// none begins with itself directly afterwards, whether that pays or not.
void make_loops(const List& rules, Builder& builder, bool must_loop_left);

// For rules of which none matches the empty text or begins with itself directly (left_corners.cpp).
void remove_left_recursion(const List& rules, Builder& builder);

}  // namespace mw::normalise
