// The periodic rule in its slow, obvious form: one counter for each period, and the whole text in memory.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "rules.hpp"
#include "signals/periodic.hpp"
#include "signals/required_length.hpp"

namespace spinguard::reference {

inline bool is_copies_of_one_word(std::span<const Symbol> unit, Alphabet alphabet) {
    unsigned columns = 0;
    for (std::size_t length = 1; length <= unit.size(); ++length) {
        columns += columns_of(alphabet == Alphabet::text ? traits_of(unit[length - 1]) : trait::token);
        if (columns > 16) {
            break;
        }
        if (unit.size() % length == 0 && std::equal(unit.begin() + length, unit.end(), unit.begin())) {
            return true;
        }
    }
    return false;
}

inline bool is_record(std::span<const Symbol> unit) {
    const auto count = [&](Traits traits) {
        return std::count_if(unit.begin(), unit.end(), [&](Symbol s) { return (traits_of(s) & traits) != 0; });
    };
    const auto has = [&](Symbol sign) { return std::find(unit.begin(), unit.end(), sign) != unit.end(); };
    const bool row = (has('\n') || has('\'')) && ((has(',') && count(trait::digit) > 0) || has('|') || has(':')) &&
                     !has('=') && !has('\\');
    return 10 * count(trait::separator) >= std::ssize(unit) - count(trait::blank) &&
           (has('"') || (has('<') && has('/')) || row);
}

inline Offset required_length(std::span<const Symbol> unit, const Rules& rules) {
    const auto any = [&](Traits traits) {
        return std::any_of(unit.begin(), unit.end(), [&](Symbol s) { return (traits_of(s) & traits) != 0; });
    };
    const auto all = [&](auto test) { return std::all_of(unit.begin(), unit.end(), test); };
    const bool text = rules.alphabet == Alphabet::text;
    const bool blank = all([](Symbol s) { return (traits_of(s) & trait::blank) != 0; });
    const bool ignored = all([&](Symbol s) { return rules.config.ignore_chars.find(s) != std::u32string::npos; });
    if (text && (ignored || (blank && rules.config.ignore_blank))) {
        return RequiredLength::kNever;
    }
    const Thresholds& thresholds = rules.thresholds;
    const Offset least = rules.least_run(std::ssize(unit));
    const bool words =
        text ? any(trait::letter) || (any(trait::digit) && any(trait::arithmetic))
             : std::set(unit.begin(), unit.end()).size() > std::clamp<std::size_t>(unit.size() / 4, 8, 16);
    if (!words) {
        return std::max(least, std::clamp<Offset>(100 * std::ssize(unit), thresholds.flood, thresholds.grid));
    }
    if (text && is_record(unit)) {
        return std::max(least, thresholds.record);
    }
    if (is_copies_of_one_word(unit, rules.alphabet)) {
        return std::max(least, any(trait::stop | trait::soft_stop) ? thresholds.filler : thresholds.flood);
    }
    return least;
}

struct Hit {
    Offset end;
    Periodic::Run run;
};

inline std::optional<Hit> first_run(std::span<const Symbol> text, const Rules& rules) {
    const auto longest = std::min(rules.config.max_unit, std::ssize(text));
    std::vector<Offset> matches(longest + 1);
    std::vector<Offset> required(longest + 1);
    for (Offset i = 0; i < std::ssize(text) && rules.config.periodic; ++i) {
        for (Offset period = rules.config.min_unit; period <= std::min(i, longest); ++period) {
            matches[period] = text[i] == text[i - period] ? matches[period] + 1 : 0;
            const Offset length = period + matches[period];
            if (matches[period] < period || length < rules.least_run(period)) {
                continue;
            }
            if (length == rules.least_run(period)) {
                required[period] = std::max(required_length(text.subspan(i + 1 - period, period), rules),
                                            std::min((i + 1 - length) / 10, rules.thresholds.late_run));
            }
            if (length == required[period]) {
                return Hit{.end = i + 1, .run = {.period = period, .length = length}};
            }
        }
    }
    return std::nullopt;
}

}  // namespace spinguard::reference
