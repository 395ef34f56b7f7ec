// Python values as the core's inputs, read in place, and back.
#pragma once

#include <pybind11/pybind11.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "../guard.hpp"
#include "../text/view.hpp"
#include "bindings.hpp"

namespace spinguard::bindings {

// An int, or an object with __index__, but no bool. Empty if it does not fit.
std::optional<std::int64_t> integer_from(py::handle value, std::string_view name);
Symbol token_id_from(py::handle value);

// pybind11's own conversions go through UTF-32, which has no lone surrogates.
std::u32string code_points_from(py::handle text, std::string_view name);
py::object str_from(const std::u32string& code_points);

// A repr that is short enough for an error message.
std::string brief(py::handle value);

// The position of the str `value` among `names`.
std::size_t choice_from(py::handle value, std::string_view name, std::span<const std::string_view> names);

// The contents of a str or a bytes. It needs no GIL, and is valid while the object lives.
class Chunk {
public:
    static bool is_immutable(py::handle chunk) { return PyUnicode_Check(chunk.ptr()) || PyBytes_Check(chunk.ptr()); }
    // `chunk` itself if it is immutable, else a copy of a bytearray or a memoryview as bytes.
    static py::object immutable(py::handle chunk);

    explicit Chunk(py::handle chunk) {
        PyObject* const object = chunk.ptr();
        if (PyUnicode_Check(object)) {
#if PY_VERSION_HEX < 0x030C0000
            if (PyUnicode_READY(object) != 0) {
                throw py::error_already_set();
            }
#endif
            data_ = PyUnicode_DATA(object);
            size_ = static_cast<std::size_t>(PyUnicode_GET_LENGTH(object));
            width_ = PyUnicode_KIND(object);
        } else {
            data_ = PyBytes_AS_STRING(object);
            size_ = static_cast<std::size_t>(PyBytes_GET_SIZE(object));
        }
    }

    [[nodiscard]] std::size_t size() const { return size_; }

    [[nodiscard]] bool is_text() const { return width_ != 0; }
    // Of a str.
    [[nodiscard]] TextView text() const {
        if (width_ == sizeof(Py_UCS1)) {
            return std::span(static_cast<const Py_UCS1*>(data_), size_);
        }
        if (width_ == sizeof(Py_UCS2)) {
            return std::span(static_cast<const Py_UCS2*>(data_), size_);
        }
        return std::span(static_cast<const Py_UCS4*>(data_), size_);
    }
    // Of a bytes.
    [[nodiscard]] std::string_view utf8() const { return {static_cast<const char*>(data_), size_}; }

    void feed_to(Guard& guard) const {
        if (width_ == sizeof(Py_UCS1)) {
            guard.feed_text(std::span(static_cast<const Py_UCS1*>(data_), size_));
        } else if (width_ == sizeof(Py_UCS2)) {
            guard.feed_text(std::span(static_cast<const Py_UCS2*>(data_), size_));
        } else if (width_ == sizeof(Py_UCS4)) {
            guard.feed_text(std::span(static_cast<const Py_UCS4*>(data_), size_));
        } else {
            guard.feed_utf8(utf8());
        }
    }

private:
    const void* data_;
    std::size_t size_;
    // The bytes per character of a str, or 0 for UTF-8.
    unsigned width_ = 0;
};

// A one-dimensional int32 or int64 array, in place if it is contiguous, or a copy of a list or tuple of ints.
class Integers {
public:
    using View = std::variant<std::span<const std::int32_t>, std::span<const std::int64_t>>;

    Integers(py::handle values, std::string_view name);
    ~Integers() { PyBuffer_Release(&buffer_); }
    Integers(const Integers&) = delete;
    Integers(Integers&&) = delete;
    Integers& operator=(const Integers&) = delete;
    Integers& operator=(Integers&&) = delete;

    [[nodiscard]] const View& view() const { return view_; }
    [[nodiscard]] std::size_t size() const {
        return std::visit([](auto values) { return values.size(); }, view_);
    }

private:
    Integers() = default;
    void copy_sequence(py::handle values, std::string_view name);
    template <class Integer>
    void view_buffer();

    Py_buffer buffer_{};
    std::vector<std::int64_t> copy_;
    View view_;
};

}  // namespace spinguard::bindings
