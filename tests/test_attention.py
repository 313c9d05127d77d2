import numpy as np
import pytest

import rushlight as torch
from rushlight.nn.functional import scaled_dot_product_attention as attend


def definition(query, key, value, grad, bias, scale):
    """The output and the three gradients, in float64."""
    q, k, v, grad = (x.detach().double().numpy() for x in (query, key, value, grad))
    group = q.shape[1] // k.shape[1]
    k, v = k.repeat(group, 1), v.repeat(group, 1)
    weights = np.exp(scale * q @ k.swapaxes(2, 3) + bias)
    weights /= np.maximum(weights.sum(3, keepdims=True), 1e-300)
    weighted = weights * (grad @ v.swapaxes(2, 3))
    scores = scale * (weighted - weights * weighted.sum(3, keepdims=True))
    shared = [scores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ grad]
    return (
        weights @ v,
        scores @ k,
        *(x.reshape(len(x), -1, group, *x.shape[2:]).sum(2) for x in shared),
    )


def normal(rng, shape, dtype):
    order = [[0, 1, 2, 3], [0, 2, 1, 3], [3, 2, 1, 0]][rng.integers(3)]
    return torch.tensor(rng.standard_normal([shape[d] for d in order])).to(dtype).permute(order)


def attend_by_parts(*arguments, **options):
    return torch._scaled_dot_product_attention_math(*arguments, **options)[0]


@pytest.mark.parametrize("function", [attend, attend_by_parts])
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float64, 1e-13), (torch.float32, 5e-6), (torch.bfloat16, 2e-2)],
    ids=str,
)
def test_values_and_gradients_match_the_definition(dtype, tolerance, function):
    rng = np.random.default_rng(0)
    choices = [
        [1, 2],
        [1, 2],
        [1, 3],
        [1, 2, 4, 17, 70, 270],
        [1, 5, 33, 97, 200],
        [1, 20, 64],
        [3, 16, 70],
    ]
    for _ in range(40):
        batches, shared, group, queries, keys, width, value_width = (int(rng.choice(sizes)) for sizes in choices)
        query = normal(rng, [batches, shared * group, queries, width], dtype).requires_grad_()
        key = normal(rng, [batches, shared, keys, width], dtype).requires_grad_()
        value = normal(rng, [batches, shared, keys, value_width], dtype).requires_grad_()
        grad = normal(rng, [batches, shared * group, queries, value_width], dtype)

        kind = rng.choice(["none", "causal", "bool", "float"])
        shape = [
            [queries, keys],
            [batches, 1, 1, keys],
            [batches, shared * group, queries, 1],
        ][rng.integers(3)]
        visible = np.tri(queries, keys, dtype=bool) if kind == "causal" else rng.random(shape) < 0.7
        bias = (
            0 if kind == "none" else np.where(visible, rng.integers(3, size=shape) if kind == "float" else 0, -np.inf)
        )
        mask = {
            "bool": torch.tensor(visible),
            "float": torch.tensor(bias).to(dtype),
        }.get(kind)
        scale = [None, -0.2][rng.integers(2)]

        output = function(
            query,
            key,
            value,
            mask,
            is_causal=bool(kind == "causal"),
            scale=scale,
            enable_gqa=True,
        )
        results = output, *torch.autograd.grad(output, (query, key, value), grad)
        for result, exact in zip(
            results,
            definition(query, key, value, grad, bias, scale or width**-0.5),
            strict=True,
        ):
            assert result.dtype == dtype
            assert np.abs(result.detach().double().numpy() - exact).max() <= tolerance * (1 + np.abs(exact).max())


@pytest.mark.parametrize("queries", [1, 20])
def test_large_scores_do_not_overflow_and_nan_spreads(queries):
    key = torch.arange(200.0).view(200, 1) * 1000
    query = torch.ones(queries, 1)
    assert torch.equal(attend(query, key, key), query * 199_000)
    key[100] = float("nan")
    assert attend(query, key, torch.ones(200, 1)).isnan().all()


def test_batches_broadcast_at_any_rank():
    query, key, value = (
        torch.randn(2, 1, 3, 4, 5),
        torch.randn(2, 1, 6, 5),
        torch.randn(6, 7),
    )
    assert torch.allclose(
        attend(query, key, value, scale=1),
        (query @ key.mT).softmax(-1) @ value,
        atol=1e-5,
    )


def test_no_keys_give_zeros():
    assert torch.equal(attend(torch.ones(2, 3), torch.ones(0, 3), torch.ones(0, 4)), torch.zeros(2, 4))


def test_joining_the_heads_needs_no_copy():
    query, key, value = torch.randn(2, 10, 3, 4, 8).permute(2, 0, 3, 1, 4)
    assert attend(query, key, value).transpose(1, 2).is_contiguous()


def test_second_derivatives_and_a_learned_mask():
    torch.manual_seed(0)
    shapes = [(1, 4, 3, 2), (1, 2, 3, 2), (1, 2, 3, 2), (3, 3)]
    *heads, mask = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradgradcheck(
        lambda *x: attend(*x, is_causal=True, enable_gqa=True), heads, check_fwd_over_rev=True
    )
    assert torch.autograd.gradcheck(lambda *x: attend(*x, enable_gqa=True), [*heads, mask], check_forward_ad=True)


def test_dropout_draws_as_pytorch_does(pytorch):
    values = np.random.default_rng(1).standard_normal((3, 2, 2, 9, 4), dtype=np.float32)
    results = []
    for library in (torch, pytorch):
        library.manual_seed(5)
        results.append(library.nn.functional.scaled_dot_product_attention(*library.tensor(values), dropout_p=0.4))
    np.testing.assert_allclose(results[0].numpy(), results[1].numpy(), atol=1e-5)


def test_one_long_head_has_the_gradients_of_the_definition():
    rng = np.random.default_rng(1)
    query, grad = (normal(rng, [1, 2, 700, 20], torch.float64) for _ in range(2))
    key, value = (normal(rng, [1, 1, 650, 20], torch.float64) for _ in range(2))
    leaves = [x.requires_grad_() for x in (query, key, value)]
    output = attend(*leaves, is_causal=True, enable_gqa=True)
    exact = definition(*leaves, grad, np.where(np.tri(700, 650, dtype=bool), 0, -np.inf), 20**-0.5)
    for result, expected in zip((output, *torch.autograd.grad(output, leaves, grad)), exact, strict=True):
        np.testing.assert_allclose(result.detach().numpy(), expected, atol=1e-12)


def test_the_bits_do_not_depend_on_the_threads():
    query, key, value = (torch.randn(1, 3, 300, 32, requires_grad=True) for _ in range(3))
    threads = torch.get_num_threads()
    results = []
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            output = attend(query, key, value, is_causal=True)
            results.append(
                torch.stack(
                    [
                        output,
                        *torch.autograd.grad(output.square().sum(), (query, key, value)),
                    ]
                )
            )
    finally:
        torch.set_num_threads(threads)
    assert all(torch.equal(result, results[0]) for result in results)


def test_bad_operands_are_named():
    four, three = torch.ones(1, 4, 2, 2), torch.ones(1, 3, 2, 2)
    with pytest.raises(RuntimeError, match="same dtype"):
        attend(four, four.double(), four)
    with pytest.raises(RuntimeError, match="must divide the number of heads"):
        attend(four, three, three, enable_gqa=True)
    with pytest.raises(RuntimeError, match="must match the size"):
        attend(four, four, four, torch.ones(3, 3))
    with pytest.raises(RuntimeError, match="attn_mask dtype"):
        attend(four, four, four, torch.ones(2, 2, dtype=torch.int64))


@pytest.mark.parametrize(("queries", "keys"), [(2, 5), (4, 4)])
def test_a_causal_bias_lines_up_the_first_or_the_last_query(queries, keys):
    from rushlight.nn.attention.bias import causal_lower_right, causal_upper_left

    attend = torch.nn.functional.scaled_dot_product_attention
    query, key, value = torch.randn(3, 1, 2, keys, 8)
    whole = attend(query, key, value, is_causal=True)
    last = attend(query[..., -queries:, :], key, value, attn_mask=causal_lower_right(queries, keys))
    torch.testing.assert_close(last, whole[..., -queries:, :])
    first = attend(query[..., :queries, :], key, value, causal_upper_left(queries, keys))
    torch.testing.assert_close(first, whole[..., :queries, :])
