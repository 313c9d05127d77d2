"""Element-wise operators and copies give the same answer however their operands lie in memory."""

import numpy as np
import pytest

import rushlight as torch

# Around the limits at which rows are joined, crossed or transposed in tiles.
SIZES = [1, 2, 3, 7, 8, 9, 16, 33, 64, 65, 130, 257, 300]


def random_view(random, shape, dtype, may_broadcast):
    """A tensor and an array over the same memory: permuted, stepped, reversed, cut short or broadcast."""
    order = random.permutation(len(shape)) if random.random() < 0.6 else np.arange(len(shape))
    stored = [1 if may_broadcast and random.random() < 0.2 else shape[d] for d in order]
    steps = random.choice([1, 1, 1, 1, 2, -1], len(shape)).tolist()
    sizes = [size * abs(step) + int(random.random() < 0.3) for size, step in zip(stored, steps, strict=True)]
    memory = random.integers(0, 100, sizes).astype(dtype)
    stepped, cut = tuple(slice(None, None, step) for step in steps), tuple(map(slice, stored))
    back = np.argsort(order).tolist()
    return torch.from_numpy(memory)[stepped][cut].permute(back), memory[stepped][cut].transpose(back), memory


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_random_layouts_match_numpy(dtype):
    random = np.random.default_rng(0)
    for _ in range(250):
        shape = random.choice(SIZES, random.integers(2, 5)).tolist()
        while np.prod(shape) > 100_000:
            shape.remove(min(shape))
        (a, a_array, _), (b, b_array, _) = (random_view(random, shape, dtype, True) for _ in range(2))
        target, target_array, target_memory = random_view(random, shape, dtype, False)
        np.testing.assert_array_equal((a + b).numpy(), a_array + b_array)
        np.testing.assert_array_equal(a.clone(memory_format=torch.contiguous_format).numpy(), a_array)

        before, before_memory = target_array.copy(), target_memory.copy()
        target.add_(b)
        np.testing.assert_array_equal(target_array, before + b_array)
        target.copy_(a)
        np.testing.assert_array_equal(target_array, np.broadcast_to(a_array, shape))
        target_array[...] = before
        np.testing.assert_array_equal(target_memory, before_memory)
