#include "../pool.hpp"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <mutex>

#include "bindings.hpp"
#include "convert.hpp"
#include "exclusive.hpp"
#include "prompt.hpp"

namespace spinguard::bindings {
namespace {

Slot slot_from(py::handle value) {
    const auto slot = integer_from(value, "slot");
    if (!slot) {
        throw py::value_error("slot " + brief(value) + " is not open in this pool");
    }
    return *slot;
}

std::span<const Slot> slots_for(const Integers& slots, const char* name, std::size_t count) {
    const auto* view = std::get_if<std::span<const Slot>>(&slots.view());
    if (view == nullptr) {
        throw py::type_error("slots must be int64, not int32");
    }
    if (view->size() != count) {
        throw py::value_error("slots and " + std::string(name) + " must have one length, not " +
                              std::to_string(view->size()) + " and " + std::to_string(count));
    }
    return *view;
}

py::object verdict_of(const Guard& guard) {
    return guard.fired() ? py::cast(*guard.detection(), py::return_value_policy::copy) : py::none();
}

class GuardPool : Bound {
public:
    GuardPool(py::handle config, py::handle vocabulary) : pool_(rulebook_from(config), vocabulary_from(vocabulary)) {
        py::dtype::of<Slot>();  // Loads NumPy now, and not in the middle of the first step.
    }

    void for_each_guard(const auto& visit) const { pool_.for_each_guard(visit); }

    Slot open(py::handle config, py::handle prompt_value) {
        auto rulebook = config.is_none() ? nullptr : rulebook_from(config);
        auto prompt = prompt_from(prompt_value);
        const std::scoped_lock lock(exclusive_);
        return pool_.open(std::move(rulebook), std::move(prompt));
    }

    void close(py::handle value) {
        const Slot slot = slot_from(value);
        py::object prompt;  // Outlives the lock, because letting go of it can run any Python code.
        const std::scoped_lock lock(exclusive_);
        prompt = py::reinterpret_borrow<py::object>(prompt_object_of(pool_.guard(slot)));
        pool_.close(slot);
    }

    py::array_t<Slot> feed_tokens(py::handle slot_values, py::handle id_values) {
        const Integers all_slots(slot_values, "slots");
        const Integers ids(id_values, "ids");
        const auto slots = slots_for(all_slots, "ids", ids.size());
        return step(slots.size() * kCharactersPerToken,
                    [&] { return std::visit([&](auto view) { return pool_.feed_tokens(slots, view); }, ids.view()); });
    }

    py::array_t<Slot> feed(py::handle slot_values, py::handle chunk_values) {
        if (Chunk::is_immutable(chunk_values) || PySequence_Check(chunk_values.ptr()) == 0) {
            refuse_type("chunks", "a sequence with one str or bytes for each slot", chunk_values);
        }
        const Integers all_slots(slot_values, "slots");
        // Our own references keep the chunks alive while the GIL is released.
        const auto items = py::reinterpret_borrow<py::tuple>(own(PySequence_Tuple(chunk_values.ptr())));
        const auto slots = slots_for(all_slots, "chunks", items.size());
        std::vector<py::object> copies;
        std::vector<Chunk> chunks;
        chunks.reserve(items.size());
        std::size_t size = 0;
        for (const py::handle item : items) {
            size += chunks
                        .emplace_back(
                            Chunk::is_immutable(item) ? item : py::handle(copies.emplace_back(Chunk::immutable(item))))
                        .size();
        }
        return step(size, [&] {
            return pool_.feed_text(slots, [&](Guard& guard, std::size_t i) { chunks[i].feed_to(guard); });
        });
    }

    py::object detection(py::handle value) {
        const Slot slot = slot_from(value);
        const std::scoped_lock lock(exclusive_);
        return verdict_of(pool_.guard(slot));
    }

    py::object finish(py::handle value) {
        const Slot slot = slot_from(value);
        const std::scoped_lock lock(exclusive_);
        return verdict_of(pool_.finish(slot));
    }

    std::size_t size() {
        const std::scoped_lock lock(exclusive_);
        return pool_.size();
    }

    std::size_t nbytes() {
        const std::scoped_lock lock(exclusive_);
        return pool_.bytes();
    }

private:
    template <class Feed>
    py::array_t<Slot> step(std::size_t size, const Feed& feed) {
        const std::scoped_lock lock(exclusive_);
        const std::vector<Slot> fired = without_gil_if_large(size, feed);
        return py::array_t<Slot>(std::ssize(fired), fired.data());
    }

    Exclusive exclusive_;
    Pool pool_;
};

}  // namespace

void bind_pool(const py::module_& module) {
    py::class_<GuardPool> type(module, "GuardPool", "Watches many streams, with one call for each step of an engine.",
                               holds_prompts<GuardPool>());
    type.def(py::init<py::handle, py::handle>(), py::arg("config") = py::none(), py::arg("vocabulary") = py::none())
        .def("open", &GuardPool::open, py::arg("config") = py::none(), py::arg("prompt") = py::none(),
             "Start a stream, and return its slot.")
        .def("close", &GuardPool::close, py::arg("slot"), "Free a stream. Its slot is never valid again.")
        .def("feed_tokens", &GuardPool::feed_tokens, py::arg("slots"), py::arg("ids"),
             "Give ids[i] to slots[i]. Returns the slots that fired now.")
        .def("feed", &GuardPool::feed, py::arg("slots"), py::arg("chunks"),
             "Give chunks[i] to slots[i]. Returns the slots that fired now.")
        .def("detection", &GuardPool::detection, py::arg("slot"), "The slot's Detection, or None.")
        .def("finish", &GuardPool::finish, py::arg("slot"), "End the slot's message and judge what is still pending.")
        .def("__len__", &GuardPool::size)
        .def("__bool__", [](const GuardPool&) { return true; })
        .def_property_readonly("nbytes", &GuardPool::nbytes, "The memory that the open streams hold.");
}

}  // namespace spinguard::bindings
