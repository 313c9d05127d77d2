from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import rushlight as torch
from rushlight.utils import _pytree as pytree

Point = namedtuple("Point", "x y")
TREE = {"b": [1, (2, None)], "a": OrderedDict(p=Point(3, 4)), "c": defaultdict(list, q=deque([5], maxlen=2))}


def test_flatten_and_unflatten_are_inverses():
    leaves, spec = pytree.tree_flatten(TREE)
    assert leaves == [1, 2, None, 3, 4, 5]
    assert repr(pytree.tree_unflatten(leaves, spec)) == repr(TREE)
    with pytest.raises(ValueError, match="holds 6 items"):
        pytree.tree_unflatten([1], spec)


def test_paths_lead_to_their_leaves():
    pairs = pytree.tree_leaves_with_path(TREE)
    assert pytree.keystr(pairs[3][0]) == "['a']['p'].x"
    assert [pytree.key_get(TREE, path) for path, _ in pairs] == pytree.tree_leaves(TREE)


def test_map_pairs_dictionaries_by_key_and_refuses_other_shapes():
    assert pytree.tree_map(pow, {"a": 2, "b": [3]}, {"b": [2], "a": 5}) == {"a": 32, "b": [9]}
    assert pytree.tree_map_only(int, str, [1, 2.0]) == ["1", 2.0]
    for other in (1, 2), [1]:
        with pytest.raises(ValueError, match="mismatch"):
            pytree.tree_map(pow, [1, 2], other)


def test_an_operators_named_results_are_a_container():
    result = pytree.tree_map(torch.Tensor.item, torch.tensor([1.0, 5.0]).max(0))
    assert (result.values, result.indices) == (5, 1)


def test_a_registered_class_is_a_container():
    class Box:
        def __init__(self, content):
            self.content = content

    pytree.register_pytree_node(Box, lambda box: ([box.content], None), lambda parts, _: Box(*parts))
    assert pytree.tree_map(abs, Box([-1])).content == [1]
