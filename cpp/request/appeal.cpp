#include "appeal.hpp"

#include <algorithm>
#include <numeric>

#include "counts.hpp"
#include "lists.hpp"
#include "shown.hpp"
#include "wording.hpp"

namespace spinguard {
namespace {

// Models miscount, and records grow as their numbers do, so a fifth more than was asked for is let through.
constexpr Offset kSlackDivisor = 5;
// A fuzzy signal's evidence outlasts the text that gave it. For this many symbols after it was excused, it stays so.
constexpr Offset kLingering = 1536;
// Two stretches of output are one repetition if their signatures overlap this much, or one exact unit.
constexpr double kSameRepetition = 0.75;
constexpr double kSameUnit = 0.9;
// A prompt that shows or lists this many records is about them, and the numbers in them are no counts.
constexpr double kManyRecords = 40;
// In symbols. No message is longer, and sums of such lengths do not overflow.
constexpr double kLongestAllowance = 1e15;

// After this many readings in one message, each further one excuses whatever follows for an eighth of the message so
// far. A file with thousands of repetitive parts would otherwise cost a reading for each.
constexpr int kFreeReadings = 16;
constexpr Offset kTrustDivisor = 8;

struct Allowance {
    // In symbols: what the prompt shows of this very text, and what its counts and lists ask for.
    Offset shown;
    Offset named;
    bool is_copy;
    Offset prompt_size;
};

Allowance read_allowance(Prompt& prompt, const Repetition& repetition, Alphabet alphabet,
                         const Vocabulary* vocabulary) {
    Shown shown(repetition.text, alphabet);
    Wording wording(repetition);
    Counts counts(repetition, wording);
    Lists lists;
    Lexer lexer(Grouping::thousands);
    Offset size = 0;
    for_each_line(prompt, alphabet, vocabulary, [&](Symbols line) {
        size += std::ssize(line);
        shown.read(line);
        if (alphabet == Alphabet::text) {
            const Symbols content = line.subspan(line_number_length(line));
            const std::vector<Term>& terms = lexer.split(content);
            counts.read(terms, wording.read(terms));
            lists.read(content, terms);
        }
    });
    const double listed = lists.length(repetition, wording);
    const bool is_material = std::max(shown.length(), listed) >= kManyRecords * std::max(repetition.item, 1.0);
    const auto bounded = [](double length) { return static_cast<Offset>(std::min(length, kLongestAllowance)); };
    return {.shown = bounded(shown.length() * counts.copies()),
            .named = bounded(std::max({listed, counts.length(), is_material ? 0 : counts.guessed_length()})),
            .is_copy = shown.is_copy(),
            .prompt_size = size};
}

// The end of the evidence. Of an exact repetition it takes whole copies.
std::vector<Symbol> recent_output(const Detection& detection, const Detector& detector) {
    const Offset period = detection.period.value_or(1);
    const Offset kept = detector.history().capacity() - (period > 1 ? 0 : Offset{kBlock});
    Offset size = std::min({detection.end - detection.start, std::max(kRecentOutput, period), kept});
    size -= size % period;
    std::vector<Symbol> recent(static_cast<std::size_t>(size));
    Offset age = detector.position() - detection.end + size;
    std::generate(recent.begin(), recent.end(), [&] { return detector.history().at(--age); });
    return recent;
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
    const bool is_fuzzy = !detection.period;
    if (is_fuzzy && detection.start < excused_end_ && detection.end <= excused_end_ + kLingering) {
        return true;
    }
    if (!is_fuzzy && goes_on_within_allowance(detection)) {
        return true;
    }
    const std::vector<Symbol> recent = recent_output(detection, detector);
    if (recent.empty()) {
        return false;
    }
    const Repetition repetition(detection, recent, alphabet);
    Account& account = account_for(detection, repetition.signature);
    const bool was_excused = account.written > 0 || detection.start < excused_end_;
    account.written += detection.end - std::max(detection.start, account.end);
    account.end = detection.end;

    if (account.remaining() < 0 && detection.end <= trusted_end_) {
        excused_end_ = detection.end;
        return true;
    }
    if (account.remaining() < 0) {
        const Allowance allowance = read_allowance(*prompt_, repetition, alphabet, vocabulary);
        prompt_size_ = allowance.prompt_size;
        trusted_end_ = ++readings_ > kFreeReadings ? detection.end + (detection.end / kTrustDivisor) : 0;
        account.asked = std::max({account.asked, allowance.shown, allowance.named - written_alike(account)});
        // A copy is checked stretch by stretch, and is no longer than the prompt.
        if (allowance.is_copy && is_fuzzy) {
            account.asked = std::max(account.asked, std::min(account.written + kRecentOutput, prompt_size_));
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
        *found = detection.end <= 2 * prompt_size_ ? opened : *found;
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
}

}  // namespace spinguard
