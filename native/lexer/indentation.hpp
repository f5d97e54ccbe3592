// Indentation, as Lark's Indenter reads it, expanded into rules for each column.
//
// The Indenter keeps a stack of columns, but the rules already nest blocks as that stack does. So it is
// enough to copy the rules that hold line ends once for each column that a block may have. Rules without line
// ends, which are most, are shared by all the copies. Time and memory are those rules times the columns.
//
// How far a line is indented depends on which block its first terminal belongs to. So a line end takes its
// blank lines and comments, and leaves the last line feed and the spaces after it, the margin, to be written
// just before the next terminal, at that terminal's column.
#pragma once

#include "lexer/lexed.hpp"

namespace mw {

// The body of `lexed` without line ends. Its first margin stands for that of any column, and its blocks are
// labels that only copy_for_columns() knows.
GrammarNode* place_margins(GrammarNode* lexed, const LexicalRecords& lexical, Arena& arena, Work& work);

// For each node that stands for a margin, the true margin at each column.
using MarginCopies = std::unordered_map<const GrammarNode*, std::vector<GrammarNode*>>;

GrammarNode* copy_for_columns(GrammarNode* root, const MarginCopies& margins, u32 columns, Arena& arena,
                              Work& work);

}  // namespace mw
