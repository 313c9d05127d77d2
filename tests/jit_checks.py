"""What the tests of scripting and tracing share."""

import copy
import io

import rushlight as torch


def assert_same(found, expected):
    """Equal in structure, in the types of numbers, and in values."""
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, equal_nan=True)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, (tuple, list)):
        assert isinstance(found, (tuple, list))
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert type(found) is type(expected)
        assert found == expected


def reloaded(model):
    file = io.BytesIO()
    torch.jit.save(model, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def assert_acts_like(compiled, original, *calls):
    """For each tuple of arguments, with the same random numbers. Changes to tensors among them must agree too."""
    for args in calls:
        mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
        torch.manual_seed(0)
        expected = original(*theirs)
        torch.manual_seed(0)
        assert_same(compiled(*mine), expected)
        assert_same(*([value for value in side if isinstance(value, torch.Tensor)] for side in (mine, theirs)))
