#include "appeal.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <numeric>
#include <utility>

#include "../text/fold.hpp"

namespace spinguard {
namespace {

// Models miscount, and records grow as their numbers do, so a fifth more than was asked for is let through.
constexpr Offset kSlackDivisor = 5;
// A fuzzy signal's evidence outlasts the text that gave it. For this many symbols after it was excused, it stays so.
constexpr Offset kLingering = 1536;
// Two stretches of output are one repetition if their signatures overlap this much, or one exact unit.
constexpr double kSameRepetition = 0.75;
constexpr double kSameUnit = 0.9;
// After this many readings in one message, each further one excuses whatever follows for an eighth of the message so
// far. A file with thousands of repetitive parts would otherwise cost a reading for each.
constexpr int kFreeReadings = 16;
constexpr Offset kTrustDivisor = 8;

// The end of the evidence. Of an exact repetition it takes whole copies.
std::vector<Symbol> recent_output(const Detection& detection, const Detector& detector) {
    const Offset period = detection.period.value_or(1);
    const Offset kept = detector.history().capacity() - (period > 1 ? 0 : kLag);
    Offset size = std::min({detection.end - detection.start, std::max(kRecentOutput, period), kept});
    size -= size % period;
    std::vector<Symbol> recent(static_cast<std::size_t>(size));
    Offset age = detector.position() - detection.end + size;
    std::generate(recent.begin(), recent.end(), [&] { return detector.history().at(--age); });
    return recent;
}

// Whether the last few lines before `end` hold three numbers that rise by one, and are too high for a short list.
bool ends_in_numbering(const Detector& detector, Offset end) {
    constexpr Offset kGlance = 320;
    std::array<std::uint32_t, 8> latest{};
    std::size_t numbers = 0;
    std::uint32_t number = 0;
    int rises = 0;
    for (Offset age = detector.position() - end + kGlance; age-- > detector.position() - end;) {
        const Symbol symbol = fold(detector.history().at(age));
        if (is_digit(symbol)) {
            number = (10 * number) + (symbol - '0');
        } else if (number > 0) {
            const bool is_high = number > Repetition::kManyRecords;
            rises += is_high && std::find(latest.begin(), latest.end(), number - 1) != latest.end() ? 1 : 0;
            latest.at(numbers++ % latest.size()) = std::exchange(number, 0);
        }
    }
    return rises >= 2;
}

// The judge may take long to suspect well-formed records. Their numbers tell where they began, at the latest.
Offset true_start(const Detection& detection, const Repetition& repetition) {
    constexpr double kShorterAtFirst = 0.85;
    const Counter* counter = detection.period ? nullptr : repetition.numbering({});
    const double length =
        counter == nullptr ? 0 : kShorterAtFirst * static_cast<double>(counter->value) * counter->spacing;
    return std::clamp<Offset>(detection.end - static_cast<Offset>(length), 0, detection.start);
}

// So that `loop_start` is where what was asked for ends. An exact run keeps its unit and at least two copies.
void skip_to(Detection& detection, Offset asked_end) {
    if (const Offset period = detection.period.value_or(0); period > 0) {
        const Offset copies = (detection.end - detection.start) / period;
        const Offset skipped = std::min(std::max<Offset>(((asked_end - detection.start) / period) - 1, 0), copies - 2);
        detection.start += skipped * period;
        detection.repeats = copies - skipped;
    } else {
        detection.start = std::max(detection.start, std::min(asked_end, detection.end - 1));
    }
}

}  // namespace

Offset Appeal::Account::remaining() const { return asked + (asked / kSlackDivisor) - written; }

bool Appeal::excuses(Detection& detection, const Detector& detector, Alphabet alphabet, const Vocabulary* vocabulary) {
    if (detection.start == detection.end) {
        return passes_review(detection, detector, vocabulary);
    }
    const bool is_fuzzy = !detection.period;
    if (is_fuzzy && detection.start < excused_end_ && detection.end <= excused_end_ + kLingering) {
        return true;
    }
    if (!is_fuzzy && goes_on_within_allowance(detection)) {
        return true;
    }
    const std::vector<Symbol> recent = recent_output(detection, detector);
    if (recent.empty() || request_.is_missing()) {
        return false;
    }
    return settle(detection, Repetition(detection, recent, alphabet), alphabet, vocabulary);
}

// Enters the repetition in its account, and returns whether that still covers it.
bool Appeal::settle(Detection& detection, const Repetition& repetition, Alphabet alphabet,
                    const Vocabulary* vocabulary) {
    Account& account = account_for(detection, repetition.signature);
    const bool was_excused = account.written > 0 || detection.start < excused_end_;
    account.written += detection.end - std::max(true_start(detection, repetition), account.end);
    account.end = detection.end;

    if (account.remaining() < 0 && detection.end <= trusted_end_) {
        excused_end_ = detection.end;
        return true;
    }
    if (account.remaining() < 0) {
        const Allowance allowance = request_.allowance_for(repetition, alphabet, vocabulary);
        trusted_end_ = ++readings_ > kFreeReadings ? detection.end + (detection.end / kTrustDivisor) : 0;
        account.asked = std::max({account.asked, allowance.shown, allowance.named - written_alike(account)});
        // A copy is checked stretch by stretch, and is no longer than the prompt.
        if (allowance.is_copy && !detection.period) {
            account.asked = std::max(account.asked, std::min(account.written + kRecentOutput, request_.size()));
        }
    }
    if (account.remaining() < 0) {
        if (was_excused) {
            skip_to(detection, detection.end - (account.written - account.asked));
        }
        return false;
    }
    excused_end_ = detection.end;
    return true;
}

void Appeal::add_review(Detections& found, Offset position) {
    const Offset end = position - (position % kReview);
    const auto later = std::find_if(found.begin(), found.end(), [end](const Detection& one) { return one.end > end; });
    found.insert(later, {.kind = Kind::counting, .start = end, .end = end});
}

bool Appeal::passes_review(Detection& review, const Detector& detector, const Vocabulary* vocabulary) {
    const Offset end = review.end;
    const bool follows =
        !accounts_.empty() && accounts_.back().period == 0 && accounts_.back().end + (2 * kReview) > end;
    if (!follows) {
        if (end < records_due_) {
            return true;
        }
        // These looks are all that a healthy stream pays, and they grow ever rarer.
        records_due_ = end + (end / 2);
        if (!ends_in_numbering(detector, end)) {
            return true;
        }
    }
    const std::vector<Symbol> recent = recent_output({.start = end - kReview, .end = end}, detector);
    review.start = follows ? accounts_.back().start : 0;
    const Repetition repetition(review, recent, Alphabet::text);
    if (repetition.vocabulary > Repetition::kFewWords) {
        return true;
    }
    std::transform(recent.end() - kMaxSample, recent.end(), std::back_inserter(review.unit),
                   [](Symbol symbol) { return static_cast<char32_t>(symbol < kFirstOpaque ? symbol : kReplacement); });
    if (!follows) {
        return !outruns_request(review, repetition, vocabulary);
    }
    return accounts_.back().signature.overlap(repetition.signature) < kSameRepetition ||
           settle(review, repetition, Alphabet::text, vocabulary);
}

// Whether numbered records have gone far past the count that the prompt orders, or labels past the list that it holds.
bool Appeal::outruns_request(Detection& review, const Repetition& repetition, const Vocabulary* vocabulary) {
    constexpr double kMargin = 1.3;
    const Counter* counter = repetition.numbering(origin_);
    if (counter == nullptr) {  // Ids need not start at 1, and then the records are counted from here.
        const auto rising = std::find_if(repetition.counters.begin(), repetition.counters.end(),
                                         [](const Counter& one) { return one.step == 1; });
        origin_ = rising == repetition.counters.end() ? origin_ : Origin{review.end, rising->value};
        return false;
    }
    const Allowance allowance = request_.allowance_for(repetition, Alphabet::text, vocabulary);
    const double items = static_cast<double>(std::max(allowance.shown, allowance.named)) / repetition.item;
    const bool labels_list = allowance.is_listed && repetition.is_label(*counter);
    // In nested records, the counter may number their parts.
    const bool fills_order = allowance.is_ordered && repetition.numbers_each_line(*counter);
    if (items < Repetition::kManyRecords || !(labels_list || fills_order)) {
        records_due_ = std::numeric_limits<Offset>::max();
        return false;
    }
    const double asked =
        items * static_cast<double>(review.end - origin_.place) / static_cast<double>(counter->value - origin_.number);
    records_due_ = origin_.place + static_cast<Offset>(kMargin * asked);
    if (records_due_ > review.end) {
        return false;
    }
    review.start = excused_end_ = origin_.place + static_cast<Offset>(asked);
    return true;
}

// An exact run is reported again and again while it lasts, and needs no second look until its account runs out.
bool Appeal::goes_on_within_allowance(const Detection& detection) {
    if (accounts_.empty()) {
        return false;
    }
    Account& latest = accounts_.back();
    const Offset added = detection.end - latest.end;
    if (latest.period != detection.period || latest.end < detection.start + latest.period ||
        added > latest.remaining()) {
        return false;
    }
    latest.written += added;
    excused_end_ = latest.end = detection.end;
    return true;
}

// A file has any number of repetitive parts, so while the prompt is long enough to hold the output, the oldest account
// makes room. Past that, accounts are shared, and so every message runs out of allowances.
Appeal::Account& Appeal::account_for(const Detection& detection, const Signature& signature) {
    const Offset period = detection.period.value_or(0);
    auto found = std::find_if(accounts_.begin(), accounts_.end(), [&](const Account& account) {
        return account.period == period &&
               account.signature.overlap(signature) >= (period > 0 ? kSameUnit : kSameRepetition);
    });
    if (found == accounts_.end()) {
        // Fuzzy evidence runs on from one repetition into the next, and what was excused is not counted twice.
        const Account opened{
            .signature = signature, .period = period, .start = detection.start, .end = period == 0 ? excused_end_ : 0};
        if (accounts_.size() < kAccounts) {
            accounts_.reserve(kAccounts);
            return accounts_.emplace_back(opened);
        }
        found = accounts_.begin();
        *found = detection.end <= 2 * request_.size() ? opened : *found;
    }
    std::rotate(found, found + 1, accounts_.end());
    return accounts_.back();
}

// What a count names is granted once, also where numbered lines decay into exact ones.
Offset Appeal::written_alike(const Account& account) const {
    return std::accumulate(accounts_.begin(), accounts_.end(), Offset{0}, [&](Offset sum, const Account& other) {
        const bool is_alike = (other.period == 0) != (account.period == 0) &&
                              other.signature.overlap(account.signature) >= kSameRepetition;
        return sum + (is_alike ? std::max<Offset>(std::min(other.written, account.start - other.start), 0) : 0);
    });
}

void Appeal::reset() {
    accounts_.clear();
    excused_end_ = trusted_end_ = readings_ = 0;
    records_due_ = kFirstRecordsReview;
    origin_ = {};
}

}  // namespace spinguard
