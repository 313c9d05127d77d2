// The class Generator, and the default generators.
#include "rush/core/generator.h"

#include "bindings/python.h"

namespace rush::python {
namespace {

uint64_t seed_of(nb::handle seed) {
  const std::optional<Scalar> number = as_number(owned(PyNumber_Index(seed.ptr())).ptr());
  return number.value_or(0).integer_bits();
}

void construct(Generator* self, nb::handle device) {
  const std::optional<Device> place = device.is_none() ? kCPU : as_device(device.ptr());
  if (!place) {
    fail<ErrorKind::Type>("Generator(): argument 'device' must be torch.device, not {}", type_name(device.ptr()));
  }
  check(place->is_cpu() || place->type == DeviceType::CUDA, "there is no random number generator for device '{}'",
        *place);
  new (self) Generator(Generator::kDefaultSeed, place->is_cpu() ? kCPU : *place);
}

/// The bytes of the state hold the seed and the offset too.
void restore(Generator& self, const nb::tuple& pickled) {
  check<ErrorKind::Type>(pickled.size() == 3 && is_tensor(PyTuple_GET_ITEM(pickled.ptr(), 2)),
                         "a pickled Generator is a seed, an offset and a Tensor with its state");
  self.set_state(tensor_of(PyTuple_GET_ITEM(pickled.ptr(), 2)));
}

void bind(nb::module_& module) {
  nb::class_<Generator>(module, "Generator", nb::is_weak_referenceable())
      .def("__init__", construct, nb::arg("device").none() = nb::none())
      .def_prop_ro("device", &Generator::device)
      .def("get_offset", &Generator::offset)
      .def("set_offset",
           [](nb::pointer_and_handle<Generator> self, uint64_t offset) {
             self.p->set_offset(offset);
             return nb::borrow(self.h);
           })
      .def("manual_seed",
           [](nb::pointer_and_handle<Generator> self, nb::handle seed) {
             self.p->manual_seed(seed_of(seed));
             return nb::borrow(self.h);
           })
      .def("seed", &Generator::seed)
      .def("initial_seed", &Generator::initial_seed)
      .def("get_state", &Generator::state)
      .def("clone_state",
           [](const Generator& self) {
             nb::object copy = nb::type<Generator>()(self.device());
             nb::inst_ptr<Generator>(copy)->set_state(self.state());
             return copy;
           })
      .def("set_state",
           [](nb::pointer_and_handle<Generator> self, const Tensor& state) {
             self.p->set_state(state);
             return nb::borrow(self.h);
           })
      .def("__reduce__",
           [](const Generator& self) {  // As in PyTorch's files.
             const nb::object offset = self.device().is_cpu() ? nb::none() : nb::cast(self.offset());
             return nb::make_tuple(nb::type<Generator>(), nb::make_tuple(self.device()),
                                   nb::make_tuple(self.initial_seed(), offset, self.state()));
           })
      .def("_restore", restore);
  // Under its real name, nanobind would take this for a constructor.
  nb::type<Generator>().attr("__setstate__") = nb::type<Generator>().attr("_restore");
  module.attr("default_generator") = nb::cast(default_generator(), nb::rv_policy::reference);
  module.def("_seed_gpus", [](nb::handle seed) { seed_gpus(seed_of(seed)); });
}

const Binding binding(bind);

}  // namespace

Generator* as_generator(PyObject* object) {
  return nb::isinstance<Generator>(object) && nb::inst_ready(object) ? nb::inst_ptr<Generator>(object) : nullptr;
}

}  // namespace rush::python
