#include "../detection.hpp"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings.hpp"
#include "convert.hpp"

namespace spinguard::bindings {
namespace {

py::str kind_of(const Detection& detection) { return {kKindNames.at(static_cast<std::size_t>(detection.kind))}; }

Detection make_detection(py::handle kind, Offset start, Offset end, std::optional<Offset> period,
                         std::optional<Offset> repeats, py::handle unit) {
    if (start < 0 || end < start) {
        throw py::value_error("start must be from 0 to end (" + std::to_string(end) + "), not " +
                              std::to_string(start));
    }
    if (period.value_or(0) < 0 || repeats.value_or(0) < 0) {
        throw py::value_error("period and repeats must be None, or 0 or more");
    }
    return {.kind = static_cast<Kind>(choice_from(kind, "kind", kKindNames)),
            .start = start,
            .end = end,
            .period = period,
            .repeats = repeats,
            .unit = code_points_from(unit, "unit").substr(0, kMaxSample)};
}

Offset loop_start(const Detection& self) {
    return self.start + (self.kind == Kind::periodic ? std::min(self.period.value_or(0), self.end - self.start) : 0);
}

py::dict to_dict(const Detection& self) {
    using namespace py::literals;
    return py::dict("kind"_a = kind_of(self), "start"_a = self.start, "end"_a = self.end, "period"_a = self.period,
                    "repeats"_a = self.repeats, "unit"_a = str_from(self.unit));
}

py::tuple to_tuple(const Detection& self) { return {to_dict(self).attr("values")()}; }

PyObject* repr(PyObject* self, PyObject* /*unused*/) {
    try {
        const py::str form("Detection(kind={!r}, start={}, end={}, period={}, repeats={}, unit={!r})");
        return form.format(*to_tuple(py::handle(self).cast<const Detection&>())).release().ptr();
    } catch (const std::exception&) {
        py::detail::try_translate_exceptions();
        return nullptr;
    }
}

// pprint hashes a type's __repr__, and pybind11's own methods cannot be hashed.
PyMethodDef repr_method{"__repr__", repr, METH_NOARGS, nullptr};

}  // namespace

void bind_detection(const py::module_& module) {
    py::class_<Detection>(module, "Detection", py::is_final(), "A loop: its kind, where it lies, and a sample of it.")
        .def(py::init(&make_detection), py::arg("kind"), py::arg("start"), py::arg("end"),
             py::arg("period") = py::none(), py::arg("repeats") = py::none(), py::arg("unit") = "")
        .def_property_readonly("kind", &kind_of)
        .def_readonly("start", &Detection::start)
        .def_readonly("end", &Detection::end)
        .def_readonly("period", &Detection::period)
        .def_readonly("repeats", &Detection::repeats)
        .def_property_readonly("unit", [](const Detection& self) { return str_from(self.unit); })
        .def_property_readonly("loop_start", &loop_start, "Where to cut, to keep the text before the repeats.")
        .def("to_dict", &to_dict)
        .def(
            "__eq__", [](const Detection& self, const Detection& other) { return self == other; }, py::is_operator())
        .def("__hash__", [](const Detection& self) { return py::hash(to_tuple(self)); })
        .def("__reduce__",
             [](const Detection& self) { return py::make_tuple(py::type::of<Detection>(), to_tuple(self)); });
    const py::type type = py::type::of<Detection>();
    type.attr("__repr__") = own(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &repr_method));
}

}  // namespace spinguard::bindings
