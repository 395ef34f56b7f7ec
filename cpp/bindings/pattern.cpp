// Matches an event, as bytes, parsed JSON or an SDK object, against the one before it (wire/template.py).
#include <array>
#include <new>

#include "../wire/frame_template.hpp"
#include "bindings.hpp"

namespace spinguard::bindings {
namespace {

bool is_equal(PyObject* first, PyObject* second) {
    if (first == second) {
        return true;
    }
    if (Py_TYPE(first) != Py_TYPE(second)) {
        return false;
    }
    return PyUnicode_CheckExact(first) ? PyUnicode_Compare(first, second) == 0
                                       : py::handle(first).equal(py::handle(second));
}

class Matcher {
public:
    // A pattern is as deep as the event that it was learnt from, which Python has bounded.
    // NOLINTBEGIN(misc-no-recursion)
    bool matches(PyObject* pattern, PyObject* value) {
        if (pattern == Py_NotImplemented) {
            return takes_text(value);
        }
        if (pattern == value || pattern == Py_Ellipsis) {
            return true;
        }
        if (PyDict_CheckExact(pattern)) {
            return matches_dict(pattern, value);
        }
        if (PyList_CheckExact(pattern)) {
            return matches_list(pattern, value);
        }
        if (PyTuple_CheckExact(pattern)) {
            return matches_object(pattern, value);
        }
        return is_equal(pattern, value);
    }

    [[nodiscard]] py::object text() const { return text_ ? text_ : py::none(); }

private:
    bool matches_dict(PyObject* pattern, PyObject* value) {
        if (!PyDict_CheckExact(value) || PyDict_Size(pattern) != PyDict_Size(value)) {
            return false;
        }
        PyObject* key = nullptr;
        PyObject* expected = nullptr;
        PyObject* found_key = nullptr;
        PyObject* found = nullptr;
        // A server writes the keys of like events in one order, and walking both dicts is faster than looking each up.
        for (Py_ssize_t position = 0, found_at = 0; PyDict_Next(pattern, &position, &key, &expected) != 0;) {
            if (PyDict_Next(value, &found_at, &found_key, &found) == 0) {
                return false;
            }
            if (key == found_key && expected == found) {
                continue;
            }
            const auto item = py::reinterpret_borrow<py::object>(found);
            if (!is_equal(key, found_key) || !matches(expected, item.ptr())) {
                return false;
            }
        }
        return true;
    }

    bool matches_list(PyObject* pattern, PyObject* value) {
        if (!PyList_CheckExact(value) || PyList_Size(pattern) != PyList_Size(value)) {
            return false;
        }
        for (Py_ssize_t index = 0; index < PyList_Size(pattern); ++index) {
            if (!matches(PyList_GetItem(pattern, index), own(PySequence_GetItem(value, index)).ptr())) {
                return false;
            }
        }
        return true;
    }

    // The pattern is the object's type, then the name and the pattern of each attribute.
    bool matches_object(PyObject* pattern, PyObject* value) {
        const Py_ssize_t size = PyTuple_Size(pattern);
        if (size % 2 == 0 || !py::type::handle_of(value).is(py::handle(PyTuple_GetItem(pattern, 0)))) {
            return false;
        }
        for (Py_ssize_t index = 1; index < size; index += 2) {
            const py::object attribute = own(PyObject_GenericGetAttr(value, PyTuple_GetItem(pattern, index)));
            if (!matches(PyTuple_GetItem(pattern, index + 1), attribute.ptr())) {
                return false;
            }
        }
        return true;
    }
    // NOLINTEND(misc-no-recursion)

    // Some servers send the same text under two names.
    bool takes_text(PyObject* value) {
        if (!PyUnicode_CheckExact(value)) {
            return false;
        }
        if (!text_) {
            text_ = py::reinterpret_borrow<py::object>(value);
            return true;
        }
        return is_equal(text_.ptr(), value);
    }

    py::object text_;
};

// These run for each event, so they use CPython's own calling convention.
PyObject* text_in(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
    if (count != 2) {
        PyErr_SetString(PyExc_TypeError, "text_in takes a pattern and an event");
        return nullptr;
    }
    try {
        Matcher matcher;
        // NOLINTNEXTLINE(cppcoreguidelines-pro-bounds-pointer-arithmetic)
        return (matcher.matches(arguments[0], arguments[1]) ? matcher.text() : py::none()).release().ptr();
    } catch (const py::error_already_set&) {
        return py::none().release().ptr();  // Reading the event in full meets the same error, and reports it.
    }
}

std::string_view view_of(PyObject* bytes) {
    return {PyBytes_AS_STRING(bytes), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes))};
}

PyObject* text_in_frame(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
    if (count != 2 || !PyBytes_Check(arguments[0]) || !PyBytes_Check(arguments[1])) {
        PyErr_SetString(PyExc_TypeError, "text_in_frame takes a template and a frame, both as bytes");
        return nullptr;
    }
    try {
        std::string buffer;
        if (const auto text = wire::text_in_frame(view_of(arguments[0]), view_of(arguments[1]), buffer)) {
            if (PyObject* decoded =
                    PyUnicode_DecodeUTF8(text->data(), static_cast<Py_ssize_t>(text->size()), nullptr)) {
                return decoded;
            }
            PyErr_Clear();  // Reading the event in full deals with bytes that are not UTF-8.
        }
        return py::none().release().ptr();
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
}

PyMethodDef fast_call(const char* name, PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t),
                      const char* doc) {
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), METH_FASTCALL, doc};
}

}  // namespace

void bind_pattern(const py::module_& module) {
    static std::array definitions{
        fast_call("text_in", text_in, "text_in(pattern, event, /)\n--\n\nThe text of an event that fits the pattern."),
        fast_call("text_in_frame", text_in_frame,
                  "text_in_frame(template, frame, /)\n--\n\nThe text of a frame that fits the template."),
    };
    for (PyMethodDef& definition : definitions) {
        module.attr(definition.ml_name) = own(PyCFunction_New(&definition, nullptr));
    }
}

}  // namespace spinguard::bindings
