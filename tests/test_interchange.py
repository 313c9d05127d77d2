"""NumPy, the buffer protocol and DLPack."""

import array
import gc
import weakref

import numpy as np
import pytest

import rushlight as torch
from rushlight.utils.dlpack import to_dlpack

every_dtype = pytest.mark.parametrize(
    "name",
    "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split(),
)
into_a_tensor = pytest.mark.parametrize("share", [torch.from_numpy, torch.from_dlpack, torch.asarray])
into_an_array = pytest.mark.parametrize("share", [torch.Tensor.numpy, np.from_dlpack, np.asarray])
VIEWS = [(), (slice(1, None), slice(None, None, 2)), (slice(None, None, -1), 1), (1, 2, ...), (slice(0, 0),)]


@every_dtype
@into_a_tensor
def test_an_array_of_any_layout_becomes_a_tensor_over_the_same_memory(name, share):
    for index in VIEWS:
        source = np.arange(12).reshape(4, 3).astype(name).T[index]
        tensor = share(source)
        assert (tensor.dtype, tensor.shape, tensor.tolist()) == (getattr(torch, name), source.shape, source.tolist())
        tensor.zero_()
        assert not source.any()


@every_dtype
@into_an_array
def test_a_tensor_becomes_an_array_over_the_same_memory(name, share):
    source = torch.arange(12).view(4, 3).to(getattr(torch, name)).T[1:, ::2]
    shared = share(source)
    assert (shared.dtype, shared.tolist()) == (np.dtype(name), source.tolist())
    source.zero_()
    assert not shared.any()


@into_an_array
def test_scalar_empty_and_reversed_tensors_become_arrays(share):
    assert share(torch.tensor(2.5)).shape == ()
    assert share(torch.empty(0, 3)).shape == (0, 3)
    assert share(torch.arange(3)[::-1]).tolist() == [2, 1, 0]


@into_a_tensor
def test_an_array_lives_exactly_as_long_as_a_tensor_needs_it(share):
    source = np.ones(3)
    watch = weakref.ref(source)
    view = share(source)[1:]
    del source
    assert watch() is not None
    del view
    gc.collect()
    assert watch() is None


@into_an_array
def test_exported_memory_cannot_move(share):
    tensor = torch.ones(2)
    shared = share(tensor)
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(10_000)
    tensor.data = torch.zeros(2)
    del tensor
    assert shared.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("source", "error", "cause"),
    [
        ([1.0], TypeError, r"expected np.ndarray \(got list\)"),
        (np.array(["a"]), TypeError, "can't convert np.ndarray of type"),
        (np.array([None]), TypeError, "can't convert np.ndarray of type numpy.object_"),
        (np.ones(2, ">f4"), ValueError, "byte order"),
        (np.zeros(2, "u1,f4")["f1"], ValueError, "multiple of the element byte size"),
    ],
)
def test_an_array_that_no_tensor_can_describe_is_refused(source, error, cause):
    with pytest.raises(error, match=cause):
        torch.from_numpy(source)


def test_numpy_refuses_what_an_array_cannot_hold_unless_forced():
    with pytest.raises(RuntimeError, match=r"Use tensor.detach\(\).numpy\(\)"):
        torch.ones(1, requires_grad=True).numpy()
    with pytest.raises(RuntimeError, match="conjugate bit"):
        torch.tensor([1j]).conj().numpy()
    with pytest.raises(TypeError, match="unsupported ScalarType BFloat16"):
        torch.ones(1, dtype=torch.bfloat16).numpy()
    with pytest.raises(TypeError, match="meta device"):
        torch.ones(1, device="meta").numpy()
    assert torch.tensor([1j], requires_grad=True).conj().numpy(force=True).tolist() == [-1j]


def test_numpy_functions_take_tensors():
    tensor = torch.tensor([1.0, 4.0])
    assert torch.equal(np.sqrt(tensor), torch.tensor([1.0, 2.0]))
    assert np.array(tensor, dtype=np.int8).tolist() == [1, 4]
    np.array(tensor).fill(0)
    assert tensor.tolist() == [1, 4]


def test_frombuffer_shares_and_pins_part_of_a_buffer():
    numbers = array.array("i", [1, 2, 3, 4])
    tensor = torch.frombuffer(numbers, dtype=torch.int32, offset=4, count=2).neg_()
    assert numbers.tolist() == [1, -2, -3, 4]
    with pytest.raises(BufferError):
        numbers.append(5)
    del tensor
    numbers.append(5)


@pytest.mark.parametrize(
    "options", [{"offset": 8}, {"offset": -1}, {"offset": 1}, {"count": 3}, {"count": 2**62}, {"count": 0}]
)
def test_frombuffer_stays_inside_the_buffer(options):
    with pytest.raises(ValueError, match="buffer"):
        torch.frombuffer(bytearray(8), dtype=torch.int32, **options)


def test_asarray_copies_only_when_told_to_or_when_it_must():
    source = np.ones(2, np.float32)
    torch.asarray(source, copy=True).zero_()
    torch.asarray(source, dtype=torch.float64).zero_()
    assert source.tolist() == [1, 1]
    assert torch.asarray([1, 2], dtype=torch.float32, requires_grad=True).requires_grad
    assert torch.asarray(np.float64(2)).dtype == torch.float64
    for needs_a_copy in [1.0], source:
        with pytest.raises(ValueError, match="can't alias"):
            torch.asarray(needs_a_copy, dtype=torch.float64, copy=False)


def test_a_capsule_is_good_for_one_use_and_frees_its_tensor_if_unused():
    capsule = to_dlpack(torch.ones(2))
    assert torch.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="consumed only once"):
        torch.from_dlpack(capsule)

    source = np.ones(2)
    watch = weakref.ref(source)
    torch.from_numpy(source).__dlpack__(max_version=(1, 0))
    del source
    assert watch() is None


@pytest.mark.parametrize("name", ["bool", "bfloat16", "float32", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_dlpack_shares_memory_with_pytorch(pytorch, name):
    ours = torch.tensor([[0, 1], [2, 3]]).to(getattr(torch, name)).T
    theirs = pytorch.from_dlpack(ours)
    back = torch.from_dlpack(theirs)
    assert str(theirs.dtype) == str(back.dtype) == str(ours.dtype)
    assert theirs.data_ptr() == back.data_ptr() == ours.data_ptr()
    assert theirs.tolist() == back.tolist() == ours.tolist()
