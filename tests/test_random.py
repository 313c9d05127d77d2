import math
import threading

import numpy as np
import pytest

import rushlight as torch

FLOATS = ["float32", "float64", "float16", "bfloat16"]


def values(tensor):
    return np.array(tensor.tolist())


def raw_draws(seed, count):
    return np.random.RandomState(seed).randint(0, 2**32, count, dtype=np.uint32).astype(np.uint64)


def unit_doubles(seed, count):
    draws = raw_draws(seed, 2 * count)
    return ((draws[0::2] << np.uint64(32) | draws[1::2]) & np.uint64(2**53 - 1)) / 2**53


def test_uniform_numbers_are_the_low_bits_of_mt19937():
    torch.manual_seed(7)
    assert torch.rand(2000).tolist() == ((raw_draws(7, 2000) & np.uint64(2**24 - 1)) / 2**24).tolist()
    torch.manual_seed(7)
    assert torch.rand(2000, dtype=torch.float64).tolist() == unit_doubles(7, 2000).tolist()


def test_exponential_and_normal_numbers_are_accurate_transforms_of_the_draws():
    uniform = unit_doubles(3, 1600)
    torch.manual_seed(3)
    exponential = torch.empty(1600, dtype=torch.float64).exponential_(2)
    np.testing.assert_allclose(values(exponential), -np.log1p(-uniform) / 2, rtol=1e-15)

    runs = uniform.reshape(-1, 2, 8)
    radius, angle = np.sqrt(-2 * np.log1p(-runs[:, 0])), 2 * np.pi * runs[:, 1]
    expected = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).ravel()
    torch.manual_seed(3)
    np.testing.assert_allclose(values(torch.randn(1600, dtype=torch.float64)), expected, rtol=0, atol=2e-15)


# Recorded from PyTorch 2.13 with the seed 0.
@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda: torch.rand(3), [0.496257, 0.768222, 0.088477]),
        (lambda: torch.randn(3), [1.540996, -0.293429, -2.178789]),
        (lambda: torch.randn(20)[::5], [-1.12584, -1.555095, 1.44366, -0.843677]),
        (lambda: torch.randint(100, (5,)), [44, 39, 33, 60, 63]),
        (lambda: torch.randperm(6), [2, 5, 3, 0, 1, 4]),
        (lambda: torch.dropout(torch.ones(8), 0.5, True), [0, 0, 2, 0, 0, 0, 2, 2]),
        (lambda: torch.empty(3).exponential_(), [3.508326, 1.230385, 0.615044]),
        (lambda: torch.poisson(torch.tensor([1.0, 5, 20, 500])), [2, 6, 19, 490]),
        (lambda: torch.multinomial(torch.ones(9), 4), [6, 7, 2, 8]),
        (lambda: torch.multinomial(torch.ones(9), 4, True), [8, 6, 4, 8]),
    ],
)
def test_a_seed_gives_the_recorded_numbers(draw, expected):
    torch.manual_seed(0)
    assert draw().tolist() == pytest.approx(expected, abs=2e-6)


DRAWS = {
    "uniform": lambda t, x: x.uniform_(-0.3, 0.77),
    "uniform near its end": lambda t, x: x.uniform_(60000, 60000.01),
    "random": lambda t, x: x.random_(),
    "random from": lambda t, x: x.random_(-5, None),
    "random between": lambda t, x: x.random_(-100, 100),
    "bernoulli": lambda t, x: x.bernoulli_(0.3),
    "bernoulli of a tensor": lambda t, x: t.bernoulli(x.uniform_()),
    "geometric": lambda t, x: x.geometric_(0.2),
    "poisson": lambda t, x: t.poisson(x.uniform_(0, 30)),
    "dropout": lambda t, x: t.dropout(x.fill_(1), 0.3, True),
    "feature dropout": lambda t, x: t.feature_dropout(x.fill_(1), 0.5, True),
    "native dropout": lambda t, x: t.native_dropout(x.fill_(1), 0.5, True)[0],
    "multinomial": lambda t, x: t.multinomial(x.uniform_(0.1, 1), 1),
    "multinomial with replacement": lambda t, x: t.multinomial(x.uniform_(0.1, 1), 9, True),
}
ROUNDED_DRAWS = {
    "normal": lambda t, x: x.normal_(1, 2),
    "normal of tensors": lambda t, x: t.normal(x.fill_(1), x * 2),
    "log-normal": lambda t, x: x.log_normal_(0, 0.5),
    "exponential": lambda t, x: x.exponential_(3),
    "cauchy": lambda t, x: x.cauchy_(1, 2),
    "alpha dropout": lambda t, x: t.alpha_dropout(x.fill_(1), 0.3, True),
}
LAYOUTS = [
    lambda t, dtype: t.empty(1, 5, dtype=dtype),
    lambda t, dtype: t.empty(2, 8, dtype=dtype),
    lambda t, dtype: t.empty(7, 99, dtype=dtype),
    lambda t, dtype: t.empty(9, 5, dtype=dtype).t(),
    lambda t, dtype: t.empty(6, 20, dtype=dtype)[::2, 1::3],
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [*DRAWS, *ROUNDED_DRAWS])
def test_draws_and_the_state_after_them_match_pytorch(pytorch, name, dtype):
    tolerance = 0 if name in DRAWS else 16 * torch.finfo(getattr(torch, dtype)).eps
    for seed, make in enumerate(LAYOUTS):
        results = []
        for t in (torch, pytorch):
            t.manual_seed(seed)
            result = {**DRAWS, **ROUNDED_DRAWS}[name](t, make(t, getattr(t, dtype)))
            results.append((values(result), values(t.get_rng_state())))
        np.testing.assert_allclose(results[0][0], results[1][0], rtol=tolerance, atol=tolerance)
        np.testing.assert_array_equal(results[0][1], results[1][1])


@pytest.mark.filterwarnings("ignore:.*out of bounds")
@pytest.mark.parametrize(
    "draw",
    [
        lambda t: t.randperm(1000),
        lambda t: t.randperm(100, dtype=t.float32),
        lambda t: t.randint(2**28 - 1, (50,)),
        lambda t: t.randint(2**28, (50,)),
        lambda t: t.randint(-(2**62), 2**62 + 5, (50,)),
        lambda t: t.empty(50, dtype=t.int64).random_(-(2**63), None),
        lambda t: t.empty(50).random_(2**25 + 1, 2**26),
        lambda t: t.empty(50).random_(-(2**26) - 3, -(2**25) - 1),
        lambda t: t.empty(50, dtype=t.bfloat16).random_(0, 1000),
        lambda t: t.cat([t.empty(9, dtype=d).random_().long() for d in (t.bool, t.uint8, t.int16, t.int32, t.int64)]),
        lambda t: t.rand(5, dtype=t.complex64),
        lambda t: t.multinomial(t.rand(4, 50), 20),
    ],
)
def test_integer_and_complex_draws_match_pytorch(pytorch, draw):
    torch.manual_seed(5)
    pytorch.manual_seed(5)
    assert draw(torch).tolist() == draw(pytorch).tolist()


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (lambda x: x.uniform_(1, 3), 2, 1 / 3),
        (lambda x: x.normal_(1, 2), 1, 4),
        (lambda x: x[::2].normal_(1, 2), 1, 4),
        (lambda x: x.log_normal_(1, 2).log(), 1, 4),
        (lambda x: x.exponential_(2), 1 / 2, 1 / 4),
        (lambda x: x.cauchy_().atan(), 0, math.pi**2 / 12),
        (lambda x: x.geometric_(0.25), 4, 12),
        (lambda x: x.bernoulli_(0.2), 0.2, 0.16),
        (lambda x: x.random_(10), 4.5, 99 / 12),
        (lambda x: torch.poisson(x.fill_(3)), 3, 3),
        (lambda x: torch.poisson(x.fill_(50)), 50, 50),
        (lambda x: torch.dropout(x.fill_(1), 0.2, True), 1, 0.25),
        (lambda x: torch.alpha_dropout(x.normal_(), 0.2, True), 0, 1),
        (
            lambda x: torch.multinomial(torch.tensor([1.0, 0, 3]), len(x), True),
            1.5,
            0.75,
        ),
        (
            lambda x: torch.multinomial(torch.tensor([1.0, 0, 3]).expand(len(x), 3), 1),
            1.5,
            0.75,
        ),
    ],
)
def test_samples_have_their_distributions_moments(draw, mean, variance):
    torch.manual_seed(1)
    sample = values(draw(torch.empty(40000)))
    assert sample.mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / sample.size))
    assert sample.var() == pytest.approx(variance, rel=0.05)


def test_multinomial_prefers_the_smallest_weight_to_none():
    torch.manual_seed(0)
    weights = torch.tensor([0, 2**-24], dtype=torch.float16).expand(1000, 2)
    assert (torch.multinomial(weights, 1) == 1).all()


def test_a_saved_state_resumes_in_the_middle_of_a_normal_pair():
    generator = torch.Generator().manual_seed(11)
    torch.randn(3, generator=generator)
    state = generator.get_state()
    expected = torch.randn(3, generator=generator).tolist()

    other = torch.Generator()
    other.set_state(state)
    assert other.initial_seed() == 11
    assert torch.randn(3, generator=other).tolist() == expected


def test_a_damaged_state_is_refused():
    state = torch.Generator().get_state()
    with pytest.raises(RuntimeError, match="size 5056"):
        torch.Generator().set_state(state[:-1])
    state[17] = 200
    with pytest.raises(RuntimeError, match="Invalid mt19937 state"):
        torch.Generator().set_state(state)


@pytest.mark.parametrize("pickled", [(), (1, None), (1, None, None)])
def test_a_damaged_pickle_of_a_generator_is_refused(pickled):
    with pytest.raises(TypeError, match="a pickled Generator"):
        torch.Generator().__setstate__(pickled)


def test_a_generator_refuses_what_is_not_a_device():
    with pytest.raises(TypeError, match="'device' must be"):
        torch.Generator(1.5)


def test_meta_tensors_draw_nothing():
    before = torch.get_rng_state().tolist()
    weights = torch.rand(4, 20, device="meta").normal_()
    assert torch.multinomial(torch.dropout(weights, 0.5, True), 3).shape == (4, 3)
    assert torch.randperm(9, device="meta").shape == (9,)
    assert torch.get_rng_state().tolist() == before


def test_threads_that_share_a_generator_share_out_its_numbers():
    generator = torch.Generator().manual_seed(2)
    drawn = []
    threads = [threading.Thread(target=lambda: drawn.append(torch.rand(50000, generator=generator))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(x.tolist() for x in drawn) == sorted(
        torch.rand(4, 50000, generator=generator.manual_seed(2)).tolist()
    )


def test_dropout_passes_gradients_through_what_it_kept():
    x = torch.ones(100, requires_grad=True)
    y = torch.dropout(x, 0.5, True)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()
    assert set(y.tolist()) == {0, 2}
    assert torch.dropout(x, 0.5, False) is x


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: torch.empty(3).uniform_(2, 1), r"\[from, to\) range"),
        (lambda: torch.empty(3).uniform_(0, math.inf), "to is out of bounds"),
        (lambda: torch.empty(1).expand(3).uniform_(), "more than one element"),
        (lambda: torch.rand(3, dtype=torch.int64), "not implemented for 'Long'"),
        (lambda: torch.empty(3).normal_(0, -1), "std >= 0.0"),
        (lambda: torch.normal(0.0, -torch.ones(3)), "all elements of std"),
        (lambda: torch.randint(5, 5, (3,)), "'from' to be less than 'to'"),
        (
            lambda: torch.randint(257, (3,), dtype=torch.uint8),
            "to - 1 is out of bounds",
        ),
        (lambda: torch.randperm(3000, dtype=torch.float16), "greater than 2049"),
        (lambda: torch.bernoulli(torch.tensor([2.0])), "p_in <= 1"),
        (lambda: torch.poisson(torch.tensor([math.nan])), "Poisson rate"),
        (
            lambda: torch.multinomial(torch.tensor([1, math.nan]), 1),
            "contains either `inf`, `nan`",
        ),
        (
            lambda: torch.multinomial(torch.zeros(3), 2, True),
            "sum of probabilities <= 0",
        ),
        (lambda: torch.multinomial(torch.ones(3), 4), "without replacement"),
        (lambda: torch.dropout(torch.ones(3), 2, True), "between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
