#include "detector.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "prefetch.hpp"

namespace spinguard {

Detector::Detector(const Rules& rules, std::uint8_t* memory, unsigned phase)
    : rules_(rules), history_(memory, rules.history), periodic_(rules, phase), variation_(rules), recycled_(rules) {}

std::optional<Detection> Detector::consume(std::span<const Symbol> symbols) {
    while (!symbols.empty()) {
        const auto count =
            static_cast<std::size_t>(std::min(std::ssize(symbols), static_cast<std::ptrdiff_t>(slack())));
        if (auto detection = consume_until_due(symbols.first(count))) {
            return detection;
        }
        symbols = symbols.subspan(count);
    }
    return std::nullopt;
}

std::optional<Detection> Detector::consume_until_due(std::span<const Symbol> symbols) {
    const Config& config = rules_.config;
    const bool is_text = rules_.alphabet == Alphabet::text;
    std::array<Traits, kMaxBlock> traits;  // Filled as far as it is read.
    const Block block{.symbols = symbols, .traits = traits.data(), .offset = position_};
    if (is_text) {
        std::transform(symbols.begin(), symbols.end(), traits.begin(), traits_of);
    } else {
        traits.fill(trait::token);
    }

    Recycled::Samples samples;  // Filled as far as it is read.
    if (config.recycled) {
        recycled_.sample(block, samples);
    }
    history_.append(symbols);
    position_ += std::ssize(symbols);
    const auto varied = config.variation && is_text ? variation_.read(block) : std::nullopt;
    const auto recycled = config.recycled ? recycled_.judge(samples) : std::nullopt;

    const Offset first_end = std::min(varied ? varied->end : position_, recycled ? recycled->end : position_);
    if (slack() == 0 && first_end == position_) {
        if (const auto run = periodic_.wake(history_)) {
            return describe(*run);
        }
    }
    if (varied && varied->end == first_end) {
        return describe(Kind::variation, *varied);
    }
    if (recycled) {
        return describe(Kind::recycled, *recycled);
    }
    return std::nullopt;
}

std::optional<Detection> Detector::finish() {
    if (const auto varied = variation_.finish(position_)) {
        return describe(Kind::variation, *varied);
    }
    return std::nullopt;
}

// The sample is the start of the first copy, read from the last copy, where it lies rotated.
Detection Detector::describe(Periodic::Run run) const {
    std::u32string unit;
    for (Offset i = 0; i < std::min(run.period, kMaxSample); ++i) {
        add_to_sample(unit, (run.length - 1 - i) % run.period);
    }
    return {.kind = Kind::periodic,
            .start = position_ - run.length,
            .end = position_,
            .period = run.period,
            .repeats = run.length / run.period,
            .unit = unit};
}

// The sample is the end of the evidence.
Detection Detector::describe(Kind kind, Extent extent) const {
    std::u32string unit;
    for (Offset offset = std::max(extent.start, extent.end - kMaxSample); offset < extent.end; ++offset) {
        add_to_sample(unit, position_ - 1 - offset);
    }
    return {.kind = kind, .start = extent.start, .end = extent.end, .period = {}, .repeats = {}, .unit = unit};
}

// Raw ids are written as numbers between spaces, while there is room for the longest.
void Detector::add_to_sample(std::u32string& sample, Offset age) const {
    constexpr Offset kLongestId = sizeof(" 2147483647") - 1;
    const Symbol symbol = history_.at(age);
    if (rules_.alphabet == Alphabet::text) {
        sample += symbol < kFirstOpaque ? symbol : kReplacement;
    } else if (std::ssize(sample) + kLongestId <= kMaxSample) {
        const std::string number = std::to_string(symbol);
        sample.append(sample.empty() ? 0 : 1, U' ');
        sample.append(number.begin(), number.end());
    }
}

void Detector::prefetch_state() const {
    prefetch(this, 2 * kCacheLine);
    variation_.prefetch();
    prefetch(&recycled_, 3 * kCacheLine);
}

}  // namespace spinguard
