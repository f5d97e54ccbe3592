// What a lexicon can tell about its scans by comparing them: with each other, and with a lexer that lacks
// some characters.
#include <numeric>

#include "lexer/lexicon.hpp"

namespace mw {
namespace {

// Each is compared with every new scan, and a terminal with counts needs only one or two.
constexpr size_t kMaxModels = 8;
// Of pairs of scans, for each character of the length that is compared.
constexpr size_t kPairsPerChar = 8;

}  // namespace

// The most by which a text of at most `length` characters leaves `scan` dearer than `model`. Nothing if such
// a text tells them apart otherwise, or if that takes too long to rule out.
std::optional<u32> Lexicon::difference(u32 scan, u32 model, const Goal& goal, u32 length) {
  auto live = [&](u32 vertex) { return goal.costs[vertex] != kNever; };
  auto is_live = [&](const ScanGraph::Step& step) { return live(step.scan); };
  std::vector<std::pair<u32, u32>> pairs{{scan, model}};
  HashMap<bool> met;
  u32 slack = 0;
  for (size_t next = 0, level_end = 1, level = 0; next < pairs.size(); ++next) {
    if (next == level_end) level_end = pairs.size(), ++level;
    auto [a, b] = pairs[next];
    const ScanGraph::Inside &ours = graph_.scans[a], &theirs = graph_.scans[b];
    if (ours.ending != theirs.ending || pairs.size() > kPairsPerChar * (length + 1)) return {};
    slack = std::max(slack, goal.costs[a] - std::min(goal.costs[a], goal.costs[b]));
    if (level == length) continue;
    work_.spend(1 + ours.steps.size() / 16);
    auto other = theirs.steps.begin();
    for (const ScanGraph::Step& step : ours.steps) {
      if (!is_live(step)) continue;
      other = std::find_if(other, theirs.steps.end(), is_live);
      if (other == theirs.steps.end() || other->symbol != step.symbol) return {};
      std::pair pair(step.scan, other++->scan);
      if (pair.first == pair.second || pair == pairs.back()) continue;
      if (Hash key = Hash{}.with(pair.first, pair.second); !met.entry(key))
        met.insert(key, true), pairs.push_back(pair);
    }
    if (std::any_of(other, theirs.steps.end(), is_live)) return {};
  }
  return slack;
}

Scan::Model Lexicon::model(const Scan& scan, u32 length) {
  if (scan.model.term) return scan.model;
  Goal& goal = goals_[scan.goal];
  for (const Term* model : goal.models) {
    if (model->scan->boundary != scan.boundary || model->scan->has_one_boundary != scan.has_one_boundary)
      continue;
    if (auto slack = difference(scan.number, model->scan->number, goal, length))
      return scan.model = {model, *slack};
  }
  if (goal.models.size() == kMaxModels) goal.models.pop_back();
  goal.models.insert(goal.models.begin(), goal.terms[scan.number]);
  return scan.model = {goal.terms[scan.number], 0};
}

// For each vertex, whether one of its cheapest ways to the goal takes only the symbols that are `writable`.
std::vector<bool> Lexicon::keep_costs(const Goal& goal, const std::vector<bool>& writable) {
  const std::vector<u32>& costs = goal.costs;
  std::vector<u32> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](u32 vertex) { return costs[vertex] == kNever; });
  std::ranges::sort(order, {}, [&](u32 vertex) { return std::pair(costs[vertex], vertex); });
  std::vector<bool> kept(costs.size());
  auto is_kept = [&](u32 vertex) {
    auto leads_on = [&](u32 to, u32 bytes) { return kept[to] && costs[to] + bytes == costs[vertex]; };
    if (vertex >= graph_.scans.size()) {
      const std::vector<u32>& starts = graph_.boundaries[vertex - graph_.scans.size()].starts;
      return costs[vertex] == 0 ||
             std::ranges::any_of(gaps_[goal.gap], [&](u32 lexeme) { return leads_on(starts[lexeme], 0); });
    }
    const auto& [steps, ending] = graph_.scans[vertex];
    return (ending != kNever && leads_on(vertex_of(ending), 0)) ||
           std::ranges::any_of(steps, [&](const ScanGraph::Step& step) {
             return writable[step.symbol] && leads_on(step.scan, utf8_size(symbols_[step.symbol].sample));
           });
  };
  while (std::erase_if(order, [&](u32 vertex) { return bool(kept[vertex] = is_kept(vertex)); })) {
  }
  return kept;
}

std::optional<Scanner::KeepsCost> Lexicon::without(const ByteSet& missing, const ByteSet& absent) {
  std::vector<bool> writable, begun(graph_.scans.size());
  for (const auto& [sample, leads] : symbols_) {
    constexpr u32 kLastOfSize[] = {0, 0x7F, 0x7FF, 0xFFFF, kMaxChar};
    writable.push_back((leads - missing).meets(lead_bytes(0, kLastOfSize[utf8_size(sample)])));
  }
  std::vector<u32> pending;
  for (const ScanGraph::Between& between : graph_.boundaries)
    pending.insert(pending.end(), between.starts.begin(), between.starts.end());
  for (size_t i = 0; i < pending.size(); ++i)
    for (auto [symbol, scan] : graph_.scans[pending[i]].steps)
      if (!begun[scan] && !symbols_[symbol].leads.within(absent)) begun[scan] = true, pending.push_back(scan);

  std::vector<std::vector<bool>> kept;
  for (const Goal& goal : goals_) {
    kept.push_back(keep_costs(goal, writable));
    for (u32 scan = 0; scan < begun.size(); ++scan)
      if (begun[scan] && goal.costs[scan] != kNever && !kept.back()[scan]) return {};
  }
  return [this, kept = std::move(kept)](const Scan& scan) {
    auto keeps = [&](u32 number) {
      return kept[scan.goal][number] || goals_[scan.goal].costs[number] == kNever;
    };
    auto starts_well = [&](const ScanGraph::Between& between) { return keeps(between.starts[scan.number]); };
    return scan.is_stand_in ? std::ranges::all_of(graph_.boundaries, starts_well) : keeps(scan.number);
  };
}

}  // namespace mw
