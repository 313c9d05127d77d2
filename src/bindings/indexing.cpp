// Tensor.__getitem__ and __setitem__. Integers, slices and None make a view; tensors then index that view.
#include "rush/api/indexing.h"

#include "bindings/integers.h"
#include "bindings/python.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/views.h"
#include "rush/core/thread_state.h"
#include "rush/ops/indexing.h"
#include "rush/ops/view_layouts.h"

namespace rush::python {
namespace {

/// One of the comma-separated parts of a subscript.
struct Item {
  enum class Kind : uint8_t { Integer, Slice, NewAxis, Ellipsis, Flag, Tensor };

  /// How many of the indexed tensor's dimensions it uses up.
  int64_t dims() const {
    if (kind == Kind::Tensor) return is_mask(tensor) ? tensor.dim() : 1;
    return kind <= Kind::Slice ? 1 : 0;
  }
  bool is_whole_slice() const { return start == 0 && stop == PY_SSIZE_T_MAX && step == 1; }

  Kind kind;
  Py_ssize_t start = 0;  // Also the value of an integer or a flag.
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  Tensor tensor;
};

Item integer_item(PyObject* object) {
  const Py_ssize_t value = PyNumber_AsSsize_t(object, PyExc_ValueError);
  if (value == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  return {Item::Kind::Integer, value};
}

Item slice_item(PyObject* object) {
  Item item{Item::Kind::Slice};
  if (PySlice_Unpack(object, &item.start, &item.stop, &item.step) != 0) nb::raise_python_error();
  return item;
}

/// An integer or bool tensor without dimensions acts as the Python number would.
Item tensor_item(Tensor tensor) {
  const bool may_be_batched = tensor.is_python_subclass() && (thread_state.forced & keys::kBatching) != 0;
  if (tensor.dim() > 0 || !is_integer_or_bool(tensor.dtype()) || tensor.is_meta() || may_be_batched) {
    return {.kind = Item::Kind::Tensor, .tensor = std::move(tensor)};
  }
  const int64_t value = rush::item(tensor).to_int();
  return {is_mask(tensor) ? Item::Kind::Flag : Item::Kind::Integer, value};
}

Item parse_item(PyObject* object) {
  if (PyLong_CheckExact(object)) return integer_item(object);
  if (PySlice_Check(object)) return slice_item(object);
  if (object == Py_None) return {Item::Kind::NewAxis};
  if (object == Py_Ellipsis) return {Item::Kind::Ellipsis};
  if (is_tensor(object)) return tensor_item(tensor_of(object));
  if (PySequence_Check(object) != 0 && !is_text(object)) {
    const Tensor data = is_numpy_array(object) ? tensor_from_array(object, false) : tensor_from_data(object);
    // The copy keeps later changes to an array from the backward pass.
    return tensor_item(_to_copy(data, is_mask(data) ? data.dtype() : DType::Int64));
  }
  const std::optional<Scalar> number = as_number(object);
  if (number && number->is_bool()) return {Item::Kind::Flag, number->to_int()};
  if (PyIndex_Check(object) != 0) return integer_item(object);
  fail<ErrorKind::Index>(
      "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables are valid indices (got {})",
      type_name(object));
}

/// Old programs write x[[rows, columns]] for x[rows, columns]. PyTorch tells that from x[[0, 2]] by what is inside.
bool stands_for_tuple(PyObject* object) {
  constexpr Py_ssize_t kLongest = 31;
  if (!PyList_Check(object) || PyList_GET_SIZE(object) > kLongest) return false;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(object); ++i) {
    PyObject* item = PyList_GET_ITEM(object, i);
    if (is_tensor(item) || PySequence_Check(item) != 0 || PySlice_Check(item) || item == Py_None ||
        item == Py_Ellipsis) {
      warn(
          "Using a non-tuple sequence for multidimensional indexing is deprecated; use x[tuple(seq)] instead of "
          "x[seq]");
      return true;
    }
  }
  return false;
}

/// A subscript, applied as far as views go.
class Subscript {
 public:
  Subscript(const Tensor& self, PyObject* index) : view_(self) {
    const nb::object converted = stands_for_tuple(index) ? owned(PyList_AsTuple(index)) : nb::object();
    if (converted.is_valid()) index = converted.ptr();
    SmallVector<Item, 6> items;
    if (PyTuple_Check(index)) {
      for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(index); ++i) items.push_back(parse_item(PyTuple_GET_ITEM(index, i)));
    } else {
      items.push_back(parse_item(index));
    }

    unnamed_dims_ = self.dim();
    for (const Item& item : items) unnamed_dims_ -= item.dims();
    if (unnamed_dims_ < 0) reject_too_many(self, items);
    for (const Item& item : items) apply(item);
  }

  /// It is the indexed tensor itself if no item changed anything.
  const Tensor& view() const { return view_; }
  /// What remains to index the view with, if anything.
  TensorSpan indices() const { return indices_; }

 private:
  [[noreturn]] static void reject_too_many(const Tensor& self, Span<Item> items) {
    const bool is_alone = self.dim() == 0 && items.size() == 1;
    check<ErrorKind::Index>(!is_alone || items[0].kind != Item::Kind::Integer,
                            "invalid index of a 0-dim tensor. Use `tensor.item()` to convert it to a number");
    check<ErrorKind::Index>(!is_alone || items[0].kind != Item::Kind::Slice,
                            "slice() cannot be applied to a 0-dim tensor.");
    fail<ErrorKind::Index>("too many indices for tensor of dimension {}", self.dim());
  }

  void apply(const Item& item) {
    switch (item.kind) {
      case Item::Kind::Integer: {
        const int64_t size = view_.size(dim_);
        check<ErrorKind::Index>(item.start >= -size && item.start < size,
                                "index {} is out of bounds for dimension {} with size {}", item.start, source_dim_,
                                size);
        view_ = select(view_, dim_, item.start);
        break;
      }
      case Item::Kind::Slice:
        if (!item.is_whole_slice()) view_ = slice(view_, dim_, item.start, item.stop, item.step);
        ++dim_;
        break;
      case Item::Kind::NewAxis: view_ = unsqueeze(view_, dim_++); break;
      case Item::Kind::Ellipsis:
        source_dim_ += unnamed_dims_;
        dim_ += std::exchange(unnamed_dims_, 0);
        break;
      case Item::Kind::Flag:
        // True takes the one element of a new dimension, and False takes none.
        view_ = unsqueeze(view_, dim_);
        add_index(zeros({item.start != 0 ? 1 : 0}, {DType::Int64, kCPU}), 1);
        break;
      case Item::Kind::Tensor: add_index(item.tensor, item.dims());
    }
    source_dim_ += item.dims();
  }

  void add_index(Tensor index, int64_t dims) {
    indices_.resize(indices_.size() + dim_ - covered_dims_);
    indices_.push_back(std::move(index));
    dim_ += dims;
    covered_dims_ = dim_;
  }

  Tensor view_;
  TensorList indices_;
  int64_t dim_ = 0;           // The next dimension of the view.
  int64_t source_dim_ = 0;    // The same one in the indexed tensor.
  int64_t covered_dims_ = 0;  // The view's dimensions that `indices_` accounts for.
  int64_t unnamed_dims_ = 0;  // Those that an ellipsis stands for.
};

bool read_bound(PyObject* object, int64_t& bound) { return object == Py_None || read_small_integer(object, bound); }

/// Applies a subscript of integers and forward slices, which is most of them, in one step. Undefined for any other,
/// for one that is wrong, and if a layer wants to see the steps.
Tensor try_basic_subscript(const Tensor& self, PyObject* index) {
  const bool is_tuple = PyTuple_CheckExact(index);
  PyObject* const* items = is_tuple ? &PyTuple_GET_ITEM(index, 0) : &index;
  const int64_t count = is_tuple ? PyTuple_GET_SIZE(index) : 1;
  if (count > self.dim() || !has_plain_views(self)) return {};
  Layout layout = self.layout();
  for (int64_t i = 0, dim = 0; i < count; ++i) {
    int64_t start = 0;
    if (read_small_integer(items[i], start)) {
      if (start < -layout.sizes[dim] || start >= layout.sizes[dim]) return {};
      select_layout(layout, dim, start);
      continue;
    }
    if (!PySlice_Check(items[i])) return {};
    const auto& slice = *reinterpret_cast<PySliceObject*>(items[i]);
    int64_t stop = INT64_MAX;
    int64_t step = 1;
    if (!read_bound(slice.start, start) || !read_bound(slice.stop, stop) || !read_bound(slice.step, step) ||
        step <= 0) {
      return {};
    }
    if (start != 0 || stop != INT64_MAX || step != 1) slice_layout(layout, dim, start, stop, step);
    ++dim;
  }
  return plain_view(self, std::move(layout));
}

/// The element that assigning `number` stores. As in PyTorch, the narrow floats overflow instead of raising.
Scalar as_element(const Scalar& number, DType dtype) {
  if (!is_floating(dtype) || itemsize(dtype) >= 4 || number.is_complex()) return number;
  uint16_t element = 0;
  number.store(&element, dtype);
  return Scalar::load(&element, dtype);
}

Tensor tensor_to_assign(PyObject* value, const Tensor& target) {
  if (is_tensor(value)) return tensor_of(value);
  if (PySequence_Check(value) == 0 || is_text(value)) {
    fail<ErrorKind::Type>("can't assign a {} to a torch.{}Tensor", type_name(value), target.dtype());
  }
  return tensor_from_data(value, target.dtype(), target.device());
}

/// Leading dimensions of size one never keep a value from fitting.
Tensor without_leading_ones(const Tensor& value, int64_t kept_dims) {
  int64_t count = 0;
  while (count < value.dim() - kept_dims && value.size(count) == 1) ++count;
  return count == 0 ? value : rush::view(value, value.sizes().drop_first(count));
}

void assign_to_view(const Tensor& view, PyObject* value) {
  if (const std::optional<Scalar> number = is_tensor(value) ? std::nullopt : as_number(value)) {
    fill_(view, as_element(*number, view.dtype()));
    return;
  }
  const Tensor source = without_leading_ones(tensor_to_assign(value, view), view.dim());
  // expand() says which sizes do not fit.
  copy_(view, can_broadcast_to(source.sizes(), view.sizes()) ? source : expand(source, view.sizes()));
}

void assign_to_indexed(const Tensor& view, TensorSpan indices, PyObject* value) {
  const std::optional<Scalar> number = is_tensor(value) ? std::nullopt : as_number(value);
  index_put_(view, indices,
             number ? full(IntSpan(), as_element(*number, view.dtype()), {view.dtype(), kCPU})
                    : without_leading_ones(tensor_to_assign(value, view), 0));
}

}  // namespace

PyObject* tensor_getitem(PyObject* self, PyObject* index) {
  return guarded([&] {
    const Tensor& tensor = tensor_of(self);
    if (Tensor view = try_basic_subscript(tensor, index); view.defined()) return wrap(std::move(view));
    const Subscript subscript(tensor, index);
    if (!subscript.indices().empty()) return wrap(rush::index(subscript.view(), subscript.indices()));
    return wrap(subscript.view().is_same(tensor) ? alias(tensor) : subscript.view());
  });
}

int tensor_setitem(PyObject* self, PyObject* index, PyObject* value) {
  return guarded([&] {
    check<ErrorKind::Type>(value != nullptr, "Tensor does not support deleting items");
    const Subscript subscript(tensor_of(self), index);
    if (subscript.indices().empty()) {
      assign_to_view(subscript.view(), value);
    } else {
      assign_to_indexed(subscript.view(), subscript.indices(), value);
    }
    return 0;
  });
}

}  // namespace rush::python
