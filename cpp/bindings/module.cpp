#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "../support/simd.hpp"
#include "bindings.hpp"

namespace spinguard::bindings {
namespace {

py::tuple reduce(py::handle self) {
    if (!py::hasattr(self, "__setstate__")) {
        throw py::type_error(std::string("cannot pickle or copy a ") + Py_TYPE(self.ptr())->tp_name);
    }
    return py::make_tuple(py::module_::import("copyreg").attr("__newobj__"), py::make_tuple(py::type::of(self)),
                          self.attr("__getstate__")());
}

// Gives a __reduce__ to every class that lacks one. Under protocols 0 and 1, pickle would otherwise instantiate
// pybind11's base class, which aborts the interpreter.
void complete_pickling(const py::module_& module) {
    for (const auto& [name, value] : py::dict(module.attr("__dict__"))) {
        if (py::isinstance<py::type>(value) && !value.attr("__dict__").contains("__reduce__")) {
            value.attr("__reduce__") = py::cpp_function(&reduce, py::name("__reduce__"), py::is_method(value));
        }
    }
}

}  // namespace
}  // namespace spinguard::bindings

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
    using namespace spinguard;
    module.doc() = "The native core of spinguard.";
    bindings::bind_config(module);
    bindings::bind_detection(module);
    bindings::bind_vocabulary(module);
    bindings::bind_guard(module);
    bindings::bind_pool(module);
    bindings::bind_analysis(module);
    bindings::bind_tools(module);
    bindings::bind_measurements(module);
    bindings::bind_pattern(module);
    module.def("vector_paths", &simd::paths, "The vector paths that this CPU can run, narrowest first.");
    module.def("use_vector_path", &simd::use, pybind11::arg("name"), "Switch the process to a vector path, for tests.");
    bindings::complete_pickling(module);
}
