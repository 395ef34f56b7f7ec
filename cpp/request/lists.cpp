#include "lists.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace spinguard {
namespace {

// Fewer items than this cannot make an answer repetitive enough to be stopped.
constexpr Offset kLeastItems = 8;
// An item takes at most this many lines, or fields.
constexpr Offset kMostParts = 12;
// How many symbols may lie between an instruction and its list.
constexpr Offset kNear = 300;
// These bound the memory of a reading.
constexpr std::size_t kMostLists = 32;
constexpr std::size_t kMostCues = 1024;
constexpr std::size_t kDeepest = 16;

bool is_most(Offset part, Offset whole) { return 4 * part >= 3 * whole; }

}  // namespace

void Lists::read(Symbols text, std::span<const Term> line) {
    const Offset start = now_.symbols;
    if (at_line_start_) {
        follow_lines(line);
    }
    for (const Term& term : line) {
        now_.symbols = start + term.extent.end;
        ++now_.terms;
        if (term.is_number() && !term.is_fragment) {
            follow_numbers(term.value);
        } else if (term.role == Role::sign) {
            follow_arrays(term);
        } else if (term.role == Role::each) {
            note_cue();
        }
        follow_repeats(term);
    }
    now_.symbols = start + std::ssize(text);
    at_line_start_ = text.empty() || text.back() == '\n';
}

void Lists::finish() {
    close_lines();
    std::for_each(numbered_.begin(), numbered_.end(), [this](const Run& run) { close(Form::numbered, run); });
    std::for_each(repeats_.begin(), repeats_.end(), [this](const Run& run) { close(Form::repeats, run); });
}

void Lists::open(Run& run, std::int64_t key) const { run = {.key = key, .items = 1, .first = now_, .last = now_}; }

void Lists::extend(Run& run) const {
    ++run.items;
    run.last = now_;
}

// Numbers that rise by one, whatever stands between. Each run waits in the slot of the number that it needs next.
void Lists::follow_numbers(std::int64_t value) {
    const auto slot = [this](std::int64_t key) -> Run& {
        return numbered_[static_cast<std::size_t>(key) % kNumberedRuns];
    };
    Run run;
    if (slot(value).key == value) {
        std::swap(run, slot(value));
        extend(run);
        ++run.key;
    } else {
        open(run, value + 1);
    }
    Run& next = slot(run.key);
    const Offset idle = now_.symbols - next.last.symbols;
    const bool has_ended = idle * next.items > kMostParts * (next.last.symbols - next.first.symbols);
    if (run.items >= next.items || has_ended) {
        std::swap(run, next);
    }
    close(Form::numbered, run);
}

// The elements of a JSON array.
void Lists::follow_arrays(const Term& term) {
    if (term.is('[') || term.is('{')) {
        if (brackets_.size() == kDeepest) {
            brackets_.erase(brackets_.begin());
        }
        open(brackets_.emplace_back(), term.hash);
    } else if (!brackets_.empty() && term.is(',')) {
        extend(brackets_.back());
    } else if (!brackets_.empty() && (term.is(']') || term.is('}'))) {
        close(Form::array, brackets_.back());
        brackets_.pop_back();
    }
}

// Three terms that come again and again at one distance.
void Lists::follow_repeats(const Term& term) {
    const std::uint32_t hash = join_hash(join_hash(join_hash(0, last_terms_[0]), last_terms_[1]), term.hash);
    last_terms_ = {last_terms_[1], term.hash};
    Run& run = repeats_[hash % kRepeatRuns];
    const Offset gap = now_.terms - run.last.terms;
    const bool is_stale = std::cmp_equal(run.key, hash);
    now_.stale_terms += is_stale ? 1 : 0;
    if (is_stale && (run.items == 1 || gap == run.gap)) {
        extend(run);
        run.gap = gap;
    } else {
        close(Form::repeats, run);
        open(run, hash);
    }
}

// Lines with one indentation, which code does not keep for long. Where blank lines group them, a group is an item.
void Lists::follow_lines(std::span<const Term> line) {
    if (line.empty() || line.front().role == Role::line_break) {
        ++blank_lines_;
        return;
    }
    const Offset indentation = line.front().extent.start;
    if (indentation == lines_.key && blank_lines_ < 2) {
        extend(lines_);
        blocks_ += blank_lines_;
    } else {
        close_lines();
        open(lines_, indentation);
        blocks_ = 1;
    }
    blank_lines_ = 0;
}

void Lists::close_lines() {
    lines_.items = blocks_ >= kLeastItems && blocks_ * kMostParts >= lines_.items ? blocks_ : lines_.items;
    close(Form::lines, lines_);
}

void Lists::note_cue() {
    if (cues_.size() == kMostCues) {
        cues_.erase(cues_.begin(), cues_.begin() + (kMostCues / 2));
    }
    cues_.push_back(now_.symbols);
}

void Lists::close(Form form, const Run& run) {
    if (run.items < kLeastItems) {
        return;
    }
    const List list{form, run.items, run.first, run.last};
    if (lists_.size() < kMostLists) {
        lists_.push_back(list);
        return;
    }
    // A long record gives many runs of repeats, which must not crowd out the more exact forms.
    const auto worth = [](const List& one) { return one.size() / (one.form == Form::repeats ? 2 : 1); };
    List& least = *std::min_element(lists_.begin(), lists_.end(),
                                    [&](const List& a, const List& b) { return worth(a) < worth(b); });
    least = worth(list) > worth(least) ? list : least;
}

bool Lists::has_cue(const List& list) const {
    const auto has_cue_near = [this](Offset place) {
        const auto cue = std::lower_bound(cues_.begin(), cues_.end(), place - kNear);
        return cue != cues_.end() && *cue <= place + kNear;
    };
    return has_cue_near(list.first.symbols) || has_cue_near(list.last.symbols);
}

bool Lists::has_better_form(const List& list) const {
    return std::any_of(lists_.begin(), lists_.end(), [&](const List& other) {
        const Offset shared =
            std::min(list.last.symbols, other.last.symbols) - std::max(list.first.symbols, other.first.symbols);
        return other.form < list.form && is_most(shared, list.size()) && other.items * kMostParts >= list.items;
    });
}

// Whether the request is about this list: it is half of the prompt, or its end, or an instruction stands next to it.
bool Lists::is_subject(const List& list) const {
    const bool is_last = now_.symbols - list.last.symbols <= kNear && !cues_.empty();
    return 2 * list.size() >= now_.symbols || is_last || has_cue(list);
}

// An agent's context is full of lists and logs, which excuse no sentence of the agent's own.
bool Lists::is_whole_request(const List& list) const {
    constexpr Offset kInstructions = 2000;
    return now_.symbols - list.size() <= kInstructions || (has_cue(list) && now_.symbols - list.last.symbols <= kNear);
}

// Whether the list may come back as repeated sentences in other words. For that it must repeat itself. Unless a known
// word asks for it, there must be some instruction, and the records must be about as long as the items.
bool Lists::is_translated(const List& list, const Repetition& repetition) const {
    constexpr Offset kUsualGrowth = 3;
    const Offset gaps = list.items - 1;
    // The first item is new, and so are the two terms after it.
    const bool has_instruction = now_.terms - now_.stale_terms > ((list.last.terms - list.first.terms) / gaps) + 2;
    const bool is_likely =
        has_instruction && is_whole_request(list) &&
        repetition.item * static_cast<double>(gaps) <= static_cast<double>(kUsualGrowth * list.size());
    return is_most(list.last.stale_terms - list.first.stale_terms, list.last.terms - list.first.terms) &&
           (has_cue(list) || is_likely);
}

// More than 1 where the list's lines go round in a cycle that is as long as a record of the output.
double Lists::lines_per_item(const List& list, const Repetition& repetition) const {
    const Offset lines = std::lround(repetition.lines);
    const bool is_cycle = list.form != Form::numbered && lines > 1 && repetition.item == repetition.record &&
                          std::any_of(lists_.begin(), lists_.end(), [&](const List& other) {
                              return other.form == Form::repeats && std::abs((list.items / lines) - other.items) <= 1;
                          });
    return is_cycle ? static_cast<double>(lines) : 1;
}

double Lists::length(const Repetition& repetition, const Wording& wording) const {
    constexpr double kWorded = 0.6;
    // How much longer a translation can be than its source, as from Chinese into German.
    constexpr double kMostGrowth = 5;
    // In symbols, what a record may add to its item: the keys of data, or a sentence that the prompt gives.
    constexpr double kMostKeys = 2000;
    constexpr double kMostFrame = 200;

    const bool is_numbered = !repetition.counters.empty();
    const bool fits_any_list =
        (is_numbered ? repetition.is_list() : repetition.is_data()) || wording.share() >= kWorded;
    double longest = 0;
    for (const List& list : lists_) {
        const auto items = static_cast<double>(list.items);
        const double longest_record =
            (kMostGrowth * static_cast<double>(list.size()) / items) + (repetition.is_data() ? kMostKeys : kMostFrame);
        const bool fits_sentences = is_translated(list, repetition) || (is_numbered && is_whole_request(list));
        const bool fits = fits_any_list ? is_subject(list) : fits_sentences && repetition.opens_the_answer();
        if (fits && repetition.item <= longest_record && !has_better_form(list)) {
            longest = std::max(longest, items / lines_per_item(list, repetition) * repetition.item);
        }
    }
    return longest;
}

}  // namespace spinguard
