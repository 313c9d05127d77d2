"""The Philox generator, and the distributions that kernels draw from it."""

import copy

import numpy as np
import pytest
import scipy.stats

import rushlight as torch

COUNT = 6001


def philox(counter, key):
    """Philox4x32-10, from its paper."""
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [
            (second >> 32) ^ counter[1] ^ key[0],
            second % 2**32,
            (first >> 32) ^ counter[3] ^ key[1],
            first % 2**32,
        ]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def test_the_bits_are_those_of_philox():
    assert philox([0] * 4, [0] * 2) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Its authors' known answer.
    generator = torch.Generator("cuda").manual_seed(5 + (7 << 32)).set_offset(12)
    drawn = torch.rand(8, generator=generator, device="cuda").tolist()
    assert drawn == [(word >> 8) / 2**24 for group in (0, 1) for word in philox([3, 0, group, 0], [5, 7])]
    assert generator.get_offset() == 16


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "fill, distribution",
    [
        (lambda x: x.uniform_(-2, 3), scipy.stats.uniform(-2, 5)),
        (lambda x: x.normal_(1, 2), scipy.stats.norm(1, 2)),
        (lambda x: x.log_normal_(0, 0.5), scipy.stats.lognorm(0.5)),
        (lambda x: x.exponential_(4), scipy.stats.expon(scale=0.25)),
        (lambda x: x.cauchy_(1, 2), scipy.stats.cauchy(1, 2)),
    ],
)
def test_continuous_distributions(fill, distribution, dtype):
    torch.manual_seed(0)
    values = fill(torch.empty(COUNT, dtype=dtype, device="cuda")).cpu().numpy()
    assert scipy.stats.kstest(values, distribution.cdf).pvalue > 1e-4
    assert abs(scipy.stats.spearmanr(values[1:], values[:-1]).statistic) < 4 / COUNT**0.5


@pytest.mark.parametrize(
    "fill, distribution",
    [
        (lambda x: x.random_(-1, 4), scipy.stats.randint(-1, 4)),
        (lambda x: x.bernoulli_(0.3), scipy.stats.bernoulli(0.3)),
        (lambda x: x.bernoulli_(torch.tensor([0.8], device="cuda")), scipy.stats.bernoulli(0.8)),
        (lambda x: x.geometric_(0.4), scipy.stats.geom(0.4)),
    ],
)
def test_discrete_distributions(fill, distribution):
    torch.manual_seed(0)
    values = fill(torch.empty(COUNT, dtype=torch.int64, device="cuda")).cpu().numpy()
    for value in range(-2, 6):
        assert scipy.stats.binomtest(int((values == value).sum()), COUNT, distribution.pmf(value)).pvalue > 1e-5


def test_ranges_are_kept():
    assert torch.empty(COUNT, dtype=torch.bfloat16, device="cuda").uniform_(1, 1.02).cpu().max() < 1.02
    assert torch.empty(COUNT, device="cuda").bernoulli_(1).cpu().all()
    assert not torch.empty(COUNT, device="cuda").bernoulli_(0).cpu().any()
    assert torch.randn(COUNT, dtype=torch.complex64, device="cuda").cpu().var().item() == pytest.approx(1, abs=0.1)


def test_a_view_is_filled_and_its_gaps_are_not():
    x = torch.zeros(9, 4, device="cuda")
    x[:, ::2].uniform_(1, 2)
    assert np.array_equal(x.cpu().numpy() >= 1, np.tile([True, False], (9, 2)))


def test_seeds_and_states_repeat_the_numbers():
    def draw():
        return torch.rand(3, device="cuda").tolist()

    torch.manual_seed(3)
    first, state, second = draw(), torch.cuda.get_rng_state(), draw()
    assert first != second and torch.cuda.initial_seed() == 3
    torch.cuda.set_rng_state(state)
    with torch.random.fork_rng():
        assert draw() == second
    assert draw() == second
    torch.cuda.manual_seed(3)
    assert draw() == first
    with pytest.raises(RuntimeError, match="wrong size"):
        torch.cuda.set_rng_state(torch.get_rng_state())


@pytest.mark.filterwarnings("ignore:.*runs on the CPU")
def test_operators_that_draw_on_the_cpu_follow_the_gpu_generator():
    rates, generator = torch.full((50,), 9.0, device="cuda"), torch.Generator("cuda")
    twin, cpu_state = copy.deepcopy(generator), torch.get_rng_state()
    first, second = (torch.poisson(rates, generator).tolist() for _ in range(2))
    assert torch.poisson(rates, twin).tolist() == first != second
    assert torch.equal(torch.get_rng_state(), cpu_state)


def test_a_generator_serves_its_own_kind_of_device():
    with pytest.raises(RuntimeError, match="Expected a 'cuda' device type for generator but found 'cpu'"):
        torch.rand(1, device="cuda", generator=torch.Generator())
    with pytest.raises(RuntimeError, match="Expected a 'cpu' device type for generator but found 'cuda'"):
        torch.rand(1, generator=torch.Generator("cuda"))
