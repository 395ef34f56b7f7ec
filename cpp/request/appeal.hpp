// Before a guard fires, it asks whether the request shows or asks for the repetition, and how much of it.
//
// Each repetition has an account: the length that the prompt allows, and the length that has been written. The prompt
// is read when an account is opened and when it runs out, so healthy prose never pays for it. An appeal depends only
// on the detections and on the symbols before them, so the verdict stays the same however the stream is cut.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "../detection.hpp"
#include "../detector.hpp"
#include "allowance.hpp"
#include "prompt.hpp"
#include "repetition.hpp"

namespace spinguard {

class Appeal {
public:
    explicit Appeal(std::unique_ptr<Prompt> prompt) : request_(std::move(prompt)) {}

    // Takes each detection of a message in order. If it stands after some of its repeats were excused, its start moves
    // past what was asked for. `vocabulary` may be null.
    bool excuses(Detection& detection, const Detector& detector, Alphabet alphabet, const Vocabulary* vocabulary);
    // The judge has no firm view of well-formed records, such as subtitles or numbered labels: only the request tells
    // that there are too many. So text is also reviewed at each multiple of kReview. This adds the review that
    // `position` has just passed, as an empty detection. `excuses` makes it a real one if a repetition that has been
    // excused, or a run of numbered records, has overrun.
    static constexpr Offset kReview = 2048;
    static void add_review(Detections& found, Offset position);
    // Forgets what has been written.
    void reset();

    [[nodiscard]] bool has_excused() const { return excused_end_ > 0; }
    [[nodiscard]] Prompt& prompt() const { return request_.prompt(); }
    // At most, however long the stream runs.
    static constexpr std::size_t bytes() { return sizeof(Appeal) + (kAccounts * sizeof(Account)); }

private:
    static constexpr std::size_t kAccounts = 6;
    // Shorter answers are not worth a reading of the prompt.
    static constexpr Offset kFirstRecordsReview = 4 * kReview;

    struct Account {
        Signature signature;
        // Of an exact repetition, or else 0.
        Offset period = 0;
        Offset asked = 0;
        Offset written = 0;
        // From where and up to where in the message `written` counts.
        Offset start = 0;
        Offset end = 0;

        [[nodiscard]] Offset remaining() const;
    };

    bool passes_review(Detection& review, const Detector& detector, const Vocabulary* vocabulary);
    bool settle(Detection& detection, const Repetition& repetition, Alphabet alphabet, const Vocabulary* vocabulary);
    bool outruns_request(Detection& review, const Repetition& repetition, const Vocabulary* vocabulary);
    bool goes_on_within_allowance(const Detection& detection);
    Account& account_for(const Detection& detection, const Signature& signature);
    [[nodiscard]] Offset written_alike(const Account& account) const;

    Request request_;
    // The one that was used last comes last.
    std::vector<Account> accounts_;
    // The end of the last detection that was found to be asked for.
    Offset excused_end_ = 0;
    // Up to here, the prompt is not read again.
    Offset trusted_end_ = 0;
    int readings_ = 0;
    // Before this, numbered records are not looked for.
    Offset records_due_ = kFirstRecordsReview;
    // From where they are counted.
    Origin origin_;
};

}  // namespace spinguard
