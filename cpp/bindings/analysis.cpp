#include "../analysis/analysis.hpp"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <type_traits>
#include <utility>

#include "../analysis/breaks.hpp"
#include "bindings.hpp"
#include "convert.hpp"
#include "exclusive.hpp"
#include "prompt.hpp"

namespace spinguard::bindings {
namespace {

Chunk text_from(py::handle text) {
    if (!PyUnicode_Check(text.ptr())) {
        refuse_type("text", "a str", text);
    }
    return Chunk(text);
}

template <class Result>
Result judge(Result (*function)(TextView, Guard&), py::handle text, py::handle config, py::handle prompt) {
    const Chunk chunk = text_from(text);
    Guard guard(rulebook_from(config), nullptr);
    if (std::unique_ptr<Prompt> given = prompt_from(prompt)) {
        given->may_be_digested = std::is_same_v<Result, Analysis>;
        guard.set_prompt(std::move(given));
    }
    return without_gil_if_large(chunk.size(), [&] { return function(chunk.text(), guard); });
}

std::optional<Detection> detect(py::handle text, py::handle config, py::handle prompt) {
    return judge(first_loop, text, config, prompt);
}

py::object find_loops(py::handle text, py::handle config, py::handle prompt) {
    const Analysis analysis = judge(analyze, text, config, prompt);
    if (!analysis.first) {
        return py::none();
    }
    py::list cuts;
    for (const auto [start, end] : analysis.cuts) {
        cuts.append(py::make_tuple(start, end));
    }
    return py::make_tuple(analysis.first, analysis.loops, cuts, analysis.runs_to_end);
}

Offset end_before(py::handle text, const Detection& loop) {
    const auto copy = [&](auto codes) {
        return std::vector<Symbol>(codes.begin(), codes.begin() + std::min<Offset>(loop.end, std::ssize(codes)));
    };
    return end_before_repeats(std::visit(copy, text_from(text).text()), loop);
}

}  // namespace

void bind_analysis(py::module_& module) {
    module.def("detect", &detect, py::arg("text"), py::arg("config") = py::none(), py::arg("prompt") = py::none(),
               "The Detection at which a guard would have stopped this finished text, or None.");
    module.def("find_loops", &find_loops, py::arg("text"), py::arg("config"), py::arg("prompt"),
               "None, or the first Detection, all loops, what to cut for each, and whether the last runs to the end.");
    module.def("end_before_repeats", &end_before, py::arg("text"), py::arg("detection"),
               "The natural break at which the text before the repeats ends.");
}

}  // namespace spinguard::bindings
