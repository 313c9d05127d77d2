import math

import pytest

import rushlight as torch
from rushlight.nn.attention import flex_attention as flex
from rushlight.nn.functional import scaled_dot_product_attention as attend

OFFSETS = torch.arange(5)[:, None] - torch.arange(6)  # How far each query is past each key.


def operands(key_heads=4):
    torch.manual_seed(0)
    shapes = (2, 4, 5, 3), (2, key_heads, 6, 3), (2, key_heads, 6, 2)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same_with_gradients(actual, expected, inputs):
    results = [(output, *torch.autograd.grad(output.sin().sum(), inputs)) for output in (actual, expected)]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("score_mod", [None, lambda score, *place: score], ids=["plain", "modified"])
def test_masks_combine_and_a_query_that_sees_nothing_gives_zeros(score_mod):
    inputs, documents = operands(key_heads=2), torch.tensor([[0, 0, 0, 1, 1, 1], [0, 1, 1, 1, 2, 2]])
    earlier = flex.and_masks(lambda b, h, i, j: i > j, lambda b, h, i, j: documents[b, i] == documents[b, j])
    mask = flex.create_block_mask(flex.or_masks(earlier, lambda b, h, i, j: i == j + 4), 2, None, 5, 6)
    dense = (OFFSETS > 0) & (documents[:, None, :5, None] == documents[:, None, None]) | (OFFSETS == 4)

    output = flex.flex_attention(*inputs, score_mod, mask, enable_gqa=True)

    assert not output[:, :, 0].any()
    assert_same_with_gradients(output, attend(*inputs, dense, enable_gqa=True), inputs)


def test_a_score_function_may_read_a_tensor_that_is_trained():
    query, key, value = operands()
    slopes = torch.arange(4.0, dtype=torch.float64, requires_grad=True)
    scores = query @ key.mT * 0.3 + slopes[:, None, None] * OFFSETS

    output, aux = flex.flex_attention(
        query,
        key,
        value,
        lambda s, b, h, i, j: s + slopes[h] * (i - j),
        scale=0.3,
        return_aux=flex.AuxRequest(lse=True),
    )

    torch.testing.assert_close(aux.lse, scores.logsumexp(3))
    assert_same_with_gradients(output, scores.softmax(3) @ value, (query, key, value, slopes))


def test_a_mask_of_other_lengths_or_with_outdated_positions_is_refused():
    with pytest.raises(ValueError, match=r"created for lengths \(6, 6\)"):
        flex.flex_attention(*operands(), block_mask=flex.create_block_mask(flex.noop_mask, 1, 1, 6, 6))
    with pytest.raises(RuntimeError, match="set its mask_mod"):
        flex.flex_attention(*operands(), block_mask=flex.create_block_mask(flex.noop_mask, 1, 1, 5, 6)[:, :, 0])
    nothing = flex.create_block_mask(flex.or_masks(), 1, 1, 5, 6)
    assert (flex.flex_attention(*operands(), block_mask=nothing, return_lse=True)[1] == -math.inf).all()
