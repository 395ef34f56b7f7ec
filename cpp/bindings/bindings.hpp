// The bindings convert and forward.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "../detection.hpp"
#include "../rules.hpp"
#include "../text/vocabulary.hpp"

namespace spinguard::bindings {

namespace py = pybind11;

// The base of every class that Python sees, Detection aside.
struct Bound {};

void bind_config(const py::module_& module);
void bind_detection(const py::module_& module);
void bind_vocabulary(const py::module_& module);
void bind_guard(const py::module_& module);
void bind_pool(const py::module_& module);
void bind_analysis(py::module_& module);
void bind_tools(const py::module_& module);
void bind_measurements(py::module_& module);
void bind_pattern(const py::module_& module);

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

// For an instance whose __init__ has not run, pybind11 would hand out raw memory.
template <class T>
class pybind11::detail::type_caster<
    T, std::enable_if_t<std::is_base_of_v<spinguard::bindings::Bound, T> || std::is_same_v<T, spinguard::Detection>>>
    : public type_caster_base<T> {
public:
    bool load(handle source, bool convert) {
        if (PyObject_TypeCheck(source.ptr(), this->typeinfo->type) == 0) {
            return false;
        }
        if (!reinterpret_cast<instance*>(source.ptr())->get_value_and_holder(this->typeinfo).holder_constructed()) {
            throw type_error(std::string(this->typeinfo->type->tp_name) + ".__init__ has not been called");
        }
        return type_caster_base<T>::load(source, convert);
    }
};
