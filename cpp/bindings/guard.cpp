// StreamGuard. pybind11's dispatch costs more than a token may, so the per-token methods use CPython's own calling
// convention, and do themselves what pybind11 would: find the instance, and translate exceptions.
#include "../guard.hpp"

#include <pybind11/pybind11.h>

#include <mutex>

#include "../text/token_id.hpp"
#include "bindings.hpp"
#include "convert.hpp"
#include "exclusive.hpp"
#include "prompt.hpp"

namespace spinguard::bindings {
namespace {

// Aligned, so that what every token reads is one cache line.
class alignas(kCacheLine) StreamGuard : Bound {
public:
    StreamGuard(py::handle config, py::handle vocabulary, py::handle prompt)
        : guard_(rulebook_from(config), vocabulary_from(vocabulary)) {
        guard_.set_prompt(prompt_from(prompt));
    }

    void for_each_guard(const auto& visit) const { visit(guard_); }

    py::object feed(py::handle chunk) {
        if (!Chunk::is_immutable(chunk)) [[unlikely]] {
            return feed_immutable(Chunk::immutable(chunk));
        }
        return feed_immutable(chunk);
    }

    py::object feed_token(py::handle value) {
        const Symbol id = token_id_from(value);
        const std::scoped_lock lock(exclusive_);
        guard_.feed_token(id);
        return verdict();
    }

    py::object feed_tokens(py::handle values) {
        const Integers ids(values, "ids");
        const std::scoped_lock lock(exclusive_);
        without_gil_if_large(ids.size() * kCharactersPerToken,
                             [&] { std::visit([&](auto view) { guard_.feed_tokens(view); }, ids.view()); });
        return verdict();
    }

    py::object finish() {
        const std::scoped_lock lock(exclusive_);
        guard_.finish();
        return verdict();
    }

    void reset() {
        const std::scoped_lock lock(exclusive_);
        guard_.reset();
        latched_ = {};
    }

    py::object detection() {
        const std::scoped_lock lock(exclusive_);
        return verdict();
    }

    Offset position() {
        const std::scoped_lock lock(exclusive_);
        return guard_.position();
    }

    std::size_t nbytes() {
        const std::scoped_lock lock(exclusive_);
        return guard_.bytes();
    }

private:
    py::object feed_immutable(py::handle text) {
        const Chunk chunk(text);
        const std::scoped_lock lock(exclusive_);
        without_gil_if_large(chunk.size(), [&] { chunk.feed_to(guard_); });
        return verdict();
    }

    py::object verdict() { return guard_.fired() ? latch() : py::none(); }

    py::object latch() {
        if (!latched_) {
            latched_ = py::cast(*guard_.detection(), py::return_value_policy::copy);
        }
        return latched_;
    }

    Exclusive exclusive_;
    Guard guard_;
    py::object latched_;
};

// The method descriptor has checked the type of `self`. With one native base, the instance points to its value.
StreamGuard& instance_of(PyObject* self) {
    const auto* instance = reinterpret_cast<py::detail::instance*>(self);
    if (instance->simple_layout && instance->simple_holder_constructed) [[likely]] {
        return *static_cast<StreamGuard*>(instance->simple_value_holder[0]);
    }
    return py::handle(self).cast<StreamGuard&>();
}

template <py::object (StreamGuard::*Method)(py::handle)>
PyObject* call(PyObject* self, PyObject* argument) {
    try {
        return (instance_of(self).*Method)(argument).release().ptr();
#ifdef __GLIBCXX__
    } catch (abi::__forced_unwind&) {  // How CPython ends a daemon thread that wants the GIL back at exit.
        throw;
#endif
    } catch (...) {
        py::detail::try_translate_exceptions();
        return nullptr;
    }
}

std::array<PyMethodDef, 3> per_token_methods{{
    {"feed", call<&StreamGuard::feed>, METH_O,
     "feed($self, chunk, /)\n--\n\nTake a str, or UTF-8 bytes cut anywhere. Returns the Detection, or None."},
    {"feed_token", call<&StreamGuard::feed_token>, METH_O,
     "feed_token($self, id, /)\n--\n\nTake one token id. Returns the Detection, or None."},
    {"feed_tokens", call<&StreamGuard::feed_tokens>, METH_O,
     "feed_tokens($self, ids, /)\n--\n\nTake a list, or an int32 or int64 array. Returns the Detection, or None."},
}};

}  // namespace

void bind_guard(const py::module_& module) {
    py::class_<StreamGuard> type(module, "StreamGuard", "Watches one message for a loop.",
                                 holds_prompts<StreamGuard>());
    type.def(py::init<py::handle, py::handle, py::handle>(), py::arg("config") = py::none(),
             py::arg("vocabulary") = py::none(), py::arg("prompt") = py::none())
        .def("finish", &StreamGuard::finish, "End the message and judge what is still pending.")
        .def("reset", &StreamGuard::reset, "Start a new answer to the same prompt.")
        .def_property_readonly("detection", &StreamGuard::detection, "The latched Detection, or None.")
        .def_property_readonly("position", &StreamGuard::position, "Symbols read, up to the end of a detection.")
        .def_property_readonly("nbytes", &StreamGuard::nbytes, "The memory that this stream holds.");
    for (PyMethodDef& method : per_token_methods) {
        type.attr(method.ml_name) = own(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &method));
    }
}

}  // namespace spinguard::bindings
