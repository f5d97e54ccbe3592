// The Python face of the drafter. `_core.pyi` documents it.
#include <nanobind/stl/shared_ptr.h>

#include "drafts/drafter.hpp"
#include "python/bind.hpp"

namespace mw {
namespace {

using namespace nb::literals;

// Waking a worker costs about as much as this many drafts.
constexpr size_t kDraftsPerTask = 8;

struct MemoryHandle {
  std::shared_ptr<drafts::Memory> memory = std::make_shared<drafts::Memory>();
};

struct ContextHandle {
  drafts::Drafter drafter;
  bool is_in_use = false;  // by a call that has released the GIL, which guards this flag
};

// The sole right to a context, which it also keeps alive. It is made and dropped with the GIL.
class Claim {
 public:
  explicit Claim(nb::handle context) : owner_(nb::borrow(context)) {
    if (!nb::try_cast(context, handle_, false) || !handle_)
      throw nb::type_error("each matcher needs a DraftContext");
    if (std::exchange(handle_->is_in_use, true))
      throw std::invalid_argument(
          "a DraftContext is given to two matchers at once; make one for each output");
  }
  Claim(Claim&& other) noexcept
      : owner_(std::move(other.owner_)), handle_(std::exchange(other.handle_, nullptr)) {}
  ~Claim() {
    if (handle_) handle_->is_in_use = false;
  }

  drafts::Drafter& drafter() const { return handle_->drafter; }

 private:
  nb::object owner_;
  ContextHandle* handle_ = nullptr;
};

struct DraftJob {
  size_t index;
  Matcher matcher;
  Claim claim;
  drafts::Draft draft = {};
  std::exception_ptr error = {};
};

// All the learning comes first and in order, so the drafts do not depend on how threads take turns.
void run_jobs(std::vector<DraftJob>& jobs, u32 max_tokens, float min_confidence) {
  WithoutGil unlocked;
  for (DraftJob& job : jobs) job.claim.drafter().follow(job.matcher);
  auto run_task = [&](size_t task) {
    for (size_t i = task * kDraftsPerTask; i < std::min(jobs.size(), (task + 1) * kDraftsPerTask); ++i) {
      try {
        jobs[i].draft = jobs[i].claim.drafter().draft(max_tokens, min_confidence);
      } catch (...) {
        jobs[i].error = std::current_exception();
      }
    }
  };
  if (jobs.size() <= kDraftsPerTask) return run_task(0);
  run_in_parallel((jobs.size() + kDraftsPerTask - 1) / kDraftsPerTask, run_task);
}

nb::list draft(nb::handle matchers, nb::handle contexts, nb::handle max_tokens, float min_confidence) {
  std::int64_t most = to_integer(max_tokens);
  if (most < 0 || most > drafts::Drafter::kMaxTokens)
    throw std::invalid_argument("max_tokens must be from 0 to " +
                                std::to_string(drafts::Drafter::kMaxTokens));
  if (!(min_confidence >= 0 && min_confidence <= 1))
    throw std::invalid_argument("min_confidence must be from 0 to 1");
  size_t count = nb::len(matchers);
  if (nb::len(contexts) != count) throw std::invalid_argument("`contexts` needs one entry for each matcher");
  std::vector<DraftJob> jobs;
  jobs.reserve(count);
  nb::list results;
  for (size_t i = 0; i < count; ++i) {
    results.append(nb::make_tuple(nb::list(), nb::list()));
    nb::object item = matchers[i];
    if (item.is_none()) continue;
    Matcher* matcher = nullptr;
    if (!nb::try_cast(item, matcher, false))
      throw nb::type_error("each of `matchers` must be a Matcher or None");
    jobs.push_back({i, *matcher, Claim(nb::object(contexts[i]))});
    if (&jobs.back().claim.drafter().vocabulary() != &jobs.back().matcher.vocabulary())
      throw std::invalid_argument("a DraftContext was made for another Vocabulary than its matcher");
  }
  run_jobs(jobs, u32(most), min_confidence);
  for (const DraftJob& job : jobs) {
    if (job.error) std::rethrow_exception(job.error);
    nb::object result = results[job.index];
    auto tokens = nb::borrow<nb::list>(result[0]), confidences = nb::borrow<nb::list>(result[1]);
    for (u32 token : job.draft.tokens) tokens.append(token);
    for (float confidence : job.draft.confidences) confidences.append(confidence);
  }
  return results;
}

}  // namespace

void bind_drafts(nb::module_& module) {
  nb::class_<MemoryHandle>(module, "DraftMemory",
                           "What drafts have learnt of one model's layout and key order. It holds no value.")
      .def(nb::init<>());
  nb::class_<ContextHandle>(module, "DraftContext")
      .def(
          "__init__",
          [](ContextHandle* self, VocabularyHandle& vocabulary, nb::handle prompt, MemoryHandle& memory) {
            new (self)
                ContextHandle{drafts::Drafter(vocabulary.vocabulary, to_integers(prompt), memory.memory)};
          },
          "vocabulary"_a, "prompt"_a, "memory"_a)
      .def(
          "extend",
          [](nb::handle self, nb::handle token_ids) {
            std::vector<std::int64_t> tokens = to_integers(token_ids);
            Claim(self).drafter().extend(tokens);
          },
          "token_ids"_a, "Add text to copy from that the matcher never takes, such as a thought.");
  module.def("draft", draft, "matchers"_a, "contexts"_a, "max_tokens"_a, "min_confidence"_a);
}

}  // namespace mw
