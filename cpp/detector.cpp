#include "detector.hpp"

#include <algorithm>
#include <string>
#include <tuple>

#include "support/prefetch.hpp"

namespace spinguard {

Detector::Detector(const Rules& rules, std::uint8_t* memory, unsigned phase)
    : rules_(rules), history_(memory, rules.history), periodic_(rules, phase), literal_(rules), judge_(rules) {}

Detections Detector::consume(std::span<const Symbol> symbols, Lookahead& lookahead) {
    history_.append(symbols);
    position_ += std::ssize(symbols);
    const Block block{.symbols = symbols, .end = position_, .history = history_, .lookahead = lookahead};
    Detections found;
    for_each_signal(*this, [&](Signal auto& signal) {
        lookahead.step();
        signal.read(block, found);
    });
    if (!found.empty()) [[unlikely]] {
        complete(found);
    }
    return found;
}

Detections Detector::finish() {
    Detections found;
    for_each_signal(*this, [&](Signal auto& signal) { signal.finish(position_, found); });
    complete(found);
    return found;
}

// Puts the detections in order and gives each its sample. That of a run is the start of the first copy, read from the
// last copy, where it lies rotated. That of any other is the end of the evidence.
void Detector::complete(Detections& found) const {
    const auto is_earlier = [](const Detection& left, const Detection& right) {
        return std::tie(left.end, left.kind) < std::tie(right.end, right.kind);
    };
    // There are hardly ever two, and std::sort would take more code than the rest of this file.
    for (auto first = found.begin(); first != found.end(); ++first) {
        if (const auto earliest = std::min_element(first, found.end(), is_earlier); earliest != first) {
            std::iter_swap(first, earliest);
        }
    }
    for (Detection& detection : found) {
        const Offset length = detection.end - detection.start;
        const Offset unit = detection.period.value_or(std::min(length, kMaxSample));
        const Offset first = detection.period ? length - 1 : unit - 1;
        for (Offset i = 0; i < std::min(unit, kMaxSample); ++i) {
            add_to_sample(detection.unit, position_ - detection.end + ((first - i) % unit));
        }
    }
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

std::size_t Detector::heap_bytes() const {
    std::size_t bytes = 0;
    for_each_signal(*this, [&](const auto& signal) { bytes += signal.heap_bytes(); });
    return bytes;
}

void Detector::prefetch_state() const { prefetch(this, sizeof(*this) - sizeof judge_ + kCacheLine); }

void Detector::prefetch_tables(Lookahead& lookahead) const {
    const auto count = static_cast<Offset>(room());
    history_.prefetch_head(count);
    if ((position_ + count) % kBlock == 0) {
        judge_.prefetch(lookahead);
    }
    if (position_ + count == periodic_.due()) {
        history_.prefetch_for_sifting(lookahead);
    }
}

}  // namespace spinguard
