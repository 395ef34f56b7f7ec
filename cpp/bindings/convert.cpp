#include "convert.hpp"

#include <algorithm>
#include <cstring>

#include "../text/token_id.hpp"

namespace spinguard::bindings {

std::optional<std::int64_t> integer_from(py::handle value, std::string_view name) {
    if (!PyLong_CheckExact(value.ptr()) && (PyBool_Check(value.ptr()) || PyIndex_Check(value.ptr()) == 0)) {
        refuse_type(name, "an int", value);
    }
    int overflow = 0;
    const std::int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (integer == -1 && PyErr_Occurred() != nullptr) {
        throw py::error_already_set();
    }
    return overflow == 0 ? std::optional(integer) : std::nullopt;
}

Symbol token_id_from(py::handle value) {
    const auto id = integer_from(value, "a token id");
    if (!id) {
        refuse_token_id(brief(value));
    }
    return checked_token_id(*id);
}

std::u32string code_points_from(py::handle text, std::string_view name) {
    if (!PyUnicode_Check(text.ptr())) {
        refuse_type(name, "a str", text);
    }
    std::u32string code_points;
    for (Py_ssize_t i = 0; i < PyUnicode_GetLength(text.ptr()); ++i) {
        code_points += static_cast<char32_t>(PyUnicode_ReadChar(text.ptr(), i));
    }
    return code_points;
}

py::object str_from(const std::u32string& code_points) {
    return own(PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, code_points.data(), std::ssize(code_points)));
}

std::string brief(py::handle value) { return own(PyUnicode_FromFormat("%.60A", value.ptr())).cast<std::string>(); }

std::size_t choice_from(py::handle value, std::string_view name, std::span<const std::string_view> names) {
    std::string allowed;
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (PyUnicode_Check(value.ptr()) && value.equal(py::str(names[i]))) {
            return i;
        }
        allowed += (i == 0 ? "one of '" : ", '") + std::string(names[i]) + "'";
    }
    if (!PyUnicode_Check(value.ptr())) {
        refuse_type(name, allowed, value);
    }
    throw py::value_error(std::string(name) + " must be " + allowed + ", not " + brief(value));
}

py::object Chunk::immutable(py::handle chunk) {
    if (is_immutable(chunk)) {
        return py::reinterpret_borrow<py::object>(chunk);
    }
    if (!PyByteArray_Check(chunk.ptr()) && !PyMemoryView_Check(chunk.ptr())) {
        refuse_type("a chunk", "a str or UTF-8 bytes", chunk);
    }
    return own(PyBytes_FromObject(chunk.ptr()));
}

// Delegating makes the destructor release the buffer if the body throws.
Integers::Integers(py::handle values, std::string_view name) : Integers() {
    if (PyList_Check(values.ptr()) || PyTuple_Check(values.ptr()) || PyRange_Check(values.ptr())) {
        copy_sequence(values, name);
        return;
    }
    constexpr std::string_view kAllowed = "a list of ints or a one-dimensional int32 or int64 array";
    if (PyObject_GetBuffer(values.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
        PyErr_Clear();
        refuse_type(name, kAllowed, values);
    }
    std::string_view format = buffer_.format == nullptr ? "B" : buffer_.format;
    format.remove_prefix(std::min(format.size(), format.find_first_not_of("@=<")));
    if (format != "i" && format != "l" && format != "q") {
        const auto dtype = py::str(py::getattr(values, "dtype", py::str(Py_TYPE(values.ptr())->tp_name)));
        throw py::type_error(std::string(name) + " must be " + std::string(kAllowed) + ", not " + std::string(dtype));
    }
    if (buffer_.ndim != 1) {
        throw py::value_error(std::string(name) + " must have one dimension, not " + std::to_string(buffer_.ndim));
    }
    if (buffer_.itemsize == sizeof(std::int32_t)) {
        view_buffer<std::int32_t>();
    } else {
        view_buffer<std::int64_t>();
    }
}

void Integers::copy_sequence(py::handle values, std::string_view name) {
    // A tuple cannot change under us, whatever __index__ or another thread does.
    const auto items = py::reinterpret_borrow<py::tuple>(own(PySequence_Tuple(values.ptr())));
    const std::string each = "each of " + std::string(name);
    copy_.reserve(items.size());
    for (const py::handle item : items) {
        const auto integer = integer_from(item, each);
        if (!integer) {
            throw py::value_error(each + " must fit in 64 bits, not " + brief(item));
        }
        copy_.push_back(*integer);
    }
    view_ = std::span<const std::int64_t>(copy_);
}

template <class Integer>
void Integers::view_buffer() {
    const auto size = static_cast<std::size_t>(buffer_.len / buffer_.itemsize);
    if (PyBuffer_IsContiguous(&buffer_, 'C') != 0 &&
        reinterpret_cast<std::uintptr_t>(buffer_.buf) % alignof(Integer) == 0) {
        view_ = std::span(static_cast<const Integer*>(buffer_.buf), size);
        return;
    }
    const Py_ssize_t stride = buffer_.strides != nullptr ? *buffer_.strides : buffer_.itemsize;
    copy_.reserve(size);
    for (std::size_t i = 0; i < size; ++i) {
        Integer integer = 0;
        std::memcpy(&integer, static_cast<const char*>(buffer_.buf) + (static_cast<Py_ssize_t>(i) * stride),
                    sizeof integer);
        copy_.push_back(integer);
    }
    view_ = std::span<const std::int64_t>(copy_);
}

}  // namespace spinguard::bindings
