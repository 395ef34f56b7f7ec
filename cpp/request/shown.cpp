#include "shown.hpp"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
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

inline void Shown::Grams::push(Symbol symbol, bool is_output) {
    hash_ = roll_gram(hash_, symbol);
    if (++pushed_ < kGramLength) {
        return;
    }
    const auto bit = static_cast<std::size_t>((hash_ * kOddMultiplier) >> (64 - kFilterBits));
    if (is_output) {
        filter_[bit] = true;
        ++counts_[hash_].in_output;
    } else if (filter_[bit]) {
        if (const auto found = counts_.find(hash_); found != counts_.end()) {
            ++found->second.in_prompt;
        }
    }
}

Shown::Shown(Symbols output, Alphabet alphabet)
    : alphabet_(alphabet), size_(static_cast<double>(output.size())), keeps_blanks_(is_mostly_blank(output)) {
    while (!output.empty()) {
        const auto line_end = std::find(output.begin(), output.end() - 1, '\n') + 1;
        push({output.begin(), line_end}, true);
        output = {line_end, output.end()};
    }
    exact_.restart();
    any_digits_.restart();
}

void Shown::read(Symbols line) { push(line, false); }

void Shown::push(Symbols line, bool is_output) {
    if (alphabet_ == Alphabet::token_ids) {
        for (const Symbol id : line) {
            exact_.push(id, is_output);
            any_digits_.push(id, is_output);
        }
        return;
    }
    line = line.subspan(line_number_length(line));
    if (line.size() > 2 && (line[0] == '+' || line[0] == '>') && line[1] != line[0]) {
        line = line.subspan(1);
    }
    bool is_escaped = false;
    for (std::size_t i = 0; i < line.size(); ++i) {
        const auto code = is_escaped ? unicode_escape(line.subspan(i)) : std::nullopt;
        const Symbol symbol = fold(code.value_or(line[i]));
        i += code ? kEscapeDigits : 0;
        const bool escapes_blank = is_escaped && (symbol == 'n' || symbol == 't' || symbol == 'r');
        is_escaped = symbol == '\\';
        if (keeps_blanks_ || !(is_escaped || escapes_blank || is_blank(symbol))) {
            exact_.push(symbol, is_output);
            any_digits_.push(is_digit(symbol) ? '0' : symbol, is_output);
        }
    }
}

// The typical gram decides, so that neither an edit nor a phrase that is common in the prompt does.
double Shown::length() const {
    std::vector<std::pair<double, Offset>> ratios;
    Offset rest = 0;
    for (const auto& [hash, count] : any_digits_.counts()) {
        ratios.emplace_back(static_cast<double>(count.in_prompt) / static_cast<double>(count.in_output),
                            count.in_output);
        rest += count.in_output;
    }
    std::sort(ratios.begin(), ratios.end());
    for (const auto& [ratio, weight] : ratios) {
        rest -= 2 * weight;
        if (rest < 0) {
            return ratio * size_;
        }
    }
    return 0;
}

bool Shown::is_copy() const {
    constexpr double kLeastShare = 0.8;  // Leaves room for edits.
    constexpr Offset kMostCopies = 8;    // With more of each gram, the output is one record over and over.
    Offset all = 0;
    Offset in_both = 0;
    for (const auto& [hash, count] : exact_.counts()) {
        all += count.in_output;
        in_both += std::min(count.in_output, count.in_prompt);
    }
    return all > 0 && static_cast<double>(in_both) >= kLeastShare * static_cast<double>(all) &&
           std::ssize(exact_.counts()) * kMostCopies >= all;
}

}  // namespace spinguard
