#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <type_traits>

#include "bindings.hpp"
#include "convert.hpp"

namespace spinguard::bindings {
namespace {

// Guards share the rulebook and not the Python object, so they can let go of it without the GIL.
struct PyConfig : Bound {
    std::shared_ptr<const Rulebook> rulebook;
};

template <class T>
std::string from_to(Range<T> range) {
    // A string stream would bring all of the C++ library's locales into the wheel.
    return py::str(std::is_integral_v<T> ? "from {} to {}" : "from {:g} to {:g}").format(range.least, range.most);
}

[[noreturn]] void refuse_value(const char* name, const std::string& allowed, py::handle value) {
    throw py::value_error(std::string(name) + " must be " + allowed + ", not " + brief(value));
}

void read(Sensitivity& field, const char* name, py::handle value) {
    field = static_cast<Sensitivity>(choice_from(value, name, kSensitivityNames));
}

void read(bool& field, const char* name, py::handle value) {
    if (!PyBool_Check(value.ptr())) {
        refuse_type(name, "True or False", value);
    }
    field = value.cast<bool>();
}

void read(Offset& field, const char* name, py::handle value, Range<Offset> range) {
    if (PyBool_Check(value.ptr()) || PyIndex_Check(value.ptr()) == 0) {
        refuse_type(name, "an int " + from_to(range), value);
    }
    const auto integer = integer_from(value, name);
    if (!integer || *integer < range.least || *integer > range.most) {
        refuse_value(name, from_to(range), value);
    }
    field = *integer;
}

void read(std::optional<Offset>& field, const char* name, py::handle value, Range<Offset> range) {
    if (!value.is_none()) {
        read(field.emplace(), name, value, range);
    }
}

void read(double& field, const char* name, py::handle value, Range<double> range) {
    if (PyBool_Check(value.ptr()) || (!PyFloat_Check(value.ptr()) && !PyLong_Check(value.ptr()))) {
        refuse_type(name, "a number " + from_to(range), value);
    }
    if (!(value >= py::float_(range.least) && value <= py::float_(range.most))) {
        refuse_value(name, from_to(range), value);
    }
    field = value.cast<double>();
}

void read(std::u32string& field, const char* name, py::handle value, Range<std::size_t> range) {
    if (PyUnicode_Check(value.ptr()) && py::len(value) > range.most) {
        refuse_value(name, from_to(range) + " characters long", value);
    }
    field = code_points_from(value, name);
}

py::object to_python(Sensitivity value) { return py::str(kSensitivityNames.at(static_cast<std::size_t>(value))); }
py::object to_python(const std::u32string& value) { return str_from(value); }
py::object to_python(const auto& value) { return py::cast(value); }

py::tuple field_names() {
    py::list names;
    for_each_field([&](const char* name, auto...) { names.append(name); });
    return {names};
}

PyConfig make_config(const py::kwargs& fields) {
    Config config;
    std::size_t known = 0;
    for_each_field([&](const char* name, auto member, auto... range) {
        if (fields.contains(name)) {
            read(config.*member, name, fields[name], range...);
            ++known;
        }
    });
    if (known < fields.size()) {
        const py::tuple names = field_names();
        for (const auto& [name, value] : fields) {
            if (!names.contains(name)) {
                throw py::type_error("Config has no field " + brief(name) + "; its fields are " +
                                     py::str(", ").attr("join")(names).cast<std::string>());
            }
        }
    }
    return {{}, std::make_shared<const Rulebook>(config)};
}

}  // namespace

std::shared_ptr<const Rulebook> rulebook_from(py::handle config) {
    if (config.is_none()) {
        static const auto kDefaults = std::make_shared<const Rulebook>(Config{});
        return kDefaults;
    }
    if (!py::isinstance<PyConfig>(config)) {
        refuse_type("config", "a Config or None", config);
    }
    return config.cast<const PyConfig&>().rulebook;
}

void bind_config(const py::module_& module) {
    py::class_<PyConfig> type(module, "Config", "The validated fields behind spinguard.Config.");
    type.def(py::init(&make_config));
    type.attr("FIELDS") = field_names();
    for_each_field([&](const char* name, auto member, auto...) {
        type.def_property_readonly(name, [member](const PyConfig& self) {
            return to_python(self.rulebook->of(Alphabet::text).config.*member);
        });
    });
}

}  // namespace spinguard::bindings
