// What the judge sees of a message, for bench/train.py and for the tests.
#include "../signals/measurements.hpp"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <vector>

#include "../signals/periodic.hpp"
#include "bindings.hpp"

namespace spinguard::bindings {
namespace {

py::tuple measure(const py::array_t<Symbol, py::array::c_style>& array, bool raw_ids) {
    const Alphabet alphabet = raw_ids ? Alphabet::token_ids : Alphabet::text;
    const auto rulebook = rulebook_from(py::none());
    const Rules& rules = rulebook->of(alphabet);
    const py::ssize_t windows = array.size() / Window::kSize;
    py::array_t<std::int16_t> inputs({windows, py::ssize_t{Measurements::kInputs}});
    py::array_t<bool> plainly_new(windows);
    py::array_t<bool> in_run(windows);

    std::vector<std::uint8_t> memory(History::bytes_for(rules.history));
    History history(memory.data(), rules.history);
    Window window;
    Measurements measurements;
    Lookahead nothing;
    for (py::ssize_t i = 0; i < windows; ++i) {
        const std::span<const Symbol> symbols(array.data() + (i * Window::kSize), Window::kSize);
        history.append(symbols);
        window.append(symbols, alphabet);
        measurements.read(window, nothing);
        window.advance();
        std::copy_n(measurements.inputs().begin(), Measurements::kInputs, inputs.mutable_data(i));
        plainly_new.mutable_at(i) = measurements.plainly_new();
        in_run.mutable_at(i) = Periodic::is_following_a_run(history, rules);
    }
    return py::make_tuple(inputs, plainly_new, in_run);
}

}  // namespace

void bind_measurements(py::module_& module) {
    module.def("measure", &measure, py::arg("symbols"), py::arg("raw_ids"),
               "For each whole window: the model's inputs, whether it is plainly new, and whether it ends in a run.");
}

}  // namespace spinguard::bindings
