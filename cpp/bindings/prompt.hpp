// The argument `prompt`: a reference to the caller's own object, which is not looked into until a guard appeals to it.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

#include "../guard.hpp"
#include "bindings.hpp"

namespace spinguard::bindings {

// Null for None. O(1). The result must be destroyed with the GIL held.
std::unique_ptr<Prompt> prompt_from(py::handle prompt);

// The object that a guard refers to, or null.
py::handle prompt_object_of(const Guard& guard);

// Shows the garbage collector the prompts of `Holder::for_each_guard`. A prompt function is often a method of the very
// object that owns the guard.
template <class Holder>
py::custom_type_setup holds_prompts() {
    return py::custom_type_setup([](PyHeapTypeObject* heap_type) {
        heap_type->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
        heap_type->ht_type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
            int status = visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), arg);
            const auto* instance = reinterpret_cast<py::detail::instance*>(self);
            if (instance->simple_layout && instance->simple_holder_constructed) {
                static_cast<const Holder*>(instance->simple_value_holder[0])->for_each_guard([&](const Guard& guard) {
                    const py::handle prompt = prompt_object_of(guard);
                    status = status == 0 && prompt ? visit(prompt.ptr(), arg) : status;
                });
            }
            return status;
        };
    });
}

}  // namespace spinguard::bindings
