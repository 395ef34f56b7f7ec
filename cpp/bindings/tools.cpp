#include <pybind11/pybind11.h>

#include <cstring>
#include <string_view>
#include <type_traits>

#include "../tools/call_memory.hpp"
#include "../tools/noise.hpp"
#include "bindings.hpp"

namespace spinguard::bindings {
namespace {

// No method gives up the GIL, and no content of the tables is invalid, so threads can at worst blur a verdict.
struct BoundMemory : Bound {
    tools::CallMemory memory;
};
static_assert(std::is_trivially_copyable_v<tools::CallMemory>);

py::tuple read(BoundMemory& self, const py::bytes& call, const py::bytes& result) {
    const tools::Reading reading = self.memory.read(call, result);
    return py::make_tuple(reading.facts, reading.new_share, reading.call, reading.gist, reading.outline);
}

py::bytes save(const BoundMemory& self) { return {reinterpret_cast<const char*>(&self.memory), sizeof self.memory}; }

BoundMemory load(const py::bytes& state) {
    const std::string_view bytes = state;
    BoundMemory self;
    if (bytes.size() != sizeof self.memory) {
        throw py::value_error("this tool guard was pickled by another version of spinguard");
    }
    std::memcpy(static_cast<void*>(&self.memory), bytes.data(), bytes.size());
    return self;
}

}  // namespace

void bind_tools(const py::module_& module) {
    py::class_<BoundMemory>(module, "CallMemory", py::is_final(), "Checksums of an agent's calls and their results.")
        .def(py::init())
        .def("read", &read, py::arg("call"), py::arg("result"), py::pos_only())
        .def_static(
            "digest", [](const py::bytes& text) { return tools::digest(text); }, py::arg("text"), py::pos_only())
        .def_static(
            "without_noise", [](const py::bytes& text) { return py::bytes(tools::without_noise(text)); },
            py::arg("text"), py::pos_only())
        .def(py::pickle(&save, &load));
}

}  // namespace spinguard::bindings
