// The bindings convert and forward. Every class uses pybind11's smart holder, which refuses an instance whose
// __init__ has not run.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <string>
#include <string_view>

#include "../rules.hpp"
#include "../vocabulary.hpp"

namespace spinguard::bindings {

namespace py = pybind11;

void bind_config(py::module_& module);
void bind_detection(py::module_& module);
void bind_vocabulary(py::module_& module);
void bind_guard(py::module_& module);
void bind_pool(py::module_& module);

// The arguments `config` and `vocabulary`, each of which may be None.
std::shared_ptr<const Rulebook> rulebook_from(py::handle config);
std::shared_ptr<const Vocabulary> vocabulary_from(py::handle vocabulary);

[[noreturn]] inline void refuse_type(std::string_view name, std::string_view allowed, py::handle value) {
    throw py::type_error(std::string(name) + " must be " + std::string(allowed) + ", not " +
                         Py_TYPE(value.ptr())->tp_name);
}

// Takes over the result of a C API call that returns null on an error.
inline py::object own(PyObject* object) {
    if (object == nullptr) {
        throw py::error_already_set();
    }
    return py::reinterpret_steal<py::object>(object);
}

}  // namespace spinguard::bindings
