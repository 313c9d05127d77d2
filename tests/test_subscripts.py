import random

import numpy as np
import pytest

import rushlight as torch


def numbered(*shape):
    array = np.arange(np.prod(shape, dtype=int), dtype=np.float64).reshape(shape)
    return array, torch.tensor(array)


def assert_same(tensor, array):
    assert tuple(tensor.shape) == np.shape(array)
    assert tensor.tolist() == np.asarray(array).tolist()


def random_slice(rng, size):
    def bound():
        return rng.choice([None, rng.randint(-size - 2, size + 2)])

    return slice(bound(), bound(), rng.choice([None, 1, 2, 3, -1, -2]))


def random_subscript(rng, shape):
    """A NumPy subscript. Integers do not meet arrays, since NumPy then counts them as arrays and PyTorch does not."""
    draw = np.random.default_rng(rng.getrandbits(32))
    is_advanced = rng.random() < 0.6
    length = rng.randint(0, 4)
    items, dim, has_ellipsis = [], 0, False
    while dim < len(shape) and (has_ellipsis or rng.random() < 0.9):
        size = shape[dim]
        kind = rng.choice(
            [
                "slice",
                "none",
                "ellipsis",
                *(["array", "array", "mask"] if is_advanced else ["int"]),
            ]
        )
        if kind == "none":
            items.append(None)
        elif kind == "ellipsis" and not has_ellipsis:
            items.append(...)
            dim, has_ellipsis = rng.randint(dim + 1, len(shape)), True
        elif kind == "mask" and np.prod(covered := shape[dim : dim + rng.randint(1, 2)]) >= length:
            items.append(draw.permutation(np.arange(np.prod(covered)) < length).reshape(covered))
            dim += len(covered)
        else:
            if kind == "int" and size:
                items.append(rng.randrange(-size, size))
            elif kind == "array" and size:
                items.append(draw.integers(-size, size, rng.choice([(length,), (1,), (2, 1), (2, length)])))
            else:
                items.append(random_slice(rng, size))
            dim += 1
    return tuple(items)


def in_any_form(rng, item):
    if not isinstance(item, np.ndarray):
        return item
    tensor = torch.tensor(item)
    forms = [item, tensor, tensor.flip(0)[::-1]]
    if item.size:
        forms.append(item.tolist())
    if item.dtype != bool:
        forms.append(tensor.int())
    return rng.choice(forms)


def random_case(seed):
    """Equal arrays in some layout, and the same subscript for each."""
    rng = random.Random(seed)
    shape = [rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 5, 17]) for _ in range(rng.randint(0, 4))]
    array, tensor = numbered(*shape)
    order = rng.sample(range(len(shape)), len(shape))
    steps = (*(slice(None, None, rng.choice([1, 1, 2, -1])) for _ in shape), ...)
    array, tensor = array.transpose(order)[steps], tensor.permute(order)[steps]
    subscript = random_subscript(rng, array.shape)
    return (
        rng,
        array,
        tensor,
        subscript,
        tuple(in_any_form(rng, item) for item in subscript),
    )


def test_random_subscripts_read_what_numpy_reads():
    for seed in range(1500):
        _, array, tensor, subscript, ours = random_case(seed)
        assert_same(tensor[ours], array[subscript])


def test_random_subscripts_assign_what_numpy_assigns():
    for seed in range(1500):
        rng, array, tensor, subscript, ours = random_case(seed)
        shape = np.shape(array[subscript])
        shape = [rng.choice([size, size, 1]) for size in shape[rng.randint(0, len(shape)) :]]
        values = -1 - numbered(*shape)[0]

        array[subscript] = values
        tensor[ours] = float(values) if not shape and seed % 2 else torch.tensor(values)

        assert_same(tensor, array)


def test_random_subscripts_send_gradients_to_the_elements_they_read():
    for seed in range(500):
        _, array, tensor, subscript, ours = random_case(seed)
        tensor = tensor.detach().requires_grad_()
        weights = numbered(*np.shape(array[subscript]))[0]
        expected = np.zeros(array.shape)
        np.add.at(expected, subscript, weights)

        tensor[ours].backward(torch.tensor(weights))

        assert_same(tensor.grad, expected)


@pytest.mark.parametrize(
    "subscript",
    [
        1,
        -1,
        np.int16(1),
        np.array(1),
        torch.tensor(1),
        slice(None),
        slice(None, None, -2),
        None,
        ...,
        (),
    ],
)
def test_basic_subscripts_give_a_new_view(subscript):
    x = torch.zeros(3, 2)
    view = x[subscript]
    view.fill_(1)
    assert view is not x
    assert view._base is x
    assert x.sum() == view.numel()


@pytest.mark.parametrize(
    "subscript",
    [True, False, np.True_, [0, 2], [], range(0, 3, 2), [True, False, True], ((0, 1),)],
)
def test_other_subscripts_copy(subscript):
    array, x = numbered(3, 2)
    result = x[subscript]
    assert_same(result, array[subscript])
    result.zero_()
    assert_same(x, array)


def test_an_integer_does_not_separate_index_tensors_from_their_place():
    array, x = numbered(2, 3, 4)
    assert_same(x[0, :, [1, 2]], array[0][:, [1, 2]])


def test_a_list_of_sequences_is_read_as_a_tuple_with_a_warning():
    array, x = numbered(3, 3)
    with pytest.warns(UserWarning, match="non-tuple sequence"):
        assert_same(x[[[0, 1], [1, 2]]], array[[0, 1], [1, 2]])


def test_a_byte_tensor_is_a_mask_with_a_warning():
    with pytest.warns(UserWarning, match="uint8"):
        assert torch.arange(3)[torch.tensor([2, 0, 1], dtype=torch.uint8)].tolist() == [
            0,
            2,
        ]


@pytest.mark.parametrize(
    ("subscript", "error", "message"),
    [
        (3, IndexError, "index 3 is out of bounds for dimension 0 with size 3"),
        ((0, -5), IndexError, "index -5 is out of bounds for dimension 1 with size 4"),
        (
            (..., [0, 4]),
            IndexError,
            "index 4 is out of bounds for dimension 1 with size 4",
        ),
        ([0, -(2**63)], IndexError, "out of bounds"),
        (([0, 1], [0, 2**63 - 1]), IndexError, "out of bounds"),
        ((0, 0, 0), IndexError, "too many indices for tensor of dimension 2"),
        (
            ([0, 1], [0, 1, 2]),
            IndexError,
            r"could not be broadcast together with shapes \[2\], \[3\]",
        ),
        (
            [True, False],
            IndexError,
            r"The shape of the mask \[2\] at index 0 does not match",
        ),
        (
            torch.ones(1),
            IndexError,
            "tensors used as indices must be long, int, byte or bool",
        ),
        (1.0, IndexError, "valid indices .got float"),
        ("a", IndexError, "valid indices .got str"),
        (slice(None, None, 0), ValueError, "slice step cannot be zero"),
        (slice(1.5, None), TypeError, "slice indices must be integers"),
        (2**70, ValueError, "index-sized integer"),
    ],
)
def test_a_bad_subscript_raises_and_writes_nothing(subscript, error, message):
    x = torch.zeros(3, 4)
    with pytest.raises(error, match=message):
        x[subscript]
    with pytest.raises(error, match=message):
        x[subscript] = 1
    assert not x.any()


@pytest.mark.parametrize("subscript", [slice(0, 2), [0, 1]])
def test_assignment_takes_sequences_and_ignores_leading_ones(subscript):
    for value in (
        [4, 5],
        (4.0, 5.0),
        np.array([4, 5]),
        range(4, 6),
        torch.tensor([[[4.0, 5.0]]]),
    ):
        x = torch.zeros(3)
        x[subscript] = value
        assert x.tolist() == [4, 5, 0]


def test_a_value_that_does_not_fit_is_refused():
    x = torch.zeros(3, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="without overflow"):
        x[0] = 300
    with pytest.raises(RuntimeError, match="must match the existing size"):
        x[:] = torch.ones(2)
    with pytest.raises(RuntimeError, match="cannot be broadcast to indexing result"):
        x[[0, 1]] = x.clone()
    with pytest.raises(RuntimeError, match="dtypes match"):
        x[[0, 1]] = torch.ones(2)
    with pytest.raises(TypeError, match="can't assign a NoneType"):
        x[0] = None
    with pytest.raises(TypeError, match="does not support deleting"):
        del x[0]


def test_a_large_number_assigned_to_half_precision_is_infinite():
    x = torch.zeros(2, dtype=torch.float16)
    x[0] = 1e9
    x[x == 0] = -1e9
    assert x.tolist() == [float("inf"), float("-inf")]


def test_assignment_reads_overlapping_operands_as_they_were():
    x = torch.arange(6)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3, 4]
    x[[5, 4, 3, 2, 1, 0]] = x
    assert x.tolist() == [4, 3, 2, 1, 0, 0]
    x[x] = torch.full((6,), 99)
    assert x.tolist() == [99, 99, 99, 99, 99, 0]


@pytest.mark.parametrize(
    "subscript",
    [1, (slice(None, None, -2), 0), [2, 0], ([0, 1], [1, 0]), [True, False, True]],
)
@pytest.mark.parametrize("broadcasts", [False, True])
def test_assignment_is_differentiable_twice(subscript, broadcasts):
    def assigned(x, value):
        y = x.sin()
        y[subscript] = value
        return y * y

    x = torch.randn(3, 2, dtype=torch.float64, requires_grad=True)
    value = torch.randn(
        () if broadcasts else x[subscript].shape,
        dtype=torch.float64,
        requires_grad=True,
    )
    assert torch.autograd.gradcheck(assigned, (x, value))
    assert torch.autograd.gradgradcheck(assigned, (x, value))


def test_meta_tensors_take_subscripts_whose_size_is_known():
    x = torch.empty(3, 4, 5, device="meta")
    assert x[1:, [0, 1], None, -1].shape == (2, 2, 1)
    assert x[torch.tensor([True, False, True])].shape == (2, 4, 5)
    x[x > 0] = 0
    with pytest.raises(NotImplementedError, match="depends on their values"):
        x[x > 0]
