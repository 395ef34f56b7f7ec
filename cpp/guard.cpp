#include "guard.hpp"

#include <cstring>
#include <stdexcept>
#include <utility>

namespace spinguard {

Guard::Guard(std::shared_ptr<const Rulebook> rulebook, std::shared_ptr<const Vocabulary> vocabulary, Arena* arena,
             unsigned phase)
    : phase_(static_cast<std::uint8_t>(phase)), rulebook_(std::move(rulebook)), arena_(arena) {
    if (vocabulary && !rulebook_->of(Alphabet::text).config.raw_ids) {
        decoded_ = vocabulary->decoded();
        vocabulary_ = std::move(vocabulary);
    }
}

// One block holds the detector, and its history behind it.
std::size_t Guard::detector_bytes(const Rulebook& rulebook) {
    return sizeof(Detector) + History::bytes_for(rulebook.of(Alphabet::text).history);
}

void Guard::set_prompt(std::unique_ptr<Prompt> prompt) {
    if (prompt && rulebook_->of(Alphabet::text).config.use_prompt) {
        appeal_ = std::make_unique<Appeal>(std::move(prompt));
    }
}

void Guard::reserve() {
    if (!memory_) {
        memory_ = Arena::take(arena_, detector_bytes(*rulebook_));
    }
}

void Guard::check_slowly(Alphabet alphabet) const {
    if (state_ == State::finished) {
        throw std::runtime_error("the message is finished: feeding it again needs a reset() or a new slot");
    }
    if (state_ != State::fresh && !fired()) {
        throw std::invalid_argument(std::string("this message began with ") +
                                    (alphabet == Alphabet::text ? "raw token ids" : "text") +
                                    ", and text and ids cannot be mixed without a vocabulary");
    }
}

// Returns whether the stream takes input.
bool Guard::open(Alphabet alphabet) {
    check(alphabet);
    if (state_ == State::fresh) {
        reserve();
        auto* history = reinterpret_cast<std::uint8_t*>(memory_.get() + sizeof(Detector));
        detector_.reset(new (memory_.get()) Detector(rulebook_->of(alphabet), history, phase_));
        state_ = static_cast<State>(alphabet);
        limit_ = static_cast<std::uint32_t>(detector_->room());
    }
    return !fired();
}

bool Guard::open_for_whole_characters() {
    if (open(Alphabet::text)) {
        advance_to(decoder_.interrupt(pending_.data() + fill_));
    }
    return !fired();
}

void Guard::feed_utf8(std::string_view bytes) {
    if (!accepts(Alphabet::text)) {
        check(Alphabet::text);
        if (bytes.empty() || !open(Alphabet::text)) {
            return;
        }
    }
    for (std::size_t i = 0; i < bytes.size() && !fired();) {
        Utf8Decoder decoder = decoder_;
        Symbol* out = pending_.data() + fill_;
        for (const Symbol* limit = pending_.data() + limit_; i < bytes.size() && out < limit; ++i) {
            out = decoder.push(static_cast<std::uint8_t>(bytes[i]), out);
        }
        decoder_ = decoder;
        advance_to(out);
    }
}

void Guard::push_token_slowly(Symbol id) {
    if (!open(token_alphabet())) {
        return;
    }
    if (!vocabulary_) {
        pending_[fill_++] = id;
    } else if (const auto piece = vocabulary_->piece(id)) {
        feed_utf8(*piece);
    } else if (open_for_whole_characters()) {
        pending_[fill_++] = kFirstOpaque + id;
    }
}

void Guard::flush(Lookahead lookahead) {
    while (needs_flush()) {
        consume(limit_, lookahead);
    }
    lookahead.finish();
}

// Among thousands of guards, the detector is not in the cache. So the last calls before a flush already ask for it.
// That of a guard which this thread feeds alone is still there.
void Guard::fetch_or_flush() {
    thread_local const Guard* last_flushed = nullptr;
    if (last_flushed != this) {
        prefetch_state();
    }
    if (needs_flush()) {
        Lookahead own;
        if (std::exchange(last_flushed, this) != this) {
            prefetch_tables(own);
        }
        own.finish();
        flush();
    }
}

void Guard::consume(std::uint32_t count, Lookahead& lookahead) {
    // Should the detector run out of memory, the buffer is left empty and not overfull.
    const std::uint32_t rest = std::exchange(fill_, 0) - count;
    Detections found = detector_->consume(std::span(pending_).first(count), lookahead);
    if (appeal_ && detector_->position() % Appeal::kReview < count && accepts(Alphabet::text) &&
        rulebook_->of(Alphabet::text).config.counting) [[unlikely]] {
        Appeal::add_review(found, detector_->position());
    }
    latch(std::move(found));
    if (!fired()) {
        std::memmove(pending_.data(), pending_.data() + count, kOverhang * sizeof(Symbol));
        fill_ = rest;
        limit_ = static_cast<std::uint32_t>(detector_->room());
    }
}

void Guard::latch(Detections found) {
    const auto alphabet = static_cast<Alphabet>(state_);
    for (Detection& detection : found) {
        // Latched first, so that the stream is in order if the appeal throws.
        detection_ = std::make_unique<Detection>(std::move(detection));
        state_ = State::fired;
        if (!appeal_ || !appeal_->excuses(*detection_, *detector_, alphabet, vocabulary_.get())) {
            return;
        }
        detection_.reset();
        state_ = static_cast<State>(alphabet);
    }
}

void Guard::finish() {
    if (accepts(Alphabet::text) || accepts(Alphabet::token_ids)) {
        advance_to(decoder_.interrupt(pending_.data() + fill_));
        if (!fired() && fill_ > 0) {
            Lookahead nothing;
            consume(fill_, nothing);
        }
        if (!fired()) {
            latch(detector_->finish());
        }
    }
    state_ = fired() ? State::fired : State::finished;
}

void Guard::reset() {
    detector_.reset();
    detection_.reset();
    if (appeal_) {
        (*appeal_).reset();
    }
    decoder_ = {};
    fill_ = 0;
    state_ = State::fresh;
}

Offset Guard::position() const {
    if (detection_) {
        return detection_->end;
    }
    return detector_ ? detector_->position() + fill_ : 0;
}

std::size_t Guard::bytes() const {
    const std::size_t latched = detection_ ? sizeof(Detection) + (detection_->unit.capacity() * sizeof(char32_t)) : 0;
    const std::size_t heap = (detector_ ? detector_->heap_bytes() : 0) + (appeal_ ? Appeal::bytes() : 0);
    return sizeof(Guard) + detector_bytes(*rulebook_) + heap + latched;
}

void Guard::prefetch_state() const {
    prefetch(pending_.data(), sizeof pending_);
    detector_->prefetch_state();
}

}  // namespace spinguard
