#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "../support/simd.hpp"
#include "bindings.hpp"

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
    bindings::bind_pattern(module);
    bindings::refuse_pickling(module.attr("Config"));  // Its subclass spinguard.Config pickles.
    module.def("vector_paths", &simd::paths, "The vector paths that this CPU can run, narrowest first.");
    module.def("use_vector_path", &simd::use, pybind11::arg("name"), "Switch the process to a vector path, for tests.");
}
