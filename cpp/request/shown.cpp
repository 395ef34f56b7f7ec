#include "shown.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "../text/fold.hpp"
#include "../text/grams.hpp"

namespace spinguard {
namespace {

bool is_mostly_blank(Symbols text) {
    return std::count_if(text.begin(), text.end(), is_blank) * 10 > std::ssize(text) * 9;
}

constexpr std::size_t kEscapeDigits = 4;

// The symbol that `text` stands for if it starts as "u00e9" does.
std::optional<Symbol> unicode_escape(Symbols text) {
    constexpr std::u32string_view kDigits = U"0123456789abcdef";
    if (text.size() <= kEscapeDigits || text.front() != 'u') {
        return std::nullopt;
    }
    Symbol code = 0;
    for (const Symbol digit : text.subspan(1, kEscapeDigits)) {
        const std::size_t value = kDigits.find(fold(digit));
        if (value == std::u32string_view::npos) {
            return std::nullopt;
        }
        code = (16 * code) + static_cast<Symbol>(value);
    }
    return code;
}

}  // namespace

std::size_t line_number_length(Symbols line) {
    const auto digits = std::find_if(line.begin(), line.end(), [](Symbol symbol) { return symbol != ' '; });
    const auto mark = std::find_if_not(digits, line.end(), is_digit);
    const bool is_marked =
        mark != digits && mark != line.end() && (*mark == '\t' || *mark == '|' || *mark == U'\u2192');
    return is_marked ? static_cast<std::size_t>(mark + 1 - line.begin()) : 0;
}

std::span<const Grams::Gram> Grams::read(Symbols line) {
    const bool is_text = alphabet_ == Alphabet::text;
    line = line.subspan(is_text ? line_number_length(line) : 0);
    if (is_text && line.size() > 2 && (line[0] == '+' || line[0] == '>') && line[1] != line[0]) {
        line = line.subspan(1);
    }
    grams_.resize(std::max(grams_.size(), line.size()));
    std::size_t count = 0;
    bool is_escaped = false;
    for (std::size_t i = 0; i < line.size(); ++i) {
        Symbol symbol = line[i];
        if (is_text) {
            const auto code = is_escaped ? unicode_escape(line.subspan(i)) : std::nullopt;
            symbol = fold(code.value_or(symbol));
            i += code ? kEscapeDigits : 0;
            const bool escapes_blank = is_escaped && (symbol == 'n' || symbol == 't' || symbol == 'r');
            is_escaped = symbol == '\\';
            if (!keeps_blanks_ && (is_escaped || escapes_blank || is_blank(symbol))) {
                continue;
            }
        }
        latest_ = {roll_gram(latest_.exact, symbol),
                   roll_gram(latest_.any_digits, is_text && is_digit(symbol) ? '0' : symbol)};
        if (++symbols_ >= kGramLength) {
            grams_[count++] = latest_;
        }
    }
    return std::span(grams_).first(count);
}

GramCounts::GramCounts(Offset text_size) : counts_(std::bit_ceil(4 * static_cast<std::size_t>(text_size))) {}

void GramCounts::read(Symbols line) {
    const auto add = [this](std::uint64_t gram) {
        std::uint16_t& count = counts_[slot_of(gram)];
        count += count < std::numeric_limits<std::uint16_t>::max() ? 1 : 0;
    };
    for (const auto [exact, any_digits] : grams_.read(line)) {
        add(exact);
        if (any_digits != exact) {
            add(any_digits);
        }
    }
}

// Blanks count only where the output has little else.
Shown::Shown(Symbols output, Alphabet alphabet)
    : size_(static_cast<double>(output.size())),
      prompt_grams_(alphabet, is_mostly_blank(output)),
      exact_(output.size()),
      any_digits_(output.size()) {
    for (Grams grams = prompt_grams_; !output.empty();) {
        const auto line_end = std::find(output.begin(), output.end() - 1, '\n') + 1;
        for (const auto [exact, any_digits] : grams.read({output.begin(), line_end})) {
            exact_.add_to_output(exact);
            any_digits_.add_to_output(any_digits);
        }
        output = {line_end, output.end()};
    }
}

void Shown::read(Symbols line) {
    for (const auto [exact, any_digits] : prompt_grams_.read(line)) {
        if (any_digits_.add_to_prompt(any_digits)) {
            exact_.add_to_prompt(exact);
        }
    }
}

void Shown::complete(const GramCounts& prompt) {
    for (Tally* tally : {&exact_, &any_digits_}) {
        for (Tally::Count& count : tally->counts()) {
            count.in_prompt = std::max(count.in_prompt, prompt.of(count.hash));
        }
    }
}

// The typical gram decides, so that neither an edit nor a phrase that is common in the prompt does.
double Shown::length() const {
    struct Ratio {
        double value;
        Offset weight;
    };
    std::vector<Ratio> ratios;
    Offset rest = 0;
    for (const auto& [hash, in_output, in_prompt] : any_digits_.counts()) {
        if (in_prompt > 0) {
            ratios.push_back({static_cast<double>(in_prompt) / static_cast<double>(in_output), in_output});
        }
        rest += in_output;
    }
    // From the top down to the weighted median. The grams that the prompt lacks would come last.
    const auto is_less = [](const Ratio& a, const Ratio& b) { return a.value < b.value; };
    std::make_heap(ratios.begin(), ratios.end(), is_less);
    for (auto end = ratios.end(); end != ratios.begin(); std::pop_heap(ratios.begin(), end--, is_less)) {
        rest -= 2 * ratios.front().weight;
        if (rest <= 0) {
            return ratios.front().value * size_;
        }
    }
    return 0;
}

bool Shown::is_copy() const {
    constexpr double kLeastShare = 0.8;  // Leaves room for edits.
    constexpr Offset kMostCopies = 8;    // With more of each gram, the output is one record over and over.
    Offset all = 0;
    Offset in_both = 0;
    for (const Tally::Count& count : exact_.counts()) {
        all += count.in_output;
        in_both += std::min(count.in_output, count.in_prompt);
    }
    return all > 0 && static_cast<double>(in_both) >= kLeastShare * static_cast<double>(all) &&
           std::ssize(exact_.counts()) * kMostCopies >= all;
}

}  // namespace spinguard
