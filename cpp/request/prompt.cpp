#include "prompt.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "../text/utf8.hpp"

namespace spinguard {
namespace {

using namespace std::literals;

// What opens a turn in the chat templates of the common model families.
// clang-format off
constexpr std::array kAssistantMarkers{
    U"<|im_start|>assistant"sv, U"<|start_header_id|>assistant"sv, U"<|header_start|>assistant"sv,
    U"<|start_of_role|>assistant"sv, U"<|start|>assistant"sv, U"<|assistant|>"sv, U"<|im_assistant|>"sv,
    U"<start_of_turn>model"sv, U"<|turn>model"sv, U"<\uFF5CAssistant\uFF5C>"sv, U"<|CHATBOT_TOKEN|>"sv, U"[/INST]"sv,
    U"[/TOOL_RESULTS]"sv, U"<\uFF5Ctool\u2581output\u2581end\uFF5C>"sv, U"<tool_response|>"sv};
constexpr std::array kOtherMarkers{
    U"<|im_start|>"sv, U"<|start_header_id|>"sv, U"<|header_start|>"sv, U"<|start_of_role|>"sv, U"<|start|>"sv,
    U"<|user|>"sv, U"<|system|>"sv, U"<|observation|>"sv, U"<|im_user|>"sv, U"<|im_system|>"sv, U"<start_of_turn>"sv,
    U"<|turn>"sv, U"<\uFF5CUser\uFF5C>"sv, U"<|START_OF_TURN_TOKEN|>"sv, U"[INST]"sv, U"[TOOL_RESULTS]"sv,
    U"<\uFF5Ctool\u2581output\u2581begin\uFF5C>"sv, U"<|tool_response>"sv};
// How a rendered template begins. Elsewhere a marker is only text, such as the source of a tokenizer.
constexpr std::array kTemplateStarts{
    U"<|"sv, U"<\uFF5C"sv, U"<s>"sv, U"<bos>"sv, U"<start_of_turn>"sv, U"[INST]"sv, U"[SYSTEM_PROMPT]"sv, U"[gMASK]"sv,
    U"<BOS_TOKEN>"sv};
// clang-format on

// The length of the first marker that `text` starts with, or 0.
std::size_t marker_length(Symbols text, std::span<const std::u32string_view> markers) {
    const auto found = std::find_if(markers.begin(), markers.end(), [&](std::u32string_view marker) {
        return text.size() >= marker.size() && std::equal(marker.begin(), marker.end(), text.begin());
    });
    return found == markers.end() ? 0 : found->size();
}

class LineSplitter {
public:
    LineSplitter(Alphabet alphabet, const std::function<void(Symbols)>& visit)
        : is_text_(alphabet == Alphabet::text), visit_(visit) {
        line_.reserve(kLongestPiece);
    }

    void push(Symbol symbol) {
        line_.push_back(symbol);
        if (symbol == '\n' && is_text_) {
            emit(line_.size());
        } else if (line_.size() == kLongestPiece) {
            const auto last = std::find_if(line_.rbegin(), line_.rbegin() + (kLongestPiece / 2), is_break);
            emit(static_cast<std::size_t>(line_.rend() - last));
        }
    }

    void push_all(const auto& symbols) {
        std::for_each(symbols.begin(), symbols.end(), [this](Symbol symbol) { push(symbol); });
    }

    void push_utf8(std::string_view bytes) {
        for (const char byte : bytes) {
            std::array<Symbol, 2> symbols{};
            push_all(Symbols(symbols.data(), decoder_.push(static_cast<std::uint8_t>(byte), symbols.data())));
        }
    }

    void finish() { emit(line_.size()); }

private:
    // In symbols. It bounds the memory of a reading, and is far longer than an instruction.
    static constexpr std::size_t kLongestPiece = 4096;

    static bool is_break(Symbol symbol) { return (traits_of(symbol) & (trait::blank | trait::stop)) != 0; }

    void emit(std::size_t count) {
        const Symbols piece = Symbols(line_).first(count);
        if (at_start_) {
            is_template_ = is_text_ && marker_length(piece, kTemplateStarts) > 0;
            at_start_ = false;
        }
        if (is_template_) {
            emit_turns(piece);
        } else if (!piece.empty()) {
            visit_(piece);
        }
        line_.erase(line_.begin(), line_.begin() + static_cast<std::ptrdiff_t>(count));
    }

    void emit_turns(Symbols piece) {
        for (std::size_t i = 0; i < piece.size();) {
            const Symbols rest = piece.subspan(i);
            const bool may_be_marker = rest.front() == '<' || rest.front() == '[';
            const std::size_t assistant = may_be_marker ? marker_length(rest, kAssistantMarkers) : 0;
            const std::size_t length = may_be_marker && assistant == 0 ? marker_length(rest, kOtherMarkers) : assistant;
            if (length == 0) {
                ++i;
                continue;
            }
            emit_unless_assistant(piece.first(i));
            in_assistant_turn_ = assistant > 0;
            piece = rest.subspan(length);
            i = 0;
        }
        emit_unless_assistant(piece);
    }

    void emit_unless_assistant(Symbols piece) const {
        if (!in_assistant_turn_ && !piece.empty()) {
            visit_(piece);
        }
    }

    bool is_text_;
    const std::function<void(Symbols)>& visit_;
    std::vector<Symbol> line_;
    Utf8Decoder decoder_;
    bool at_start_ = true;
    bool is_template_ = false;
    bool in_assistant_turn_ = false;
};

void push_ids(const auto& ids, const Vocabulary* vocabulary, LineSplitter& lines) {
    for (const auto id : ids) {
        if (id < 0 || id > Offset{kMaxTokenId}) {
            continue;  // Engines put such ids where an image or a sound goes.
        }
        if (vocabulary == nullptr) {
            lines.push(static_cast<Symbol>(id));
        } else {
            lines.push_utf8(vocabulary->piece(static_cast<Symbol>(id)).value_or(""));
        }
    }
}

}  // namespace

void for_each_line(Prompt& prompt, Alphabet alphabet, const Vocabulary* vocabulary,
                   const std::function<void(Symbols)>& visit) {
    prompt.lend([&](const Prompt::Content& content) {
        const auto* ids = std::get_if<Prompt::Ids>(&content);
        const bool is_raw = ids != nullptr && vocabulary == nullptr;
        if (is_raw != (alphabet == Alphabet::token_ids)) {
            return;
        }
        LineSplitter lines(alphabet, visit);
        if (ids != nullptr) {
            std::visit([&](auto values) { push_ids(values, vocabulary, lines); }, *ids);
        } else if (const auto* text = std::get_if<TextView>(&content)) {
            std::visit([&](auto codes) { lines.push_all(codes); }, *text);
        } else {
            lines.push_utf8(std::get<std::string_view>(content));
        }
        lines.finish();
    });
}

}  // namespace spinguard
