// The Python face of programs, vocabularies and matchers. `_core.pyi` documents it.
//
// A matcher changes only under the GIL, and work without the GIL is done on a copy. So sharing one between
// threads, or listing it twice in a batch, is safe.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "base/platform.hpp"
#include "base/pool.hpp"
#include "python/bind.hpp"

namespace mw {
namespace {

using namespace nb::literals;

// A text of more bytes may take long enough to be worth releasing the GIL for.
constexpr size_t kMaxBytesWithGil = 1024;

// Most calls are over sooner than the GIL could be released and taken back, so they are tried with it.
// Nothing if that would have to wait for a lock, which another thread may hold for as long as a step can
// take.
template <class Call>
auto with_gil(Call call) -> std::optional<decltype(call())> {
  struct NoWaiting {
    NoWaiting() { must_not_wait = true; }
    ~NoWaiting() { must_not_wait = false; }
  } no_waiting;
  try {
    return call();
  } catch (const Busy&) {
    return {};
  }
}

template <class Call>
auto ask_program(Call call, size_t bytes = 0) {
  if (bytes <= kMaxBytesWithGil)
    if (auto result = with_gil(call)) return *std::move(result);
  WithoutGil unlocked;
  return call();
}

// Without the GIL it works on a copy, and starts again if another thread has moved the matcher meanwhile.
template <class Call>
auto ask_matcher(Matcher& matcher, Call call, size_t bytes = 0) {
  if (bytes <= kMaxBytesWithGil)
    if (auto result = with_gil([&] { return call(matcher); })) return *std::move(result);
  for (;;) {
    Matcher before = matcher, copy = matcher;
    auto result = ask_program([&] { return call(copy); }, kUnbounded);
    if (copy.is_copy_of(before)) return result;
    if (!matcher.is_copy_of(before)) continue;
    matcher = std::move(copy);
    return result;
  }
}

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

std::vector<u32> to_ids(nb::handle values, const char* name) {
  std::vector<u32> ids;
  for (std::int64_t id : to_integers(values)) {
    if (id != u32(id))
      throw std::invalid_argument(std::string(name) + " holds " + std::to_string(id) +
                                  ", which is no token id");
    ids.push_back(u32(id));
  }
  return ids;
}

void check_rows(const Bitmask& bitmask, std::int64_t row, size_t count, const Matcher* matcher) {
  if (row < 0 || u64(row) + count > bitmask.rows)
    throw std::out_of_range("row " + std::to_string(row < 0 ? row : u64(row) + count - 1) +
                            " is outside a bitmask of " + std::to_string(bitmask.rows) + " rows");
  if (matcher && bitmask.words < matcher->vocabulary().words())
    throw std::invalid_argument(
        "the bitmask has " + std::to_string(bitmask.words) + " words in a row, but the vocabulary needs " +
        std::to_string(matcher->vocabulary().words()) + "; use allocate_bitmask(rows, vocab.size)");
}

void fill_bitmask(const Matcher& matcher, nb::handle buffer, nb::handle row_index) {
  std::int64_t row = to_integer(row_index);
  WritableBitmask bitmask(buffer);
  check_rows(bitmask, row, 1, &matcher);
  if (matcher.mask_is_ready()) return fill_row(matcher, bitmask.row(row), bitmask.words);
  Matcher copy = matcher;
  WithoutGil unlocked;
  fill_row(copy, bitmask.row(row), bitmask.words);
}

// Raises the first job's error, with the indices of all that failed.
[[noreturn]] void raise_failed_jobs(const std::vector<RowJob>& jobs, const std::exception_ptr& first) {
  try {
    std::rethrow_exception(first);
  } catch (const std::exception& cause) {
    nb::object error = grammar_error_for(cause);
    if (error.is_none()) throw;
    nb::list indices;
    for (size_t i = 0; i < jobs.size(); ++i)
      if (jobs[i].error) indices.append(i);
    error.attr("indices") = indices;
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }
}

void fill_bitmasks(nb::handle matchers, nb::handle buffer, nb::handle rows, nb::handle drafts) {
  std::vector<RowJob> jobs;
  jobs.reserve(nb::len_hint(matchers));
  for (nb::handle item : matchers) {
    RowJob& job = jobs.emplace_back();
    job.row = jobs.size() - 1;
    if (item.is_none()) continue;
    Matcher* matcher = nullptr;
    if (!nb::try_cast(item, matcher, false))
      throw nb::type_error("each of `matchers` must be a Matcher or None");
    job.matcher = *matcher;
  }
  if (!drafts.is_none() && rows.is_none()) throw std::invalid_argument("`drafts` needs `rows`");
  std::vector<std::int64_t> row_of = rows.is_none() ? std::vector<std::int64_t>() : to_integers(rows);
  if ((!rows.is_none() && row_of.size() != jobs.size()) ||
      (!drafts.is_none() && nb::len(drafts) != jobs.size()))
    throw std::invalid_argument("`rows` and `drafts` need one entry for each matcher");
  for (size_t i = 0; i < jobs.size() && !drafts.is_none(); ++i)
    jobs[i].drafts = to_integers(nb::object(drafts[i]));
  WritableBitmask bitmask(buffer);
  std::vector<bool> taken(row_of.empty() ? 0 : bitmask.rows);
  for (size_t i = 0; i < jobs.size(); ++i) {
    RowJob& job = jobs[i];
    std::int64_t row = row_of.empty() ? std::int64_t(i) : row_of[i];
    check_rows(bitmask, row, job.drafts.size() + 1, job.matcher ? &*job.matcher : nullptr);
    job.row = size_t(row);
    for (size_t used = job.row; used <= job.row + job.drafts.size() && !taken.empty(); ++used) {
      if (taken[used])
        throw std::invalid_argument("row " + std::to_string(used) + " is given to two matchers");
      taken[used] = true;
    }
  }
  {
    WithoutGil unlocked;
    fill_rows(jobs, bitmask);
  }
  for (const RowJob& job : jobs)
    if (job.error) raise_failed_jobs(jobs, job.error);
}

void bind_program(nb::module_& module) {
  nb::class_<ProgramHandle>(module, "Program")
      .def(
          "__init__",
          [](ProgramHandle* self, nb::bytes table, u32 states, u32 compile_work, u32 step_work, u32 depth,
             u32 mean_work, u64 bytes) {
            std::string_view serialized = view(table);
            WithoutGil unlocked;
            // No memory is that large, and an allowance can still be added to it without overflow.
            Limits limits{states, compile_work, step_work, depth, std::min(bytes, u64(1) << 60), mean_work};
            new (self) ProgramHandle{std::make_shared<Program>(serialized, limits)};
          },
          "table"_a, nb::kw_only(), "max_states"_a, "max_compile_work"_a, "max_step_work"_a,
          "max_output_depth"_a, "max_mean_work"_a = Limits{}.max_mean_work, "state_bytes"_a)
      .def_prop_ro("is_empty", [](ProgramHandle& self) { return self.program->is_empty(); })
      .def_prop_ro("memory_bytes",
                   [](ProgramHandle& self) { return ask_program([&] { return self.program->bytes(); }); })
      .def("matches",
           [](ProgramHandle& self, nb::bytes text) {
             std::string_view bytes = view(text);
             return ask_program([&] { return self.program->matches(bytes); }, bytes.size());
           })
      .def("example", [](ProgramHandle& self) -> nb::object {
        auto text = ask_program([&] { return self.program->example(); });
        return text ? nb::object(to_bytes(*text)) : nb::none();
      });
}

TokenTexts read_tokens(nb::handle tokens) {
  TokenTexts texts;
  u64 total = 0;
  for (nb::handle token : tokens) {
    if (!token.is_none() && !nb::isinstance<nb::bytes>(token))
      throw nb::type_error(("token " + std::to_string(texts.size()) + " must be bytes or None").c_str());
    std::string_view text = token.is_none() ? "" : view(nb::borrow<nb::bytes>(token));
    if ((total += text.size() + 1) >= kUnbounded)
      throw std::invalid_argument("the vocabulary is larger than 4 GB");
    texts.add(text);
  }
  return texts;
}

void bind_vocabulary(nb::module_& module) {
  nb::class_<VocabularyHandle>(module, "Vocabulary")
      .def(
          "__init__",
          [](VocabularyHandle* self, nb::handle tokens, std::unordered_map<std::string, u32> special,
             size_t bytes) {
            TokenTexts texts = read_tokens(tokens);
            WithoutGil unlocked;
            new (self)
                VocabularyHandle{std::make_shared<Vocabulary>(std::move(texts), std::move(special), bytes)};
          },
          "tokens"_a, "special_tokens"_a, "cache_bytes"_a)
      .def("set_cache_bytes",
           [](VocabularyHandle& self, size_t limit) { self.vocabulary->cache().set_limit(limit); })
      .def("stats",
           [](VocabularyHandle& self) {
             const Vocabulary& vocabulary = *self.vocabulary;
             auto cache = vocabulary.cache().counts();
             return std::unordered_map<std::string, u64>{{"index_bytes", vocabulary.index_bytes()},
                                                         {"cache_bytes", cache.bytes},
                                                         {"hits", cache.hits},
                                                         {"misses", cache.misses},
                                                         {"evictions", cache.evictions},
                                                         {"trie_nodes", vocabulary.trie().size()},
                                                         {"nodes_walked", vocabulary.nodes_walked()}};
           })
      .def("can_extend",
           [](VocabularyHandle& self, nb::bytes prefix) {
             u32 node = self.vocabulary->node_of(view(prefix));
             return (node != Trie::kRoot || prefix.size() == 0) &&
                    self.vocabulary->trie()[node].child_count > 0;
           })
      .def("tokenize", [](VocabularyHandle& self, nb::bytes text) -> std::optional<std::vector<u32>> {
        std::vector<u32> tokens;
        if (!self.vocabulary->tokenize(view(text), nullptr, tokens)) return {};
        return tokens;
      });
}

std::shared_ptr<const NaturalSpelling> to_natural_spelling(nb::dict labels, const Vocabulary& vocabulary) {
  if (labels.size() == 0) return nullptr;
  auto natural_spelling = std::make_shared<NaturalSpelling>();
  for (auto [label, tokens] : labels) {
    NaturalSpelling::TokenAt token_at;
    for (auto [offset, token] : nb::cast<nb::dict>(tokens)) {
      if (nb::cast<u32>(token) >= vocabulary.size())
        throw std::invalid_argument("a encoding has no such token");
      token_at[nb::cast<u32>(offset)] = nb::cast<u32>(token);
    }
    natural_spelling->add(to_ids(label, "a label"), std::move(token_at));
  }
  return natural_spelling;
}

void make_matcher(Matcher* self, ProgramHandle& program, VocabularyHandle& vocabulary, nb::handle end_tokens,
                  nb::handle max_tokens, nb::handle banned, nb::handle allowed, nb::dict label_tokens) {
  MatcherOptions options{to_ids(end_tokens, "eos_token_ids"), {}, to_ids(banned, "banned_token_ids"), {}};
  if (!allowed.is_none()) options.allowed = to_ids(allowed, "allowed_token_ids");
  options.natural_spelling = to_natural_spelling(label_tokens, *vocabulary.vocabulary);
  if (!max_tokens.is_none()) {
    std::int64_t count = to_integer(max_tokens);
    if (count < 0) throw std::invalid_argument("max_tokens cannot be negative");
    options.max_tokens = u32(std::min<std::int64_t>(count, kUnbounded - 1));
  }
  WithoutGil unlocked;
  new (self) Matcher(program.program, vocabulary.vocabulary, std::move(options));
}

nb::bytes as_bytes(nb::handle data) {
  if (nb::isinstance<nb::bytes>(data)) return nb::borrow<nb::bytes>(data);
  if (!nb::isinstance<nb::bytearray>(data) && !PyMemoryView_Check(data.ptr()))
    throw nb::type_error("expected bytes; encode text as UTF-8 first");
  return nb::bytes(data);
}

void bind_matcher(nb::module_& module) {
  nb::class_<Matcher>(module, "Matcher")
      .def(nb::init<const Matcher&>())
      .def("__init__", make_matcher, "program"_a, "vocabulary"_a, "eos_token_ids"_a, "max_tokens"_a.none(),
           "banned_token_ids"_a, "allowed_token_ids"_a.none(), "label_tokens"_a = nb::dict())
      .def("fill_bitmask", fill_bitmask, "bitmask"_a, "row"_a = 0,
           "Write the tokens that may come next to one row.")
      .def(
          "accept",
          [](Matcher& self, nb::handle token_id) {
            std::int64_t token = to_integer(token_id);
            return token == u32(token) &&
                   ask_matcher(self, [=](Matcher& matcher) { return matcher.accept(u32(token)); });
          },
          "token_id"_a, "Advance by a token. False leaves the matcher unchanged.")
      .def(
          "accept_bytes",
          [](Matcher& self, nb::handle data) {
            nb::bytes bytes = as_bytes(data);
            std::string_view text = view(bytes);
            return ask_matcher(
                self, [=](Matcher& matcher) { return matcher.accept_bytes(text); }, text.size());
          },
          "data"_a, "Advance by all of these bytes, as one step, or by none.")
      .def(
          "validate",
          [](Matcher& self, nb::handle tokens) {
            std::vector<std::int64_t> ids = to_integers(tokens);
            return ask_matcher(self, [&](Matcher& matcher) { return matcher.validate(ids); }, ids.size());
          },
          "token_ids"_a, "How many of these tokens would be accepted in turn. Changes nothing.")
      .def(
          "rollback",
          [](Matcher& self, nb::handle count) {
            std::int64_t steps = to_integer(count);
            if (steps < 0) throw std::invalid_argument("cannot roll back a negative number of steps");
            ask_matcher(self, [=](Matcher& matcher) { return matcher.rollback(size_t(steps)), true; });
          },
          "steps"_a = 1, "Undo the last steps, an end token included.")
      .def("prefetch", &Matcher::prefetch, "Have a background worker compute coming masks. Returns at once.")
      .def("forced_bytes",
           [](Matcher& self) { return to_bytes(ask_matcher(self, std::mem_fn(&Matcher::forced_bytes))); })
      .def_prop_ro("is_complete", &Matcher::is_complete)
      .def_prop_ro("is_finished", &Matcher::is_finished)
      .def_prop_ro("num_steps", &Matcher::num_steps)
      .def_prop_ro("tokens_left", &Matcher::tokens_left)
      .def_prop_ro("closed_by_budget", &Matcher::closed_by_budget);
}

nb::list history_of(const Matcher& matcher) {
  nb::list events;
  for (auto& event : matcher.history()) {
    if (auto* token = std::get_if<u32>(&event))
      events.append(*token);
    else
      events.append(to_bytes(std::get<std::string>(event)));
  }
  return events;
}

// These are for the package alone. They are functions, since the public Matcher would inherit a method.
void bind_inspection(nb::module_& module) {
  module.def("history", history_of, "matcher"_a);
  module.def(
      "valid_length",
      [](Matcher& self, nb::bytes data) {
        std::string_view text = view(data);
        return ask_matcher(self, [=](Matcher& matcher) { return matcher.valid_length(text); }, text.size());
      },
      "matcher"_a, "data"_a);
  module.def(
      "next_bytes",
      [](Matcher& self) { return to_bytes(ask_matcher(self, std::mem_fn(&Matcher::next_bytes))); },
      "matcher"_a);
  module.def(
      "budget_narrows_mask",
      [](Matcher& self) { return ask_matcher(self, std::mem_fn(&Matcher::budget_narrows_mask)); },
      "matcher"_a);
  module.def("open_labels", &Matcher::open_labels, "matcher"_a);
  module.def("dump_program", [](ProgramHandle& handle) { return handle.program->dump(); }, "source"_a);
  module.def("dump_program", &Matcher::dump_program, "source"_a);
  module.def("dump_state", &Matcher::dump_state, "matcher"_a);
  module.def("dump_mask", &Matcher::dump_mask, "matcher"_a);
}

}  // namespace

void bind_engine(nb::module_& module) {
  bind_program(module);
  bind_vocabulary(module);
  bind_matcher(module);
  bind_inspection(module);
  module.def("fill_bitmasks", fill_bitmasks, "matchers"_a, "bitmask"_a, "rows"_a = nb::none(),
             "drafts"_a = nb::none(), "Fill one row for each matcher, on all cores, with the GIL released.");
  module.def("set_thread_count", set_thread_count, "count"_a);
  module.def("thread_count", thread_count);
  module.def("prepare_blocks_at_leisure", prepare_blocks_at_leisure);
  module.def("trim_heap", trim_heap, nb::call_guard<WithoutGil>());
}

}  // namespace mw
