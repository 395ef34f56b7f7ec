#include "judge.hpp"

#include <algorithm>

#include "../support/prefetch.hpp"
#include "network.hpp"
#include "periodic.hpp"

namespace spinguard {
namespace {

// In symbols: the most that one window adds to the evidence, so that no short stretch decides alone.
constexpr Offset kMostGain = 384;

// These name the kind, by the recent share of passages that are new, in percent.
// Salad is new although the model calls it a runaway. Text without a stop needs to be less so.
constexpr int kSaladNew = 45;
constexpr int kUnpunctuatedSaladNew = 12;
// In symbols: longer than any sentence.
constexpr int kUnpunctuated = 1000;
// Counting has at least this much that is new only where it holds a digit, and more of that than of other news.
constexpr int kCountingNew = 3;
// It is counting too if more than this share of lines is new, and less than kCountingNew of templates.
constexpr int kCountingLines = 15;
// Recycled text has no more than this that is new. The average still holds some of its first, new copy.
constexpr int kRecycledNew = 30;
// Variation has no more than this share of 5-grams that the last four windows lack.
constexpr int kVariationFar = 15;

bool has_own_restatement(const Config& config) {
    const Config usual;
    return config.variation_overlap != usual.variation_overlap || config.variation_window != usual.variation_window ||
           config.variation_share != usual.variation_share;
}

// How far back the text has looked like `kind`.
int streak_of(Kind kind, const Measurements& measured) {
    switch (kind) {
        case Kind::variation:
            return measured.streak(Count::words_not_in_16, 4);
        case Kind::counting:
            return measured.streak(Count::phrases_not_in_8, 4);
        case Kind::salad:
            return std::max(measured.unpunctuated(), measured.streak(Count::words_not_in_16, 16));
        default:
            return measured.streak(Count::new_passages, 4);
    }
}

}  // namespace

Judge::Judge(const Rules& rules)
    : rules_(rules),
      on_(is_on(Kind::variation) || is_on(Kind::recycled) || is_on(Kind::counting) || is_on(Kind::salad)) {
    if (is_on(Kind::variation) && has_own_restatement(rules.config)) {
        segments_ = std::make_unique<Segments>(rules.config);
    }
}

void Judge::read(const Block& block, Detections& found) {
    const Offset windows_left = (length_ / Window::kSize) - (block.start() / Window::kSize);
    if (!on_ || windows_left * kMostGain < needed(Kind::variation, block.start()) - evidence_) {
        return;
    }
    if (segments_) {
        Offset offset = block.start();
        for (const Symbol symbol : block.symbols) {
            segments_->push(symbol, offset++);
        }
    }
    window_.append(block.symbols, rules_.alphabet);
    if (window_.room() == 0) {
        measurements_.read(window_, block.lookahead);
        window_.advance();
        if (auto detection = weigh(block)) {
            found.push_back(std::move(*detection));
        }
    }
}

std::optional<Detection> Judge::weigh(const Block& block) {
    if (measurements_.plainly_new()) {
        evidence_ = 0;
        return std::nullopt;
    }
    const auto seen = kind();
    if (!seen) {
        // A loop's kind can flicker, so one window of a kind that is off only counts against it.
        evidence_ = std::max<Offset>(evidence_ - kMostGain, 0);
        return std::nullopt;
    }
    const Offset score = network_for(rules_.alphabet).score(measurements_.inputs());
    const Offset gain = std::min(score, kMostGain);
    // The periodic signal knows how long an exact run may be, so such a run is no evidence here.
    if (gain > 0 && Periodic::is_following_a_run(block.history, rules_)) {
        return std::nullopt;
    }
    start_ = evidence_ == 0 ? block.end - std::max(Window::kSize, streak_of(*seen, measurements_)) : start_;
    // Evidence is not stored up, so it ends with the loop.
    evidence_ = std::clamp<Offset>(evidence_ + gain, 0, rules_.evidence_at(block.end));
    if (gain <= 0 || evidence_ < needed(*seen, block.end) ||
        (*seen == Kind::variation && !meets_terms_for_variation(block.end))) {
        return std::nullopt;
    }
    return Detection{.kind = *seen, .start = start_, .end = block.end};
}

Offset Judge::needed(Kind kind, Offset end) const {
    const Offset usual = rules_.evidence_at(end);
    return kind == Kind::variation ? std::min(usual, rules_.thresholds.variation_evidence) : usual;
}

// Empty if the kind is switched off. Some text is both variation and recycled, and then either switch will do.
std::optional<Kind> Judge::kind() const {
    const auto if_on = [&](Kind kind) { return is_on(kind) ? std::optional(kind) : std::nullopt; };
    if (rules_.alphabet == Alphabet::token_ids) {
        return if_on(Kind::recycled);
    }
    const int fresh = measurements_.recent_percent(Count::new_passages);
    const int in_words = measurements_.recent_percent(Count::new_passages_without_digit);
    // Lines and templates are sampled at different places, so they differ by chance unless templates are rarely new.
    const bool only_numbers_change = measurements_.recent_percent(Count::new_templates) < kCountingNew &&
                                     measurements_.recent_percent(Count::new_lines) > kCountingLines;
    if (only_numbers_change || fresh - in_words >= std::max(kCountingNew, in_words)) {
        return if_on(Kind::counting);
    }
    if (fresh >= (measurements_.unpunctuated() >= kUnpunctuated ? kUnpunctuatedSaladNew : kSaladNew)) {
        return if_on(Kind::salad);
    }
    if (fresh > kRecycledNew) {
        return if_on(Kind::variation);
    }
    const bool near = measurements_.recent_percent(Count::words_not_in_4) <= kVariationFar;
    return near && is_on(Kind::variation) ? Kind::variation : if_on(Kind::recycled);
}

// Raw ids have no sentences and no digits.
bool Judge::is_on(Kind kind) const {
    const Config& config = rules_.config;
    if (kind == Kind::recycled) {
        return config.recycled;
    }
    return rules_.alphabet == Alphabet::text &&
           ((kind == Kind::variation && config.variation && !config.variation_literal) ||
            (kind == Kind::counting && config.counting) || (kind == Kind::salad && config.salad));
}

bool Judge::meets_terms_for_variation(Offset end) const {
    return end - start_ >= rules_.config.variation_span.value_or(0) && (!segments_ || segments_->enough_restate());
}

void Judge::prefetch(Lookahead& lookahead) const {
    if (on_) {
        lookahead.add(this, sizeof(*this));
    }
}

}  // namespace spinguard
