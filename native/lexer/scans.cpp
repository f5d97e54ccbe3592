#include "lexer/scans.hpp"

namespace mw {
namespace {

// More boundaries than this whose guards linger, and the exact lexer is given up (scans.hpp).
constexpr u32 kMaxLingeringGuards = 16;

class ScanExplorer {
 public:
  ScanExplorer(const Patterns& patterns, const std::vector<Lexeme>& lexemes, Work& work, TermStore& terms,
               bool narrow)
      : patterns_(patterns),
        lexemes_(lexemes),
        work_(work),
        terms_(terms),
        threads_(patterns, work),
        narrow_(narrow) {}

  // Nothing if it is not `narrow`, and too many guards linger.
  std::optional<ScanGraph> explore() {
    graph_.scans.emplace_back();
    scan_keys_.emplace_back();
    boundary_for(threads_.first_context(), Threads::kNone);
    for (u32 scan = 1, boundary = 0; scan < scan_keys_.size() || boundary < boundary_keys_.size();) {
      if (lingering_ > kMaxLingeringGuards && !narrow_) return {};
      if (scan < scan_keys_.size())
        fill_scan(scan++);
      else
        fill_boundary(boundary++);
    }
    return std::move(graph_);
  }

 private:
  struct ScanKey {
    u32 context, threads, guard;
    const Term* filter;
    bool ordered, lazy, begun;
  };
  struct Opening {
    u32 threads;
    std::vector<u32> symbols;
  };

  u32 scan_for(const ScanKey& key) {
    if (key.threads == Threads::kNone || key.filter == terms_.nothing) return ScanGraph::kDead;
    Hash hash = key.filter->hash.with(key.context, key.threads)
                    .with(key.guard, key.lazy * 4 + key.ordered * 2 + key.begun);
    if (const u32* known = scan_numbers_.entry(hash)) return *known;
    work_.spend(16);
    scan_keys_.push_back(key);
    graph_.scans.emplace_back();
    return scan_numbers_.insert(hash, u32(scan_keys_.size() - 1));
  }

  // Guards that are built differently are one boundary if each symbol does the same to them. So "no digit
  // next" is one, whichever terminal has left it.
  u32 boundary_for(u32 context, u32 guard) {
    u64 guard_key = u64(context) << 32 | guard;
    if (auto known = boundary_of_guard_.find(guard_key); known != boundary_of_guard_.end())
      return known->second;
    ScanGraph::Between between{{}, threads_.holds_at_end(guard), {}};
    std::vector<u32> row;
    for (u32 symbol = 0; symbol < patterns_.symbols().size(); ++symbol) {
      row.push_back(threads_.step_guard(guard, symbol, threads_.step_context(context, symbol)));
      if (row.back() != kNever) between.next |= patterns_.symbols()[symbol].leads;
    }
    row.insert(row.end(), {context, between.may_end});
    auto [entry, fresh] = boundary_numbers_.try_emplace(threads_.intern(row), u32(boundary_keys_.size()));
    if (fresh) {
      lingering_ += lingers(guard, context);
      boundary_keys_.push_back({context, guard, std::move(row)});
      graph_.boundaries.push_back(between);
    }
    return boundary_of_guard_[guard_key] = entry->second;
  }

  // Whether a guard is still undecided after letters that form no word.
  bool lingers(u32 guard, u32 context) {
    if (guard == Threads::kNone) return false;
    auto [entry, fresh] = lingers_.try_emplace(u64(context) << 32 | guard);
    if (!fresh) return entry->second;
    for (char letter : std::string_view("qzqzqzqz")) {
      u32 symbol =
          std::ranges::lower_bound(patterns_.segments(), u32(letter), {}, &Alphabet::Segment::last)->sample;
      guard = threads_.step_guard(guard, symbol, context = threads_.step_context(context, symbol));
      if (guard == Threads::kNone || guard == kNever) return false;
    }
    return entry->second = true;
  }

  void fill_scan(u32 scan) {
    ScanKey key = scan_keys_[scan];
    ScanGraph::Inside inside;
    for (u32 symbol : threads_.symbols_of(key.threads)) {
      work_.spend();
      ScanKey next = key;
      next.begun = true;
      if (key.filter != terms_.any_text)
        next.filter = terms_.derive(key.filter, patterns_.symbols()[symbol].sample);
      if (next.filter == terms_.nothing) continue;
      next.context = threads_.step_context(key.context, symbol);
      next.guard = threads_.step_guard(key.guard, symbol, next.context);
      if (next.guard == kNever) continue;
      if (narrow_ && lingers(next.guard, next.context) && !lingers(key.guard, key.context)) continue;
      next.threads = threads_.step(key.threads, symbol, next.context, key.ordered);
      if (u32 target = scan_for(next)) inside.steps.push_back({symbol, target});
    }
    u32 own = key.begun && key.filter->nullable ? threads_.ending(key.threads, key.ordered) : kNever;
    if (own != kNever && !(narrow_ && key.lazy && lingers(own, key.context)))
      inside.ending = boundary_for(key.context, threads_.both(key.guard, own));
    graph_.scans[scan] = std::move(inside);
  }

  // Most guards are met by any character that a terminal can begin with, or by none. Then no new scan is
  // made.
  void fill_boundary(u32 boundary) {
    const auto& [context, guard, row] = boundary_keys_[boundary];
    for (const Lexeme& lexeme : lexemes_) {
      auto [entry, fresh] = openings_.try_emplace(u64(context) << 32 | u32(&lexeme - lexemes_.data()));
      auto& [threads, symbols] = entry->second;
      if (fresh)
        symbols = threads_.symbols_of(threads = threads_.start(lexeme.place, context, lexeme.ordered));
      work_.spend(1 + symbols.size() / 16);
      bool is_met = true, is_broken = true;
      for (u32 symbol : symbols) is_met &= row[symbol] == Threads::kNone, is_broken &= row[symbol] == kNever;
      ScanKey key{context,     threads, is_met ? Threads::kNone : guard, lexeme.filter, lexeme.ordered,
                  lexeme.lazy, false};
      graph_.boundaries[boundary].starts.push_back(is_broken ? ScanGraph::kDead : scan_for(key));
    }
  }

  struct BoundaryKey {
    u32 context, guard;
    std::vector<u32> row;  // the guard after each symbol
  };

  const Patterns& patterns_;
  const std::vector<Lexeme>& lexemes_;
  Work& work_;
  TermStore& terms_;
  Threads threads_;
  bool narrow_;
  u32 lingering_ = 0;
  std::unordered_map<u64, bool> lingers_;
  ScanGraph graph_;
  std::vector<ScanKey> scan_keys_;
  std::vector<BoundaryKey> boundary_keys_;
  HashMap<u32> scan_numbers_;
  std::unordered_map<u64, u32> boundary_of_guard_;
  std::unordered_map<u32, u32> boundary_numbers_;
  std::unordered_map<u64, Opening> openings_;
};

}  // namespace

ScanGraph explore_scans(const Patterns& patterns, const std::vector<Lexeme>& lexemes, Work& work,
                        TermStore& terms) {
  std::optional<ScanGraph> exact = ScanExplorer(patterns, lexemes, work, terms, false).explore();
  return exact ? std::move(*exact) : *ScanExplorer(patterns, lexemes, work, terms, true).explore();
}

}  // namespace mw
