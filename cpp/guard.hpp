// One guarded stream: turns text, bytes and token ids into symbols, and latches the verdict.
//
// The common call only appends to a small buffer and compares its length with a limit. The detector runs when a block
// is full, or at the very symbol at which a periodic run could fire.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "detection.hpp"
#include "detector.hpp"
#include "request/appeal.hpp"
#include "rules.hpp"
#include "support/arena.hpp"
#include "support/prefetch.hpp"
#include "text/token_id.hpp"
#include "text/utf8.hpp"
#include "text/vocabulary.hpp"

namespace spinguard {

class Guard {
public:
    // Streams with different phases (below Periodic::kPhases) do their work apart, even if they start together.
    Guard(std::shared_ptr<const Rulebook> rulebook, std::shared_ptr<const Vocabulary> vocabulary,
          Arena* arena = nullptr, unsigned phase = 0);

    static std::size_t detector_bytes(const Rulebook& rulebook);

    // Repetition that the prompt shows or asks for is let through, unless the Config says otherwise. It may be null.
    void set_prompt(std::unique_ptr<Prompt> prompt);
    [[nodiscard]] const Prompt* prompt() const { return appeal_ ? &appeal_->prompt() : nullptr; }
    // Whether the prompt has excused a detection in this message.
    [[nodiscard]] bool has_excused() const { return appeal_ && appeal_->has_excused(); }

    // Each feed does nothing after a detection. It throws, and changes nothing, after `finish` (std::runtime_error)
    // and if text and raw ids are mixed (std::invalid_argument).
    template <class CodePoint>
    void feed_text(std::span<const CodePoint> text);
    void feed_utf8(std::string_view bytes);
    // `id` is at most kMaxTokenId.
    void feed_token(Symbol id) {
        push_token(id);
        flush_if_due();
    }
    // Throws std::invalid_argument, and changes nothing, if an id is out of range.
    template <class Id>
    void feed_tokens(std::span<const Id> ids);
    // Starts a text of just so many symbols. It spares work near the end, and changes no verdict.
    void begin_text(Offset length) {
        reset();
        open(Alphabet::text);
        detector_->set_length(length);
    }
    void finish();
    // Starts a new answer to the same prompt.
    void reset();

    // For a pool: `feed_token` in two steps, with `flush` due before any other call if `push_token` returns true.
    // `lookahead` is the memory of the next stream.
    bool push_token(Symbol id);
    void flush(Lookahead lookahead = {});
    void catch_up() {
        if (needs_flush()) [[unlikely]] {
            flush();
        }
    }
    // Throws if a feed would.
    void check(Alphabet alphabet) const {
        if (!accepts(alphabet)) {
            check_slowly(alphabet);
        }
    }
    // Takes the memory that the first feed would take.
    void reserve();

    [[nodiscard]] Alphabet token_alphabet() const { return vocabulary_ ? Alphabet::text : Alphabet::token_ids; }
    [[nodiscard]] bool fired() const { return state_ == State::fired; }
    [[nodiscard]] const Detection* detection() const { return detection_.get(); }
    // The symbols seen so far, or up to the end of the detection.
    [[nodiscard]] Offset position() const;
    // The memory that the stream holds from its first feed on, shared tables aside.
    [[nodiscard]] std::size_t bytes() const;

    // Ask for the memory of `push_token`, and in two steps for that of a flush that is due.
    void prefetch_token(Symbol id) const {
        prefetch(pending_.data() + fill_);
        prefetch(decoded_.data() + std::min<std::size_t>(id, decoded_.size()));
    }
    void prefetch_state() const;
    void prefetch_tables(Lookahead& lookahead) const { detector_->prefetch_tables(lookahead); }

private:
    enum class State : std::uint8_t { text, token_ids, fresh, fired, finished };
    static_assert(State::text == State{static_cast<std::uint8_t>(Alphabet::text)});
    // A short input is copied at this fixed width, which spares a mispredicted branch.
    static constexpr std::size_t kStride = 8;
    // How far such an input, or a token, may reach past the end of a block.
    static constexpr std::size_t kOverhang = 2 * Vocabulary::Decoded::kHalf;

    struct Destroy {
        void operator()(Detector* detector) const noexcept { std::destroy_at(detector); }
    };

    [[nodiscard]] bool accepts(Alphabet alphabet) const { return state_ == static_cast<State>(alphabet); }
    [[nodiscard]] bool needs_flush() const { return fill_ >= limit_; }
    void check_slowly(Alphabet alphabet) const;
    bool open(Alphabet alphabet);
    bool open_for_whole_characters();
    void push_token_slowly(Symbol id);
    void advance_to(const Symbol* end);
    void flush_if_due() {
        if (fill_ + kStride >= limit_) {
            fetch_or_flush();
        }
    }
    void fetch_or_flush();
    void consume(std::uint32_t count, Lookahead& lookahead);
    void latch(Detections found);

    // While the stream is open and no flush is due, fill_ < limit_ <= kBlock.
    std::uint32_t fill_ = 0;
    std::uint32_t limit_ = 1;
    Utf8Decoder decoder_;
    State state_ = State::fresh;
    std::uint8_t phase_;
    std::span<const Vocabulary::Decoded> decoded_;
    std::shared_ptr<const Vocabulary> vocabulary_;
    // Declared before the detector, which refers to both.
    std::shared_ptr<const Rulebook> rulebook_;
    Arena::Block memory_;
    std::unique_ptr<Detector, Destroy> detector_;
    std::array<Symbol, kBlock + kOverhang> pending_{};
    Arena* arena_;
    std::unique_ptr<Detection> detection_;
    std::unique_ptr<Appeal> appeal_;
};

template <class CodePoint>
void Guard::feed_text(std::span<const CodePoint> text) {
    if (!(accepts(Alphabet::text) && decoder_.idle())) [[unlikely]] {
        check(Alphabet::text);
        if (text.empty() || !open_for_whole_characters()) {
            return;
        }
    }
    if (text.size() - 1 < kStride) {
        Symbol* const out = pending_.data() + fill_;
        for (std::size_t i = 0; i < kStride; ++i) {
            out[i] = text[std::min(i, text.size() - 1)];
        }
        advance_to(out + text.size());
        return;
    }
    while (!text.empty() && !fired()) {
        const std::size_t count = std::min<std::size_t>(text.size(), limit_ - fill_);
        std::copy_n(text.data(), count, pending_.data() + fill_);
        fill_ += static_cast<std::uint32_t>(count);
        flush();
        text = text.subspan(count);
    }
}

template <class Id>
void Guard::feed_tokens(std::span<const Id> ids) {
    check(token_alphabet());
    std::for_each(ids.begin(), ids.end(), checked_token_id);
    for (std::size_t i = 0; i < ids.size() && !fired(); ++i) {
        // The mask holds even if another thread has written to the array since the check.
        feed_token(static_cast<Symbol>(ids[i]) & kMaxTokenId);
    }
}

inline bool Guard::push_token(Symbol id) {
    using Decoded = Vocabulary::Decoded;
    if (id < decoded_.size() && accepts(Alphabet::text) && decoder_.idle() && decoded_[id].length() != Decoded::kUnfit)
        [[likely]] {
        const Decoded& piece = decoded_[id];
        Symbol* const out = pending_.data() + fill_;
        fill_ += piece.length();
        std::copy_n(piece.halves[0].data(), Decoded::kHalf, out);
        if (piece.length() > Decoded::kHalf) {
            std::copy_n(piece.halves[1].data(), Decoded::kHalf, out + Decoded::kHalf);
        }
    } else if (accepts(Alphabet::token_ids)) {
        pending_[fill_++] = id;
    } else {
        push_token_slowly(id);
    }
    return needs_flush();
}

inline void Guard::advance_to(const Symbol* end) {
    fill_ = static_cast<std::uint32_t>(end - pending_.data());
    flush_if_due();
}

}  // namespace spinguard
