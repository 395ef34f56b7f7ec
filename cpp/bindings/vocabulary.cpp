#include <pybind11/pybind11.h>

#include <vector>

#include "bindings.hpp"
#include "convert.hpp"

namespace spinguard::bindings {
namespace {

// Guards share the table and not the Python object, so they can let go of it without the GIL.
struct PyVocabulary : Bound {
    std::shared_ptr<const Vocabulary> table;
};

PyVocabulary make_vocabulary(py::handle pieces) {
    if (Chunk::is_immutable(pieces) || PyDict_Check(pieces.ptr()) || !py::isinstance<py::iterable>(pieces)) {
        refuse_type("pieces", "a sequence of bytes, one for each token id", pieces);
    }
    const auto items = py::reinterpret_borrow<py::tuple>(own(PySequence_Tuple(pieces.ptr())));
    std::vector<Vocabulary::Piece> views;
    views.reserve(items.size());
    for (const py::handle item : items) {
        if (!item.is_none() && !PyBytes_Check(item.ptr())) {
            refuse_type("pieces[" + std::to_string(views.size()) + "]", "bytes or None", item);
        }
        views.push_back(item.is_none() ? Vocabulary::Piece()
                                       : std::string_view(py::reinterpret_borrow<py::bytes>(item)));
    }
    return {{}, std::make_shared<const Vocabulary>(views)};
}

py::object piece_of(const PyVocabulary& self, py::handle id) {
    const std::int64_t index = integer_from(id, "a token id").value_or(-1);
    if (index < 0 || std::cmp_greater_equal(index, self.table->size())) {
        throw py::index_error("the vocabulary has " + std::to_string(self.table->size()) + " ids, and not " +
                              brief(id));
    }
    const auto piece = self.table->piece(static_cast<Symbol>(index));
    return piece ? py::object(py::bytes(*piece)) : py::none();
}

}  // namespace

std::shared_ptr<const Vocabulary> vocabulary_from(py::handle vocabulary) {
    if (vocabulary.is_none()) {
        return nullptr;
    }
    if (!py::isinstance<PyVocabulary>(vocabulary)) {
        refuse_type("vocabulary", "a Vocabulary or None", vocabulary);
    }
    return vocabulary.cast<const PyVocabulary&>().table;
}

void bind_vocabulary(const py::module_& module) {
    py::class_<PyVocabulary>(module, "Vocabulary", "The bytes of each token id. Immutable, and shared by all guards.")
        .def(py::init(&make_vocabulary), py::arg("pieces"))
        .def_static(
            "from_tokenizer",
            [](py::handle tokenizer) {
                return make_vocabulary(py::module_::import("spinguard.tokenizers").attr("pieces_of")(tokenizer));
            },
            py::arg("tokenizer"), "The vocabulary of a tokenizers, transformers or tiktoken tokenizer.")
        .def("__len__", [](const PyVocabulary& self) { return self.table->size(); })
        .def("__getitem__", &piece_of)
        .def("__reduce__", [](py::handle self) {
            return py::make_tuple(py::type::of(self), py::make_tuple(own(PySequence_List(self.ptr()))));
        });
}

}  // namespace spinguard::bindings
