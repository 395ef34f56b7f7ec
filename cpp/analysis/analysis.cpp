#include "analysis.hpp"

#include <algorithm>
#include <string_view>

#include "breaks.hpp"
#include "extent.hpp"

namespace spinguard {
namespace {

// Two loops of one kind with fewer symbols between them are one loop that stumbled.
constexpr Offset kLeastGap = 64;

constexpr std::string_view kTag = "</think>";

class Finder {
public:
    Finder(TextView text, Guard& guard) : text_(text), guard_(guard) {}

    // The first loop in the text from `start` on.
    std::optional<Detection> next(Offset start) {
        std::optional<Detection> found = judge(start);
        if (found && start < answer_start() && answer_start() < found->end && !spans_the_tag(*found)) {
            found = judge(answer_start());
        }
        return found;
    }

    // The part of the text that a loop may be widened to, if nothing before `least` may belong to it.
    Extent bounds_of(const Detection& loop, Offset least) {
        if (loop.end <= answer_start()) {
            return {least, std::max(loop.end, answer_start() - std::ssize(kTag))};
        }
        return {std::min(std::max(least, answer_start()), loop.start), size()};
    }

private:
    [[nodiscard]] Offset size() const {
        return std::visit([](auto codes) -> Offset { return std::ssize(codes); }, text_);
    }

    std::optional<Detection> judge(Offset start) {
        guard_.begin_text(size() - start);
        std::visit([&](auto codes) { guard_.feed_text(codes.subspan(static_cast<std::size_t>(start))); }, text_);
        guard_.finish();
        if (!guard_.fired()) {
            return std::nullopt;
        }
        Detection found = *guard_.detection();
        found.start += start;
        found.end += start;
        return found;
    }

    // The tag is itself part of an exact loop.
    bool spans_the_tag(const Detection& found) {
        return found.period && found.start + std::ssize(kTag) <= answer_start();
    }

    // 0 if there is no thinking.
    Offset answer_start() {
        const auto find = [&](auto codes) -> Offset {
            const auto same = [](Symbol code, char letter) { return code == static_cast<Symbol>(letter); };
            const auto tag = std::search(codes.begin(), codes.end(), kTag.begin(), kTag.end(), same);
            return tag == codes.end() ? 0 : tag - codes.begin() + std::ssize(kTag);
        };
        if (!answer_start_) {
            answer_start_ = std::visit(find, text_);
        }
        return *answer_start_;
    }

    TextView text_;
    Guard& guard_;
    std::optional<Offset> answer_start_;
};

bool continues(const Detection& earlier, const Detection& loop) {
    return !earlier.period && !loop.period && earlier.kind == loop.kind && loop.start - earlier.end < kLeastGap;
}

}  // namespace

std::optional<Detection> first_loop(TextView text, Guard& guard) { return Finder(text, guard).next(0); }

Analysis analyze(TextView text, Guard& guard) {
    Finder finder(text, guard);
    Analysis result;
    result.first = finder.next(0);
    if (!result.first) {
        return result;
    }
    const auto symbols = std::visit([](auto codes) { return std::vector<Symbol>(codes.begin(), codes.end()); }, text);
    Extents extents(symbols);
    std::vector<Detection>& loops = result.loops;
    for (std::optional<Detection> loop = result.first; loop; loop = finder.next(loops.back().end)) {
        const Offset least = loops.empty() ? 0 : loops.back().end;
        extents.widen(*loop, finder.bounds_of(*loop, guard.has_excused() ? loop->start : least));
        if (!loops.empty() && continues(loops.back(), *loop)) {
            loops.back().end = loop->end;
        } else {
            loops.push_back(*loop);
        }
    }
    for (const Detection& loop : loops) {
        const Offset least = result.cuts.empty() ? 0 : result.cuts.back().end;
        const auto [start, end] = repeats_of(symbols, loop);
        result.cuts.push_back({std::max(start, least), std::max(end, least)});
    }
    result.runs_to_end = extents.runs_to_end(loops.back());
    if (result.runs_to_end) {
        const Offset least = result.cuts.size() > 1 ? result.cuts.rbegin()[1].end : 0;
        result.cuts.back() = {std::max(end_before_repeats(symbols, loops.back()), least), std::ssize(symbols)};
    }
    return result;
}

}  // namespace spinguard
