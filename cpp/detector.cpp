#include "detector.hpp"

#include <algorithm>
#include <string>

#include "support/prefetch.hpp"

namespace spinguard {

Detector::Detector(const Rules& rules, std::uint8_t* memory, unsigned phase)
    : rules_(rules), history_(memory, rules.history), periodic_(rules, phase), variation_(rules), recycled_(rules) {}

Detections Detector::consume(std::span<const Symbol> symbols) {
    const auto fuzzy = read(symbols);
    position_ += std::ssize(symbols);
    Detections found;
    if (fuzzy) {
        found.push_back(describe(fuzzy->first, fuzzy->second));
    }
    if (position_ == periodic_.due()) {
        if (const auto run = periodic_.scan(history_)) {
            found.insert(fuzzy && fuzzy->second.end == position_ ? found.begin() : found.end(), describe(*run));
        }
    }
    return found;
}

std::optional<std::pair<Kind, Extent>> Detector::read(std::span<const Symbol> symbols) {
    const bool variation_on = rules_.config.variation && rules_.alphabet == Alphabet::text;
    const bool recycled_on = rules_.config.recycled;
    Block block;                // Filled if it is read.
    Recycled::Samples samples;  // Filled if it is read.
    if (variation_on || recycled_on) {
        reader_.read(symbols, position_, rules_.alphabet, block);
    }
    if (recycled_on) {
        recycled_.sample(block, samples);
    }
    history_.append(symbols);
    const auto varied = variation_on ? variation_.read(block) : std::nullopt;
    const auto recycled = recycled_on ? recycled_.judge(block, samples) : std::nullopt;
    if (recycled && (!varied || recycled->end < varied->end)) {
        return std::pair(Kind::recycled, *recycled);
    }
    return varied ? std::optional(std::pair(Kind::variation, *varied)) : std::nullopt;
}

Detections Detector::finish() {
    const auto varied = variation_.finish(position_);
    return varied ? Detections{describe(Kind::variation, *varied)} : Detections{};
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
        sample += static_cast<char32_t>(symbol < kFirstOpaque ? symbol : kReplacement);
    } else if (std::ssize(sample) + kLongestId <= kMaxSample) {
        const std::string number = std::to_string(symbol);
        sample.append(sample.empty() ? 0 : 1, U' ');
        sample.append(number.begin(), number.end());
    }
}

void Detector::prefetch_state() const {
    prefetch(this, sizeof(*this) - sizeof variation_ - sizeof recycled_);
    variation_.prefetch();
    recycled_.prefetch();
}

void Detector::prefetch_tables() const {
    const auto count = static_cast<Offset>(room());
    history_.prefetch(count, position_ + count == periodic_.due());
    variation_.prefetch_tables(position_);
}

}  // namespace spinguard
