import copy
import gc
import itertools
import pickle
import weakref

import numpy as np
import pytest

import rushlight as torch

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128".split()


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (True, "bool", ()),
        ([[1, 2], (3, True)], "int64", (2, 2)),
        ([1, 2.5], "float32", (2,)),
        ([1, 2j], "complex64", (2,)),
        ([], "float32", (0,)),
        ([[], []], "float32", (2, 0)),
        (range(3), "int64", (3,)),
        (np.float64(0.1), "float64", ()),
        ([np.int16(1), np.uint8(2)], "int16", (2,)),
        ([np.arange(2.0), np.ones(2)], "float64", (2, 2)),
        ([torch.tensor(1), torch.tensor([2.5])], "float32", (2,)),
    ],
)
def test_a_tensor_takes_its_dtype_and_shape_from_its_data(data, dtype, shape):
    tensor = torch.tensor(data)
    assert (tensor.dtype, tensor.shape) == (getattr(torch, dtype), shape)
    assert torch.tensor(tensor.tolist(), dtype=tensor.dtype).equal(tensor)


def endless_list():
    nested = []
    nested.append(nested)
    return nested


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (lambda: torch.tensor([[1, 2], [3]]), ValueError, "expected sequence of length 2 at dim 1"),
        (lambda: torch.tensor([[1], 2]), TypeError, "not a sequence"),
        (lambda: torch.tensor("text"), TypeError, "invalid data type"),
        (lambda: torch.tensor([None]), RuntimeError, "Could not infer dtype"),
        (lambda: torch.tensor(endless_list()), ValueError, "too many dimensions"),
        (lambda: torch.tensor([300], dtype=torch.uint8), RuntimeError, "without overflow"),
        (lambda: torch.ones(2) + torch.ones(3), RuntimeError, r"size of tensor a \(2\).*\(3\).*add"),
        (lambda: torch.ones(2) + "text", TypeError, "unsupported operand"),
        (lambda: torch.ones(2).size(1), IndexError, "Dimension out of range"),
        (lambda: torch.ones(2).transpose(0, "a"), TypeError, "'dim1'.*must be int, not str"),
        (lambda: torch.ones(2, colour=1), TypeError, "unexpected keyword argument 'colour'"),
        (lambda: torch.sum(), TypeError, "invalid combination of arguments"),
        (lambda: torch.ones(-1), RuntimeError, "negative dimension"),
        (lambda: torch.empty(2**40, 2**40), RuntimeError, "overflowed"),
        (lambda: torch.empty(2**58), RuntimeError, "can't allocate memory"),
        (lambda: torch.empty([1] * 65), RuntimeError, "at most 64 dimensions"),
        (lambda: torch.ones(1, dtype=torch.int32).add_(0.5), RuntimeError, "can't be cast"),
        (lambda: torch.argmax(torch.ones(2), out=torch.ones(())), RuntimeError, "out tensor to have dtype Long"),
        (lambda: torch.ones(1).add_(torch.ones(2)), RuntimeError, "doesn't match the broadcast shape"),
        (lambda: torch.ones(1).expand(2).add_(1), RuntimeError, "single memory location"),
        (lambda: torch.ones(2) + torch.ones(2, device="meta"), RuntimeError, "same device"),
        (lambda: torch.ones(1, device="meta").item(), RuntimeError, "meta"),
        (lambda: torch.ones(1, device="mps"), RuntimeError, "without a back end"),
        (lambda: torch.device("abacus"), RuntimeError, "device type"),
        (lambda: bool(torch.ones(2)), RuntimeError, "ambiguous"),
        (lambda: len(torch.tensor(1)), TypeError, "0-d"),
        (lambda: [0][torch.tensor(0.0)], TypeError, "integer tensors"),
        (lambda: torch.Tensor.add(1, "a"), TypeError, "invalid combination"),
    ],
)
def test_bad_input_raises_and_names_the_cause(call, error, phrase):
    with pytest.raises(error, match=phrase):
        call()


def test_promotion_agrees_with_pytorch(pytorch):
    def operands(library):
        tensors = [library.ones(shape, dtype=getattr(library, name)) for name in DTYPES for shape in [(), (1,)]]
        return [*tensors, True, 1, 1.0, 1j]

    def promotions(library):
        return [str(library.result_type(a, b)) for a, b in itertools.product(operands(library), repeat=2)]

    pairs = zip(promotions(torch), promotions(pytorch), strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1] and hasattr(torch, pair[1].removeprefix("torch."))] == []


def test_arguments_may_be_spelled_in_pytorchs_other_ways():
    x = torch.arange(6.0).view(2, 3)
    assert torch.sum(input=x, axis=np.int64(1), keepdims=True).tolist() == [[3.0], [12.0]]
    assert x.view(torch.tensor(3), 2).shape == x.view([3, 2]).shape == torch.zeros(size=(3, 2)).shape
    assert x.add(np.float32(1), alpha=torch.tensor(2))[0, 0] == 2 and torch.add(2, 3) == 5
    assert torch.ones(1, dtype=float, requires_grad=True).dtype == torch.float64
    assert x.to(x.long()).dtype == x.to("cpu", torch.int64, True).dtype == torch.int64 and x.to("cpu") is x


def test_a_float_argument_takes_an_int_of_any_width():
    x = torch.tensor(float("inf"), dtype=torch.float64)
    assert torch.nan_to_num(x, posinf=10**30).item() == 1e30
    with pytest.raises(OverflowError):
        torch.nan_to_num(x, posinf=10**400)


def test_an_unknown_keyword_is_named_even_if_it_is_none():
    with pytest.raises(TypeError, match="unexpected keyword argument 'generator'"):
        torch.neg(torch.ones(1), generator=None)


def test_several_results_are_a_named_tuple_and_can_go_to_out():
    x, values, indices = torch.tensor([[1.0, 3.0]]), torch.empty(0), torch.empty(0, dtype=torch.int64)
    result = torch.max(x, 1, out=(values, indices))
    assert isinstance(result, torch.return_types.max) and result.values is values and indices.tolist() == [1]
    assert pickle.loads(pickle.dumps(result)).indices.tolist() == [1]


def test_outputs_outlive_the_list_that_passed_them():
    outputs = [torch.empty(0), torch.empty(0, dtype=torch.int64)]

    class EmptyingIndex:
        def __index__(self):
            outputs.clear()
            return 0

    values, index = torch.max(torch.tensor([1.0, 3.0]), out=outputs, dim=EmptyingIndex())
    assert (values.item(), index.item()) == (3.0, 1)


def test_an_output_that_overlaps_an_input_gives_the_out_of_place_result():
    x = torch.arange(4000.0)
    expected = (x[1:] + x[:-1]).tolist()
    x[1:] += x[:-1]
    assert x[1:].tolist() == expected
    square = torch.arange(4.0).view(2, 2)
    assert torch.mm(square, square, out=square).tolist() == [[2.0, 3.0], [6.0, 11.0]]


def test_a_tensor_keeps_its_python_object_while_the_core_holds_it():
    base = torch.ones(2)
    base.note = "kept"
    reference, view = weakref.ref(base), base[0]
    del base
    gc.collect()
    assert view._base is reference() and view._base.note == "kept"
    del view
    assert reference() is None


def test_a_cycle_through_an_attribute_is_collected():
    base = torch.ones(2)
    base.row = base[0]
    reference = weakref.ref(base)
    del base
    gc.collect()
    assert reference() is None


def test_a_tensor_whose_storage_shrank_raises_when_it_is_read():
    x = torch.ones(1000)
    x.untyped_storage().resize_(4)
    with pytest.raises(RuntimeError, match="out of bounds for storage"):
        x + 1


def test_results_keep_the_memory_format():
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert x.stride() == (60, 1, 15, 3) == (x * 2).stride() == x.clone().stride() == (x + torch.ones(3, 1, 1)).stride()
    assert x.dim_order() == (0, 2, 3, 1)


def test_the_default_device_applies_to_factories_within_its_block():
    with torch.device("meta"):
        made = [torch.ones(1), torch.tensor([1.0]), torch.randn(1)]
        assert torch.ones(1, device="cpu").new_ones(1).is_cpu
    assert all(tensor.is_meta for tensor in made) and torch.ones(1).is_cpu


def test_sizes_stay_sizes():
    size = torch.ones(2, 3, 4).shape
    assert {type(value) for value in (size[1:], size + size, (1,) + size, size * 2)} == {torch.Size}  # noqa: RUF005
    assert (size.numel(), repr(size), size, hash(size)) == (24, "torch.Size([2, 3, 4])", (2, 3, 4), hash((2, 3, 4)))


@pytest.mark.parametrize(
    "value",
    [
        torch.float16,
        torch.device("cuda", 1),
        torch.Size([2]),
        torch.strided,
        torch.channels_last,
        torch.add,
        torch.Tensor.add,
    ],
    ids=str,
)
def test_values_survive_pickling_and_copying(value):
    assert pickle.loads(pickle.dumps(value)) == value == copy.deepcopy(value)


@pytest.mark.filterwarnings("ignore:This overload")
def test_numbers_may_come_before_the_tensors_that_they_scale():
    x, matrix = torch.tensor([1.0, 2.0]), torch.eye(2)
    with pytest.warns(UserWarning, match="pass alpha by keyword"):
        assert x.clone().add_(-2, x).tolist() == [-1, -2]
    assert torch.addcmul(x, 2, x, x).tolist() == [3, 10]
    assert torch.addmv(2, x, 3, matrix, x).tolist() == x.addmv(2, 3, matrix, x).tolist() == [5, 10]
    with pytest.raises(TypeError):
        x.add("2", x)


def test_older_methods_and_constructor_keywords_work():
    x = torch.tensor([1.0, 2.0])
    assert x.clone().map_(torch.tensor(3.0), max).tolist() == [3, 3]
    assert x.resize(2, 1).shape == torch.Tensor(size=(2, 1)).shape == x.new(size=(2, 1)).shape == (2, 1)
    assert torch.LongTensor(data=[1, 2]).tolist() == [1, 2]


def test_swapped_tensors_exchange_everything_but_their_identities():
    a, b = torch.nn.Parameter(torch.ones(2)), torch.arange(3)
    b.label = "b"
    torch.utils.swap_tensors(a, b)
    assert (type(a), a.tolist(), a.label) == (torch.Tensor, [0, 1, 2], "b")
    view = b[:1]
    assert type(b) is torch.nn.Parameter and view._base is b
    with pytest.raises(RuntimeError, match="still refers"):
        torch.utils.swap_tensors(a, view._base)


def test_a_weak_dictionary_tells_equal_tensors_apart_and_forgets_dead_ones():
    a, b = torch.ones(2), torch.ones(2)
    labels = torch.utils.weak.WeakIdKeyDictionary({a: "a", b: "b"})
    del a
    assert list(labels.values()) == ["b"] and b in labels


def test_to_refuses_an_unknown_keyword_even_if_it_is_none():
    assert torch.ones(1).to(dtype=None, device=None).tolist() == [1]
    with pytest.raises(TypeError, match="devise"):
        torch.ones(1).to(devise=None)


def test_a_count_of_bytes_past_64_bits_is_refused():
    with pytest.raises(RuntimeError, match="overflow"):
        _ = torch.ones(1, 2).expand(2**61, 2).nbytes
