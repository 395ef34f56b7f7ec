// Every setting of the text signals, with its default and its range, stated once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/symbol.hpp"

namespace spinguard {

enum class Sensitivity : std::uint8_t { low, normal, high };
constexpr std::array<std::string_view, 3> kSensitivityNames{"low", "normal", "high"};

// The most short segments that are remembered.
constexpr Offset kMaxVariationWindow = 20;

// docs/api.md gives the meaning of each field. An empty one follows `sensitivity`.
struct Config {
    Sensitivity sensitivity = Sensitivity::normal;
    bool raw_ids = false;
    bool use_prompt = true;

    bool periodic = true;
    Offset min_unit = 1;
    Offset max_unit = 4096;
    Offset min_repeats = 2;
    std::optional<Offset> min_span;
    std::optional<Offset> max_span;
    bool ignore_blank = false;
    std::u32string ignore_chars;

    bool variation = true;
    double variation_overlap = 0.5;
    Offset variation_window = 8;
    double variation_share = 0;
    std::optional<Offset> variation_span;
    bool variation_literal = false;

    bool recycled = true;
    bool counting = true;
    bool salad = true;
};

template <class T>
struct Range {
    T least;
    T most;
};

// Calls `visit(name, member)` for each field, with its Range as a third argument if it is a number or a string.
template <class Visit>
void for_each_field(const Visit& visit) {
    constexpr Offset kMaxCount = 1 << 20;  // Bounds the history of one stream at about 5 MiB.
    constexpr Range<Offset> kSpan{0, 1 << 24};
    visit("sensitivity", &Config::sensitivity);
    visit("raw_ids", &Config::raw_ids);
    visit("use_prompt", &Config::use_prompt);
    visit("periodic", &Config::periodic);
    visit("min_unit", &Config::min_unit, Range<Offset>{1, kMaxCount});
    visit("max_unit", &Config::max_unit, Range<Offset>{1, kMaxCount});
    visit("min_repeats", &Config::min_repeats, Range<Offset>{2, kMaxCount});
    visit("min_span", &Config::min_span, kSpan);
    visit("max_span", &Config::max_span, kSpan);
    visit("ignore_blank", &Config::ignore_blank);
    visit("ignore_chars", &Config::ignore_chars, Range<std::size_t>{0, 64});
    visit("variation", &Config::variation);
    visit("variation_overlap", &Config::variation_overlap, Range<double>{0.1, 1});
    visit("variation_window", &Config::variation_window, Range<Offset>{2, kMaxVariationWindow});
    visit("variation_share", &Config::variation_share, Range<double>{0, 1});
    visit("variation_span", &Config::variation_span, kSpan);
    visit("variation_literal", &Config::variation_literal);
    visit("recycled", &Config::recycled);
    visit("counting", &Config::counting);
    visit("salad", &Config::salad);
}

// How much evidence each signal needs, in symbols.
struct Thresholds {
    // The shortest periodic run of a unit that says something.
    Offset run;
    // How far a run must reach into its third copy. Answers do quote a passage twice in a row.
    Offset third_copy;
    // The shortest run of one word or a few signs. Rules, padding and zero-filled data are such runs.
    Offset flood;
    // The shortest run of a one-word sentence or line. Providers repeat one to show progress.
    Offset filler;
    // The shortest run of long rows without words. Grids and matrices are such runs.
    Offset grid;
    // The shortest run of well-formed records. Blank forms and identical line items are such runs.
    Offset record;
    // The most that a late start adds up to for any run. See Rules::least_run_from.
    Offset late_run;
    // The judge's evidence at the start of a message, and the most that it grows to. See Rules::evidence_at.
    Offset evidence;
    Offset late_evidence;
    // The most evidence for a variation, which `variation_span` can lower.
    Offset variation_evidence = late_evidence;
    // Text in segments that restate recent ones, taken literally.
    Offset literal = 0;
};

Thresholds thresholds_of(const Config& config, Alphabet alphabet);

}  // namespace spinguard
