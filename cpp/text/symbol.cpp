// Traits by Unicode block. They only weigh evidence, so a rare mark that passes for a letter does no harm, and
// a verdict never changes with the Unicode version of the host.
#include "symbol.hpp"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace spinguard {
namespace {

std::array<Traits, kTraitTableSize> make_trait_table() noexcept {
    struct Range {
        Symbol first;
        Symbol last;
    };
    std::array<Traits, kTraitTableSize> table{};
    const auto set = [&](Traits traits, std::initializer_list<Range> ranges) {
        for (const auto [first, last] : ranges) {
            std::fill(table.begin() + first, table.begin() + last + 1, traits);
        }
    };
    const auto set_each = [&](Traits traits, std::u32string_view symbols) {
        for (const Symbol symbol : symbols) {
            table[symbol] = traits;
        }
    };
    set(trait::letter, {{'A', 'Z'},
                        {'a', 'z'},
                        {0xC0, 0x1FFF},
                        {0x2C00, 0x2DFF},
                        {0xA000, 0xABFF},
                        {0xFB00, 0xFDFF},
                        {0xFE70, 0xFEFC},
                        {0xFF21, 0xFF3A},
                        {0xFF41, 0xFF5A},
                        {0xFF66, 0xFFDC},
                        {0x10000, 0x1CBFF},
                        {0x1D400, 0x1EEFF}});
    set(trait::letter | trait::wide,
        {{0x3041, 0x31FF}, {0x3400, 0x4DBF}, {0x4E00, 0x9FFF}, {0xAC00, 0xD7FF}, {0xF900, 0xFAFF}});
    // ASCII, Arabic, Persian, Devanagari, Bengali, Thai and fullwidth.
    set(trait::digit,
        {{'0', '9'}, {0x660, 0x669}, {0x6F0, 0x6F9}, {0x966, 0x96F}, {0x9E6, 0x9EF}, {0xE50, 0xE59}, {0xFF10, 0xFF19}});
    set(trait::blank, {{0x09, 0x0D}, {0x1C, 0x20}, {0x85, 0x85}, {0xA0, 0xA0}, {0x2000, 0x200A}});
    set_each(trait::blank, U"\u1680\u202F\u205F\u3000");
    set_each(trait::blank | trait::stop, U"\n\r\u2028\u2029");
    set_each(trait::stop, U"\u3002\uFF01\uFF1F\uFF61\u0964\u0965\u06D4\u061F\u1362\u104B\u17D4");
    set_each(trait::soft_stop, U".!?\u2026\u0589");
    set_each(trait::arithmetic, U"=+*\u00D7\u00F7");
    set_each(trait::separator, U"\"',:|<>{}[]\u060C\u3001\uFF0C");
    return table;
}

}  // namespace

const std::array<Traits, kTraitTableSize> kTraitTable = make_trait_table();

}  // namespace spinguard
