#include "prompt.hpp"

#include <optional>
#include <utility>

#include "convert.hpp"
#include "exclusive.hpp"

namespace spinguard::bindings {
namespace {

bool is_bytes_like(py::handle value) {
    return Chunk::is_immutable(value) || PyByteArray_Check(value.ptr()) || PyMemoryView_Check(value.ptr());
}

// Of a list it checks only the first item, which tells ids from messages.
void check_content(py::handle value) {
    if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
        if (py::len(value) > 0) {
            integer_from(value[py::int_(0)], "each item of a prompt that is a list");
        }
    } else if (!is_bytes_like(value) && !PyRange_Check(value.ptr())) {
        if (PyObject_CheckBuffer(value.ptr()) == 0) {
            refuse_type("prompt", "a str, UTF-8 bytes, token ids, a function that returns one of those, or None",
                        value);
        }
        const Integers checked(value, "prompt");
    }
}

class PyPrompt final : public Prompt {
public:
    explicit PyPrompt(py::handle source) : source_(py::reinterpret_borrow<py::object>(source)) {}

    [[nodiscard]] py::handle source() const { return source_; }

    void lend(const std::function<void(const Content&)>& read) override {
        const py::gil_scoped_acquire gil;
        std::optional<Integers> ids;
        if (Chunk::is_immutable(source_) || load(ids)) {
            const std::optional<Chunk> chunk = ids ? std::nullopt : std::optional(Chunk(source_));
            const auto text = [&] { return chunk->is_text() ? Content(chunk->text()) : Content(chunk->utf8()); };
            const Content content = ids ? Content(ids->view()) : text();
            without_gil_if_large(ids ? ids->size() * kCharactersPerToken : chunk->size(), [&] { read(content); });
        }
    }

private:
    // Leaves `source_` a str or bytes, or fills `ids`, and then returns true. A prompt that fails is reported and
    // dropped.
    bool load(std::optional<Integers>& ids) {
        if (source_.is_none()) {
            return false;
        }
        const py::object given = std::exchange(source_, py::none());
        const py::cpp_function convert([&] {
            const py::object value = PyCallable_Check(given.ptr()) != 0 ? given() : given;
            if (is_bytes_like(value)) {
                source_ = Chunk::immutable(value);
            } else if (!value.is_none()) {
                ids.emplace(value, "prompt");
                source_ = value;
            }
        });
        py::module_::import("spinguard.prompts").attr("_load_or_report")(convert);
        return !source_.is_none();
    }

    py::object source_;
};

}  // namespace

std::unique_ptr<Prompt> prompt_from(py::handle prompt) {
    if (prompt.is_none()) {
        return nullptr;
    }
    if (PyCallable_Check(prompt.ptr()) == 0) {
        check_content(prompt);
    }
    return std::make_unique<PyPrompt>(prompt);
}

py::handle prompt_object_of(const Guard& guard) {
    const auto* prompt = dynamic_cast<const PyPrompt*>(guard.prompt());
    return prompt != nullptr ? prompt->source() : py::handle();
}

}  // namespace spinguard::bindings
