// Types, graphs, nodes, values and blocks. rushlight/_ir/members.py adds the methods that can be said in terms of
// these.
#include "bindings/graphs.h"
#include "rush/graph/effects.h"
#include "rush/graph/text.h"

namespace rush::python {
namespace {

using ir::Block;
using ir::Graph;
using ir::Type;
using BlockArgument = Living<Block>;
using NodeArgument = Living<ir::Node>;
using ValueArgument = Living<ir::Value>;

constexpr const char* kTypeClasses[] = {
    "AnyType",    "NoneType",      "BoolType",       "IntType",    "FloatType",        "ComplexType",  "NumberType",
    "StringType", "DeviceObjType", "ScalarTypeType", "LayoutType", "MemoryFormatType", "FunctionType", "PyObjectType",
    "TensorType", "ListType",      "OptionalType",   "UnionType",  "TupleType",        "DictType",     "ClassType"};

template <class T>
T require(nb::handle object, const char* expected) {
  T result{};
  if (object.is_none() || !nb::try_cast(object, result)) {
    fail<ErrorKind::Type>("expected {}, but got {}", expected, type_name(object.ptr()));
  }
  return result;
}

ir::Value& value_of(nb::handle object) { return *require<ValueArgument>(object, "a Value"); }

ir::Values values_of(nb::handle objects) {
  ir::Values values;
  for (const nb::handle object : objects) values.push_back(&value_of(object));
  return values;
}

Dims ints_of(nb::handle objects) {
  Dims ints;
  for (const nb::handle object : objects) {
    ints.push_back(object.is_none() ? ir::TensorFacts::kUnknownSize : require<int64_t>(object, "an int"));
  }
  return ints;
}

template <class Part>
nb::list wrap_parts(Span<Part*> parts) {
  nb::list list;
  // Making an object may start a collection, and so any code.
  for (Part* part : SmallVector<Part*, 8>(parts)) list.append(wrap_part(part));
  return list;
}

template <class Part>
nb::object iterate(Span<Part*> parts) {
  return nb::iter(wrap_parts(parts));
}

nb::object wrap_dims(const std::optional<Dims>& dims, bool may_be_unknown) {
  if (!dims) return nb::none();
  nb::list list;
  for (const int64_t item : *dims) list.append(item < 0 && may_be_unknown ? nb::none() : nb::object(nb::int_(item)));
  return list;
}

template <class T>
nb::object wrap_optional(const std::optional<T>& value) {
  return value ? nb::cast(*value) : nb::none();
}

void make_type(Type* self, std::string_view kind, nb::handle contained, std::string name, nb::handle field_names) {
  int index = 0;
  while (index < std::ssize(kTypeClasses) && kind != kTypeClasses[index]) ++index;
  check<ErrorKind::Value>(index < std::ssize(kTypeClasses), "there is no kind of type '{}'", kind);
  std::vector<Type> parts;
  std::vector<std::string> fields;
  for (const nb::handle part : contained) parts.push_back(require<Type>(part, "a Type"));
  for (const nb::handle field : field_names) fields.push_back(require<std::string>(field, "a str"));
  new (self) Type(Type::make(static_cast<ir::TypeKind>(index), std::move(parts), std::move(name), std::move(fields)));
}

nb::dict facts_of(const Type& type) {
  const ir::TensorFacts& facts = type.facts();
  nb::dict dict;
  dict["dtype"] = wrap_optional(facts.dtype);
  dict["device"] = wrap_optional(facts.device);
  dict["requires_grad"] = wrap_optional(facts.requires_grad);
  dict["sizes"] = wrap_dims(facts.sizes, true);
  dict["strides"] = wrap_dims(facts.strides, false);
  return dict;
}

nb::object with_facts(const Type& /*type*/, const nb::dict& dict) {
  ir::TensorFacts facts;
  if (!dict["dtype"].is_none()) facts.dtype = require<DType>(dict["dtype"], "a dtype");
  if (!dict["device"].is_none()) facts.device = require<Device>(dict["device"], "a device");
  if (!dict["requires_grad"].is_none()) facts.requires_grad = require<bool>(dict["requires_grad"], "a bool");
  if (!dict["sizes"].is_none()) facts.sizes = ints_of(dict["sizes"]);
  if (!dict["strides"].is_none()) facts.strides = ints_of(dict["strides"]);
  return wrap_type(Type::tensor(facts));
}

void bind_type(nb::module_& module) {
  nb::class_<Type>(module, "Type")
      .def("__init__", make_type, nb::arg("kind"), nb::arg("contained") = nb::tuple(), nb::arg("name") = "",
           nb::arg("fields") = nb::tuple())
      .def("kind", [](const Type& self) { return kTypeClasses[static_cast<int>(self.kind())]; })
      .def("str", [](const Type& self) { return format("{}", self); })
      .def("__repr__", &Type::annotation)
      .def("__eq__", &Type::operator==, nb::is_operator())
      .def("isSubtypeOf", &Type::is_subtype_of)
      .def("containedTypes",
           [](const Type& self) {
             nb::list parts;
             for (const Type& part : self.parts()) parts.append(wrap_type(part));
             return parts;
           })
      .def("_name", &Type::name)
      .def("_fields",
           [](const Type& self) {
             nb::list fields;
             for (const std::string& field : self.fields()) fields.append(field);
             return fields;
           })
      .def("_facts", facts_of)
      .def("_with_facts", with_facts);
  module.def("parse_type", [](std::string_view text) { return wrap_type(ir::parse_type(text)); });
  module.def("unify", [](const Type& a, const Type& b) {
    const std::optional<Type> common = ir::unify(a, b);
    return common ? wrap_type(*common) : nb::none();
  });
}

void bind_value(nb::module_& module) {
  nb::class_<ir::Value>(module, "Value", nb::is_weak_referenceable())
      .def("type", [](ValueArgument self) { return wrap_type(self->type()); })
      .def("setType", [](ValueArgument self, const Type& type) { return wrap_part(&self->set_type(type)); })
      .def("unique", [](ValueArgument self) { return self->number(); })
      .def("offset", [](ValueArgument self) { return self->offset(); })
      .def("debugName", [](ValueArgument self) { return self->name(); })
      .def("debugNameBase", [](ValueArgument self) { return std::string(self->base_name()); })
      .def("setDebugName", [](ValueArgument self, std::string_view name) { return wrap_part(&self->set_name(name)); })
      .def("node", [](ValueArgument self) { return wrap_part(&self->node()); })
      .def("_uses",
           [](ValueArgument self) {
             nb::list uses;
             for (const auto [user, offset] : SmallVector<ir::Use, 8>(self->uses())) {
               uses.append(nb::make_tuple(wrap_part(user), offset));
             }
             return uses;
           })
      .def("replaceAllUsesWith", [](ValueArgument self, ValueArgument other) { self->replace_all_uses_with(*other); })
      .def("toIValue",
           [](ValueArgument self) { return self->constant() != nullptr ? from_datum(*self->constant()) : nb::none(); });
}

const ir::Schema* schema_of(const ir::Node& node) {
  return node.form() == ir::Form::Call ? ir::resolve(node).schema : nullptr;
}

void check_placed(const ir::Node& node, bool should_be_placed) {
  check((node.owner() != nullptr) == should_be_placed,
        should_be_placed ? "this {} is in no block yet; insert it" : "this {} is in a block already; move it",
        node.kind());
}

void place(NodeArgument node, NodeArgument other, bool goes_after, bool is_move) {
  check_placed(*node, is_move);
  goes_after ? node->place_after(*other) : node->place_before(*other);
}

nb::list attribute_names(NodeArgument self) {
  nb::list names;
  for (int64_t i = 0; i < self->attributes().size(); ++i) names.append(self->attributes()[i].name);
  return names;
}

nb::object location_of(NodeArgument self) {
  const Ref<ir::Location> from = self->location();
  if (!from) return nb::none();
  return nb::make_tuple(from->file, from->line, from->column, from->text);
}

void bind_node(nb::module_& module) {
  nb::class_<ir::Node>(module, "Node", nb::is_weak_referenceable())
      .def("__repr__", [](NodeArgument self) { return ir::to_text(*self); })
      .def("kind", [](NodeArgument self) { return self->kind(); })
      .def("schema",
           [](NodeArgument self) -> std::string {
             const ir::Schema* schema = schema_of(*self);
             return schema != nullptr ? schema->text : "(no schema)";
           })
      .def("matches", [](NodeArgument self,
                         std::string_view text) { return ir::matches(*self, ir::Schema::parse(std::string(text))); })
      .def("namedInput",
           [](NodeArgument self, std::string_view name) {
             const ir::Schema* schema = schema_of(*self);
             ir::Value* input = schema != nullptr ? ir::named_input(*self, *schema, name) : nullptr;
             check(input != nullptr, "{} has no input named '{}'", self->kind(), name);
             return wrap_part(input);
           })
      .def("hasSideEffects",
           [](NodeArgument self) {
             const ir::Effects effects = ir::effects_of(*self);
             return effects.is_seen || effects.uses_modes || effects.is_opaque || self->form() == ir::Form::SetAttr;
           })
      .def("isNondeterministic", [](NodeArgument self) { return ir::effects_of(*self).is_random; })
      .def("_written_inputs", [](NodeArgument self) { return ir::effects_of(*self).written_inputs; })
      .def("_shared_inputs", [](NodeArgument self) { return ir::effects_of(*self).shared_inputs; })
      .def("_location", location_of)
      .def("_copy_location", [](NodeArgument self, NodeArgument other) { self->set_location(other->location()); })
      .def("owningGraph", [](NodeArgument self) { return self->graph().shared_from_this(); })
      .def("owningBlock", [](NodeArgument self) { return wrap_part(self->owner()); })
      .def("prev", [](NodeArgument self) { return wrap_part(self->previous()); })
      .def("next", [](NodeArgument self) { return wrap_part(self->next()); })
      .def("isBefore", [](NodeArgument self, NodeArgument other) { return self->is_before(*other); })
      .def("inputs", [](NodeArgument self) { return iterate(self->inputs()); })
      .def("inputsAt", [](NodeArgument self, int64_t index) { return wrap_part(&self->input(index)); })
      .def("inputsSize", [](NodeArgument self) { return self->inputs().size(); })
      .def("insertInput",
           [](NodeArgument self, int64_t index, ValueArgument value) {
             self->insert_input(index, *value);
             return wrap_part(&*value);
           })
      .def("replaceInput",
           [](NodeArgument self, int64_t index, ValueArgument value) {
             ir::Value& old = self->input(index);
             self->replace_input(index, *value);
             return wrap_part(&old);
           })
      .def("removeInput", [](NodeArgument self, int64_t index) { self->remove_input(index); })
      .def("outputs", [](NodeArgument self) { return iterate(self->outputs()); })
      .def("outputsAt", [](NodeArgument self, int64_t index) { return wrap_part(&self->output(index)); })
      .def("outputsSize", [](NodeArgument self) { return self->outputs().size(); })
      .def("addOutput", [](NodeArgument self) { return wrap_part(&self->add_output()); })
      .def("eraseOutput", [](NodeArgument self, int64_t index) { self->erase_output(index); })
      .def("_permute_outputs", [](NodeArgument self, nb::handle order) { self->permute_outputs(ints_of(order)); })
      .def("blocks", [](NodeArgument self) { return iterate(self->blocks()); })
      .def("addBlock", [](NodeArgument self) { return wrap_part(&self->add_block()); })
      .def("eraseBlock", [](NodeArgument self, int64_t index) { self->erase_block(index); })
      .def("_place", place)
      .def("destroy", [](NodeArgument self) { self->destroy(); })
      .def("attributeNames", attribute_names)
      .def("ival", [](NodeArgument self, std::string_view name) { return from_datum(self->attribute(name)); })
      .def(
          "ival_",
          [](NodeArgument self, std::string_view name, nb::handle value) {
            return wrap_part(&self->set_attribute(name, to_datum(value)));
          },
          nb::arg("name"), nb::arg("value").none())
      .def("removeAttribute", [](NodeArgument self, std::string_view name) {
        self->remove_attribute(name);
        return wrap_part(self.part);
      });

  nb::class_<Block>(module, "Block", nb::is_weak_referenceable())
      .def("nodes", [](BlockArgument self) { return iterate<ir::Node>(self->nodes()); })
      .def("paramNode", [](BlockArgument self) { return wrap_part(&self->param_node()); })
      .def("returnNode", [](BlockArgument self) { return wrap_part(&self->return_node()); })
      .def("owningNode", [](BlockArgument self) { return wrap_part(self->owner()); })
      .def(
          "findAllNodes",
          [](BlockArgument self, std::string_view kind, bool recurse) {
            std::vector<ir::Node*> nodes = recurse ? self->all_nodes() : self->nodes();
            std::erase_if(nodes, [&](const ir::Node* node) { return node->kind() != kind; });
            return wrap_parts<ir::Node>(nodes);
          },
          nb::arg("kind"), nb::arg("recurse") = true);
}

nb::object insert_constant(Graph& self, nb::handle object, const Type* type) {
  const ir::Datum value = to_datum(object);
  // Anything could be held as a Python object, but then the graph could not be saved.
  check<ErrorKind::Type>(value.tag() != ir::Datum::Tag::HostObject || type != nullptr || as_generator(object.ptr()),
                         "a graph has no constants of type {}", type_name(object.ptr()));
  return wrap_part(&self.insert_constant(value, type != nullptr ? *type : std::optional<Type>()));
}

nb::object insert_call(Graph& self, std::string_view kind, nb::handle args, nb::handle kwargs, nb::handle overload) {
  const auto argument = [&](nb::handle object) {
    return &value_of(nb::isinstance<ir::Value>(object) ? object : insert_constant(self, object, nullptr));
  };
  ir::Values arguments;
  std::vector<ir::Keyword> keywords;
  for (const nb::handle object : args) arguments.push_back(argument(object));
  for (const nb::handle name : kwargs.is_none() ? nb::tuple() : kwargs) {
    keywords.push_back({require<std::string>(name, "a str"), argument(kwargs[name])});
  }
  std::optional<std::string_view> named;
  if (!overload.is_none()) named = utf8_of(overload.ptr());
  return wrap_part(&ir::insert_call(self, kind, arguments, keywords, named));
}

nb::object create_clone(Graph& self, NodeArgument node, nb::handle value_map) {
  // The map is asked first, because it may edit either graph.
  const std::shared_ptr<Graph> scratch = Graph::make();
  ir::Values outer;
  const ir::Node& copy = scratch->create_clone(*node, [&](ir::Value& value) -> ir::Value& {
    outer.push_back(&value);
    return scratch->block().param_node().add_output();
  });
  for (ir::Value*& value : outer) value = &value_of(value_map(wrap_part(value)));
  return wrap_part(&self.create_clone(copy, [&](ir::Value& input) -> ir::Value& { return *outer[input.offset()]; }));
}

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", nb::is_weak_referenceable())
      .def(nb::new_(&Graph::make))
      .def("copy", &Graph::copy)
      .def("lint", ir::verify)
      .def("block", [](const Graph& self) { return wrap_part(&self.block()); })
      .def(
          "str", [](const Graph& self, bool shows_locations) { return ir::to_text(self, {shows_locations}); },
          nb::arg("print_source_ranges") = true)
      .def("_create",
           [](Graph& self, std::string_view kind, nb::handle inputs, int64_t output_count) {
             return wrap_part(&self.create(kind, values_of(inputs), output_count));
           })
      .def("createClone", create_clone)
      .def("insertNode", [](Graph& self, NodeArgument node) { return wrap_part(&self.insert(*node)); })
      .def("insertPoint", [](const Graph& self) { return wrap_part(&self.insertion_point()); })
      .def("_set_insertion_point", [](Graph& self, NodeArgument node) { self.set_insertion_point(*node); })
      .def("insertConstant", insert_constant, nb::arg("value").none(), nb::arg("type").none() = nb::none())
      .def("insertGraph",
           [](Graph& self, const Graph& callee, nb::handle inputs) {
             return wrap_parts<ir::Value>(self.insert_graph(callee, values_of(inputs)));
           })
      .def("insert", insert_call, nb::arg("kind"), nb::arg("args"), nb::arg("kwargs").none() = nb::none(),
           nb::arg("overload").none() = nb::none())
      .def(
          "set_location",
          [](Graph& self, const std::string& file, int64_t line, int64_t column, const std::string& text) {
            self.current_location = make_ref<ir::Location>(file, line, column, text);
          },
          nb::arg("file"), nb::arg("line"), nb::arg("column") = 0, nb::arg("text") = "");
  module.def("parse_ir", ir::parse_graph, nb::arg("input"), nb::arg("parse_tensor_constants") = false);
  module.def("schemas", [](std::string_view kind) {
    nb::list texts;
    for (const ir::Schema& schema : ir::schemas_of(kind)) texts.append(schema.text);
    return texts;
  });
}

}  // namespace

nb::object wrap_type(const Type& type) {
  static PyObject* classes[std::size(kTypeClasses)] = {};
  const auto kind = static_cast<size_t>(type.kind());
  check(kind < std::size(kTypeClasses), "a schema's variable is not a type of its own");
  if (classes[kind] == nullptr) classes[kind] = package_attribute("_ir.types", kTypeClasses[kind]).release().ptr();
  nb::object object = nb::inst_alloc(classes[kind]);
  new (nb::inst_ptr<Type>(object)) Type(type);
  nb::inst_mark_ready(object);
  return object;
}

void bind_graph_editing(nb::module_& module) {
  bind_type(module);
  bind_value(module);
  bind_node(module);
  bind_graph(module);
}

}  // namespace rush::python
