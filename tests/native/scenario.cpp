#include "scenario.hpp"

#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "pool.hpp"
#include "reference.hpp"

namespace {

using namespace spinguard;
using Text = std::vector<Symbol>;
using Verdict = std::optional<Detection>;

class Choices {
public:
    explicit Choices(std::span<const std::uint8_t> bytes) : bytes_(bytes) {}

    [[nodiscard]] bool empty() const { return bytes_.empty(); }
    Offset below(Offset end) { return (end > 256 ? (byte() * 256) + byte() : byte()) % end; }
    template <class T>
    T among(std::initializer_list<T> options) {
        return options.begin()[below(std::ssize(options))];
    }

private:
    Offset byte() {
        const Offset value = empty() ? 0 : bytes_.front();
        bytes_ = bytes_.subspan(empty() ? 0 : 1);
        return value;
    }

    std::span<const std::uint8_t> bytes_;
};

Config choose_config(Choices& choices) {
    Config config;
    config.sensitivity = static_cast<Sensitivity>(choices.below(3));
    config.periodic = choices.below(6) != 0;
    config.min_unit = 1 + choices.below(choices.among({1, 1, 8, 200}));
    config.max_unit = config.min_unit + choices.below(choices.among({8, 64, 300, 700, 2000}));
    config.min_repeats = 2 + choices.below(choices.among({1, 4, 12, 200}));
    if (choices.below(3) != 0) {
        config.min_span = choices.below(choices.among({1, 100, 3000}));
    }
    if (choices.below(6) == 0) {
        config.max_span = choices.below(2000);
    }
    config.ignore_blank = choices.below(2) != 0;
    config.ignore_chars = choices.among({U"", U"a", U".-"});
    config.recycled = choices.below(2) != 0;
    config.counting = choices.below(4) != 0;
    config.salad = choices.below(4) != 0;
    config.variation = choices.below(2) != 0;
    config.variation_literal = choices.below(3) == 0;
    config.variation_overlap = choices.among({0.1, 0.5, 0.7, 1.0});
    config.variation_share = choices.among({0.0, 0.5, 0.9});
    config.variation_window = 2 + choices.below(kMaxVariationWindow - 1);
    config.variation_span = choices.below(choices.among({1, 300, 3000}));
    return config;
}

// Random stretches and copies of earlier ones, which overlap into runs, and break off just short of firing.
Text choose_text(Choices& choices, std::mt19937& random) {
    const std::u32string letters =
        choices.among({U"ab", U"ab -", U"a .\n1", U"01,\n", U"a\",</=\n", U" \t\n.", U"etaoinshr  .\n0123:=",
                       U"a\u0160\u6100\U00010060\u4e00\u3002 ", U"\u4e00\u4e8c\u4e09\u56db\u4e94\u3002\uff11\u3001\n",
                       U"abcdefghijklmnopqrstuvwxyz    ,"});
    Text text;
    while (!choices.empty() && text.size() < 6000) {
        const Offset length = 1 + choices.below(choices.among({2, 16, 130, 700, 2500}));
        if (text.empty() || choices.below(3) == 0) {
            for (Offset i = 0; i < length % 200; ++i) {
                text.push_back(letters[random() % letters.size()]);
            }
        } else {
            const Offset distance =
                1 + choices.below(std::min<Offset>(std::ssize(text), choices.among({2, 20, 300, 3000})));
            for (Offset i = 0; i < length; ++i) {
                text.push_back(text[text.size() - distance]);
            }
        }
    }
    return text;
}

std::string utf8_of(std::span<const Symbol> text) {
    std::string bytes;
    for (const Symbol symbol : text) {
        const int more = int{symbol > 0x7F} + int{symbol > 0x7FF} + int{symbol > 0xFFFF};
        bytes += static_cast<char>((more == 0 ? 0 : 0xFF80 >> more) | (symbol >> (6 * more)));
        for (int shift = 6 * (more - 1); shift >= 0; shift -= 6) {
            bytes += static_cast<char>(0x80 | ((symbol >> shift) & 0x3F));
        }
    }
    return bytes;
}

Verdict latched_in(const Guard& guard) { return guard.fired() ? Verdict(*guard.detection()) : std::nullopt; }

Verdict verdict_of(Guard& guard) {
    guard.finish();
    return latched_in(guard);
}

// The verdict must not depend on the blocks, so the smallest give the one to compare with.
Verdict symbol_by_symbol(const Text& text, const Rules& rules) {
    std::vector<std::uint8_t> memory(History::bytes_for(rules.history));
    const auto detector = std::make_unique<Detector>(rules, memory.data(), 0);
    Detections found;
    Lookahead nothing;
    for (std::size_t i = 0; i < text.size() && found.empty(); ++i) {
        found = detector->consume(std::span(text).subspan(i, 1), nothing);
    }
    found = found.empty() ? detector->finish() : found;
    return found.empty() ? std::nullopt : Verdict(found.front());
}

void check_against_reference(const Verdict& verdict, const Text& text, const Rules& rules) {
    const auto hit = reference::first_run(text, rules);
    if (verdict && verdict->kind == Kind::periodic) {
        EXPECT(hit && hit->end == verdict->end && hit->run.period == verdict->period);
        EXPECT(hit->run.length == verdict->end - verdict->start);
    } else {
        EXPECT(!hit || (verdict && verdict->end < hit->end));
    }
    EXPECT(!verdict || (0 <= verdict->start && verdict->start < verdict->end && verdict->end <= std::ssize(text)));
    EXPECT(!verdict || std::ssize(verdict->unit) <= kMaxSample);
}

// Streams join and leave a pool while each reads the same ids at its own pace.
void check_pool(Pool pool, const std::vector<std::int32_t>& ids, const Verdict& verdict, std::mt19937& random) {
    struct Stream {
        Slot slot;
        std::size_t read = 0;
        bool reported = false;
    };
    std::vector<Stream> streams{{pool.open()}, {pool.open()}, {pool.open()}};
    for (int finished = 0; finished < 3;) {
        std::vector<Slot> slots;
        std::vector<std::int32_t> batch;
        for (auto count = random() % 200; count > 0; --count) {
            if (Stream& stream = streams[random() % streams.size()]; stream.read < ids.size()) {
                slots.push_back(stream.slot);
                batch.push_back(ids[stream.read++]);
            }
        }
        for (const Slot fired : pool.feed_tokens<std::int32_t>(slots, batch)) {
            Stream& stream = *std::find_if(streams.begin(), streams.end(), [&](auto& s) { return s.slot == fired; });
            EXPECT(!std::exchange(stream.reported, true));
        }
        Stream& stream = streams[random() % streams.size()];
        EXPECT(stream.reported == pool.guard(stream.slot).fired());
        if (stream.read == ids.size()) {
            EXPECT(latched_in(pool.finish(stream.slot)) == verdict);
            ++finished;
        } else if (random() % 64 != 0 || stream.read > 500) {
            continue;
        }
        const Slot closed = stream.slot;
        pool.close(closed);
        stream = {pool.open()};
        try {
            pool.guard(closed);
            EXPECT(false);
        } catch (const std::invalid_argument&) {
        }
    }
}

}  // namespace

int run_scenario(std::span<const std::uint8_t> bytes) {
    Choices choices(bytes);
    std::mt19937 random(static_cast<unsigned>(choices.below(65536)));
    const auto rulebook = std::make_shared<const Rulebook>(choose_config(choices));
    const Alphabet alphabet = choices.below(4) == 0 ? Alphabet::token_ids : Alphabet::text;
    Text text = choose_text(choices, random);
    if (alphabet == Alphabet::token_ids) {
        for (Symbol& symbol : text) {
            symbol = (symbol * 0x01010000) & kMaxTokenId;  // Only the high planes tell these apart.
        }
    }
    const Verdict verdict = symbol_by_symbol(text, rulebook->of(alphabet));
    check_against_reference(verdict, text, rulebook->of(alphabet));

    Guard guard(rulebook, nullptr, nullptr, random() % Periodic::kPhases);
    if (alphabet == Alphabet::token_ids) {
        guard.feed_tokens<Symbol>(text);
        EXPECT(verdict_of(guard) == verdict);
        check_pool(Pool(rulebook, nullptr), {text.begin(), text.end()}, verdict, random);
    } else {
        for (std::span<const Symbol> rest = text; !rest.empty();) {
            const std::size_t count = std::min<std::size_t>(rest.size(), random() % (random() % 8 == 0 ? 300 : 10));
            guard.feed_text(rest.first(count));
            rest = rest.subspan(count);
            const bool overdue =
                verdict && verdict->end + (verdict->period ? 0 : kLag) <= std::ssize(text) - std::ssize(rest);
            EXPECT(guard.fired() || !overdue);
        }
        EXPECT(verdict_of(guard) == verdict);

        const std::string utf8 = utf8_of(text);
        std::vector<Vocabulary::Piece> pieces;
        std::vector<std::int32_t> ids;
        guard.reset();
        for (std::size_t at = 0; at < utf8.size(); at += pieces.back()->size()) {
            ids.push_back(static_cast<std::int32_t>(pieces.size()));
            guard.feed_utf8(
                *pieces.emplace_back(std::string_view(utf8).substr(at, random() % (random() % 4 == 0 ? 50 : 12))));
        }
        EXPECT(verdict_of(guard) == verdict);
        check_pool(Pool(rulebook, std::make_shared<const Vocabulary>(pieces)), ids, verdict, random);

        // The choices themselves are bytes that are hardly ever UTF-8.
        guard.reset();
        guard.feed_utf8({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
        guard.finish();
        EXPECT(guard.position() <= std::ssize(bytes));
    }
    return verdict ? static_cast<int>(verdict->kind) : -1;
}
