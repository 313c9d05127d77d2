"""Kinds of fault that people report against tensor libraries, each ruled out for every operator in samples/."""

import contextlib
import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import rushlight as torch
from isolation import assert_all_pass
from sample_calls import (
    as_array,
    is_inexact,
    is_tensor,
    leaves,
    map_nested,
    name_of,
    weights_like,
)
from sample_variations import (
    REFUSALS,
    Edited,
    attempt,
    calls,
    case,
    enlarged,
    is_free_of_layout,
    largest_calls,
    like,
    positions_of,
    reshaped,
    resized,
    shapes_in,
    sizes_in,
    usual_dtype,
    with_defaults,
    with_leaf,
    writers,
)
from samples.table import Input
from test_operators import (
    Slope,
    assert_same,
    assert_same_values,
    backwards,
    contents,
    transposed_with_gaps,
    with_lazy_bits,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def over(memory, like, offset):
    """A tensor with the shape and dtype of `like`, `offset` bytes into `memory`."""
    return memory[offset : offset + like.numel() * like.element_size()].view(like.dtype).view(like.shape)


def swapped(arguments, old, new):
    return map_nested(lambda value: new if value is old else value, arguments)


def check_overlap(call, is_inplace, position, shift):
    write = writers(call)[0 if is_inplace else 1]
    arguments = call.arguments()
    source = [value for value in leaves(arguments) if is_tensor(value)][position]
    targets = [arguments[0][0]] if is_inplace else call.results()
    memory = torch.zeros(64 + max(each.numel() for each in [source, *targets]) * 16, dtype=torch.uint8)
    offset = 32 + shift * max(source.element_size(), targets[0].element_size())
    target = over(memory, targets[0], offset).copy_(targets[0])
    arguments = swapped(swapped(arguments, targets[0], target), source, over(memory, source, 32).copy_(source))
    apart = map_nested(lambda value: value.clone() if is_tensor(value) else value, arguments)
    expected = attempt(write, *apart, [each.clone() for each in targets])
    if expected is not None:
        before = contents(memory)
        if attempt(write, *arguments, [target, *targets[1:]]) is None:
            assert contents(memory) == before, "it refused after it wrote"
        else:
            assert_same(call, [target], expected[:1])


def test_a_target_that_overlaps_an_input_gets_the_result_or_is_refused_untouched():
    assert_all_pass(
        case(check_overlap, call, is_inplace, position, shift)
        for call in largest_calls(is_free_of_layout)
        for is_inplace, write in zip((True, False), writers(call), strict=True)
        if write
        for position in range(is_inplace, len(shapes_in(call)))
        for shift in (-1, 0, 1)
    )


def misaligned(tensor):
    memory = bytearray(tensor.numel() * tensor.element_size() + 1)
    if tensor.numel() == 0:
        return tensor
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape).copy_(tensor).detach()


def transposed(tensor):
    order = tuple(range(tensor.dim()))[::-1]
    return tensor.permute(order).contiguous().permute(order)


def broadcast(dim):
    return lambda tensor: tensor.narrow(dim, 0, 1).expand_as(tensor) if tensor.dim() and tensor.numel() else tensor


QUADRATIC = "diag diagflat diag_embed combinations block_diag cov corrcoef cdist pdist svd"
LAYOUTS = [misaligned, transposed, transposed_with_gaps, backwards, with_lazy_bits]


def check_layouts_of_targets(call):
    expected = call.results()
    inplace, out = writers(call)
    for arrange in LAYOUTS:
        if out:
            outputs = [arrange(torch.ones_like(result)) for result in expected]
            out(*call.arguments(), outputs)
            assert_same(call, outputs, expected)
        args, kwargs = call.arguments()
        if inplace and (args[0].shape, args[0].dtype) == (expected[0].shape, expected[0].dtype):
            target = arrange(args[0])
            inplace((target, *args[1:]), kwargs, ())
            assert_same(call, [target], expected[:1])


def test_the_layout_of_a_target_makes_no_difference():
    everything = largest_calls(
        is_free_of_layout, lambda row: row.dtypes[-1:] if "c" in row.kinds else [usual_dtype(row)]
    )
    assert_all_pass(case(check_layouts_of_targets, call) for call in everything if any(writers(call)))


def test_misaligned_and_broadcast_inputs_make_no_difference():
    def check(call):
        assert_same(call, like(call, arrange=misaligned).observations(), call.observations())
        for repeat in () if call.operator.schema.is_inplace else (broadcast(0), broadcast(-1)):
            expected = attempt(like(call, arrange=lambda tensor, of=repeat: of(tensor).contiguous()).observations)
            if expected is not None:
                assert_same(call, like(call, arrange=repeat).observations(), expected)

    assert_all_pass(case(check, call) for call in largest_calls(is_free_of_layout))


def test_layouts_make_no_difference_at_sizes_that_are_cut_into_blocks():
    def check(call):
        arguments = attempt(call.arguments)
        expected = arguments and attempt(call.run, *arguments)
        if not expected or len(expected) > 9:
            return
        out = writers(call)[1]
        for arrange in (transposed, backwards):
            moved = map_nested(lambda value, of=arrange: of(value) if is_tensor(value) else value, arguments)
            actual = out(*moved, [arrange(torch.ones_like(y)) for y in expected]) if out else call.run(*moved)
            assert_same(call, actual, expected, slack=1000)

    assert_all_pass(
        case(check, enlarged(call, sizes_in(call)[-1], 9000))
        for call in largest_calls(is_free_of_layout, lambda row: [torch.float64])
        if sizes_in(call) and not call.operator.schema.is_inplace and call.row.name not in QUADRATIC.split()
    )


ACCUMULATING = """
    sum mean nansum nanmean var std var_mean std_mean linalg_vector_norm norm dist frobenius_norm logsumexp cumsum
    logcumsumexp trapezoid cumulative_trapezoid dot vdot mv linalg_vecdot cosine_similarity pairwise_distance softmax
    log_softmax layer_norm rms_norm batch_norm instance_norm group_norm nll_loss nll_loss2d cross_entropy_loss l1_loss
    mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss kl_div
    poisson_nll_loss multi_margin_loss triplet_margin_loss adaptive_avg_pool1d adaptive_avg_pool2d prelu sum_to_size
"""


def assert_accurate(actuals, expecteds, dtype, roundings):
    for number, (actual, expected) in enumerate(zip(actuals, expecteds, strict=True)):
        limits = torch.finfo(dtype)
        scale = expected.abs().max().item()
        if is_inexact(actual) and limits.tiny < scale < limits.max:
            error = (actual.double() - expected).abs().max().item() / scale / limits.eps
            assert error <= roundings, f"result {number} is off by {error:.1f} eps of its largest element"


def test_long_accumulations_keep_their_accuracy():
    def check(call):
        expected = attempt(like(call, arrange=lambda x: x.double() if is_inexact(x) else x).results)
        if expected is not None:
            assert_accurate(call.results(), expected, call.dtype, 8 if call.dtype == torch.float32 else 1)

    def of_one_sign(value):
        return replace(value, low=0.1, high=0.9) if isinstance(value, Input) else value

    assert_all_pass(
        case(check, Edited(enlarged(call, size, 60_000), of_one_sign))
        for call in calls(lambda row: row.name in ACCUMULATING.split(), lambda row: [torch.float32, torch.bfloat16])
        for size in sizes_in(call)[-1:]
        if size > 0
    )


def gradient_of(function, *shape):
    def gradient(values, index):
        source = values.new_ones(shape).requires_grad_()
        result = function(source, index)
        return torch.autograd.grad(result, source, values.view_as(result))[0]

    return gradient


SCATTERS = {
    "index_add": lambda v, i: v.new_zeros(2).index_add(0, i, v),
    "index_add of rows": lambda v, i: v.new_zeros(2, 2).index_add(0, i[::2], v.view(-1, 2)),
    "index_put": lambda v, i: v.new_zeros(2).index_put((i,), v, accumulate=True),
    "put": lambda v, i: v.new_zeros(2).put(i, v, accumulate=True),
    "scatter_add": lambda v, i: v.new_zeros(2).scatter_add(0, i, v),
    "scatter_reduce": lambda v, i: v.new_zeros(2).scatter_reduce(0, i, v, "mean"),
    "index_reduce": lambda v, i: v.new_zeros(2).index_reduce(0, i, v, "mean"),
    "bincount": lambda v, i: i.bincount(v),
    "segment_reduce": lambda v, i: torch.segment_reduce(v, "sum", lengths=i.bincount()),
    "embedding_bag": lambda v, i: torch.nn.functional.embedding_bag(i[None], v[:2, None], mode="sum"),
    "gradient of gather": gradient_of(lambda x, i: x.gather(0, i), 2),
    "gradient of index": gradient_of(lambda x, i: x[i], 2),
    "gradient of embedding": gradient_of(torch.embedding, 2, 1),
    "gradient of expand": gradient_of(lambda x, i: x.expand_as(i), 1),
    "gradient of repeat_interleave": gradient_of(lambda x, i: x.repeat_interleave(i.bincount()), 2),
}


@pytest.mark.parametrize("name", SCATTERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=name_of)
def test_long_scatters_keep_their_accuracy(name, dtype):
    values, index = torch.full((200_000,), 0.1, dtype=dtype), torch.arange(200_000) % 3 // 2
    results = [SCATTERS[name](each, index) for each in (values, values.double())]
    assert_accurate(results[:1], results[1:], dtype, 8 if dtype == torch.float32 else 1)


def special_values(dtype):
    limits = torch.finfo(dtype)
    magnitudes = [0.0, limits.tiny * limits.eps, limits.tiny, 1.0, 1e5, limits.max, math.inf]
    return [math.nan, *magnitudes, *(-each for each in magnitudes)]


def bits(tensor):
    """Equal only for the very same values, but for the payload and sign of NaN."""
    array = as_array(tensor)
    return np.where(array == array, array, np.nan).tobytes()


def every_float(row):
    return [torch.float32, torch.float64, torch.bfloat16]


def test_special_values_give_one_answer_at_every_position_of_an_elementwise_operator():
    def check(call):
        arguments = call.arguments()
        operands = [value for value in leaves(arguments) if is_tensor(value)]
        choices = [special_values(x.dtype) if is_inexact(x) else [0, 1] for x in operands]
        columns = zip(*itertools.product(*choices), strict=True)
        columns = [torch.tensor(column, dtype=x.dtype) for column, x in zip(columns, operands, strict=True)]

        def results(order):
            replacements = iter(columns)
            return call.run(*map_nested(lambda x: next(replacements)[order] if is_tensor(x) else x, arguments))

        count = len(columns[0])
        expected = attempt(results, torch.arange(count))
        orders = [torch.randperm(5 * count) % count, *torch.arange(count).split(max(count // 15, 1))]
        for order in orders if expected else ():
            for actual, whole in zip(results(order), expected, strict=True):
                assert bits(actual) == bits(whole[order])

    everything = largest_calls(lambda row: row.reference is not None, every_float)
    assert_all_pass(case(check, call) for call in everything if call.operator.entry.implementation == "formula")


UNORDERED = """
    sum mean nansum nanmean prod amax amin aminmax max min all any count_nonzero var std linalg_vector_norm logsumexp
    median nanmedian
"""


def test_special_values_give_one_answer_at_every_position_of_a_reduction():
    def check(call, special):
        function = getattr(torch.ops.aten, call.row.name)
        rest = [[0]] if call.row.name == "logsumexp" else []
        rows = torch.ones(67, 67, dtype=call.dtype).fill_diagonal_(special)
        results = np.array([[y.item() for y in leaves(function(row, *rest))] for row in rows], float)
        np.testing.assert_allclose(results, np.broadcast_to(results[0], results.shape), rtol=1e-6)
        assert len(np.unique(np.signbit(results) & (results == 0), axis=0)) == 1

    names = {call.row.name: call for call in calls(lambda row: row.name in UNORDERED.split())}
    assert_all_pass(case(check, call, each) for call in names.values() for each in special_values(torch.float32))


EXTREMES = {int: [0, -1, 2**31, 2**63 - 1, -(2**63)], float: [math.nan, math.inf, -1e300]}


def test_extreme_numbers_give_an_answer_or_an_error():
    def check(call, position, kind):
        for extreme in EXTREMES[kind]:
            attempt(with_leaf(call, position, lambda _, value=extreme: value).results)

    assert_all_pass(
        case(check, call, position, kind)
        for call in map(with_defaults, largest_calls())
        for kind in EXTREMES
        for position in positions_of(call, lambda value, of=kind: type(value) is of)
    )


def test_integer_arguments_keep_all_their_bits():
    def check(call, position):
        def answer(offset):
            results = attempt(with_leaf(call, position, lambda value: value + offset).results) or ()
            return [(y.shape, y.numel() < 1000 and contents(y)) if is_tensor(y) else y for y in results]

        # The second offset tells a truncated argument from one that is periodic or has no effect.
        if (beyond := answer(2**32)) and beyond == answer(0):
            assert answer(2**30) == beyond

    assert_all_pass(
        case(check, call, position)
        for call in map(with_defaults, largest_calls(lambda row: row.reference is not None and not row.is_ambiguous))
        for position in positions_of(call, lambda value: type(value) is int)
        if call.row.name not in ("resize_", "embedding_sparse_backward")
    )


# Integer arithmetic is modular, and so is counting. `resize_` leaves new elements unset.
MODULAR = """
    add sub rsub mul remainder pow bitwise_left_shift bitwise_right_shift index_add addmm baddbmm addbmm addmv addr
    arange range resize_
"""


def test_a_number_outside_the_dtype_gives_the_true_answer_or_an_error():
    def check(call, position):
        # Wrapped to int8, it is the sample's own number.
        wide = with_leaf(call, position, lambda value: value + 256)
        actual = attempt(like(wide, dtype=torch.int8).results)
        for narrow, expected in zip(actual, wide.results(), strict=True) if actual else ():
            np.testing.assert_array_equal(as_array(narrow), as_array(expected))

    def wanted(row):
        return row.reference is not None and not row.is_ambiguous and row.name not in MODULAR.split()

    assert_all_pass(
        case(check, call, position)
        for call in calls(wanted, lambda row: [torch.int64])
        for position in positions_of(call, lambda value: type(value) is int)
    )


def test_an_index_out_of_range_is_refused():
    def check(call, position, extreme):
        def spoiled(array):
            array = array.copy()
            array.flat[0] = extreme
            return array

        assert attempt(with_leaf(call, position, spoiled).results) is None, "it was accepted"

    # The one's integers are weights, and the other's indices were checked by embedding().
    assert_all_pass(
        case(check, call, position, extreme)
        for call in calls(lambda row: row.name not in ("cov", "embedding_sparse_backward"))
        for position in positions_of(call, lambda value: isinstance(value, np.ndarray) and value.dtype == np.int64)
        for extreme in (2**31, 2**32, 2**63 - 1, -(2**63))
    )


PROMOTING = """
    add mul dist l1_loss mse_loss smooth_l1_loss kl_div poisson_nll_loss margin_ranking_loss cosine_embedding_loss
    triplet_margin_loss pairwise_distance cosine_similarity
"""


def test_a_wider_operand_keeps_the_result_wide():
    def check(call):
        (first, *others), kwargs = call.arguments()
        assert call.run((first.bfloat16(), *others), kwargs)[0].dtype == torch.float32

    pairs = largest_calls(lambda row: row.name in PROMOTING.split())
    assert_all_pass(case(check, call) for call in pairs if len(shapes_in(call)) > 1)


# The gradients of these factors need the leading square of the matrix to be invertible.
NEED_FULL_RANK = ("linalg_lu", "linalg_qr", "qr")


def test_a_gradient_that_exists_is_returned_at_singular_points():
    def check(call, value, count):
        point = call.variables()
        for variable in point[:count]:
            variable.view(-1)[:count] = value
        slope = attempt(Slope, call.results, point)
        if slope is not None and (expected := attempt(smooth_slope, slope)) is not None:
            assert slope.by_backward() == pytest.approx(expected, rel=1e-3, abs=1e-3)

    assert_all_pass(
        case(check, call, value, count)
        for call in calls(lambda row: not row.is_ambiguous, lambda row: [torch.float64])
        if call.has_gradient and call.row.name not in NEED_FULL_RANK
        for value, count in ((0, None), (0, 1), (1, None))
    )


def smooth_slope(slope, step=1e-6):
    """The slope by differences, or None unless the function is seen to be linear around the point."""

    def height(direction):
        outputs = slope.outputs([x + step * d for x, d in zip(slope.point, direction, strict=True)])
        return sum((w.conj() * y).real.sum().item() for w, y in zip(slope.weights, outputs, strict=True)) / step

    along = slope.direction
    across = [weights_like(torch, d, 30 + i) for i, d in enumerate(along)]
    centre = height([0] * len(along))
    there, back, aside, both = (
        height(direction) - centre
        for direction in (along, [-d for d in along], across, [a + b for a, b in zip(along, across, strict=True)])
    )
    return there if abs(there + back) + abs(there + aside - both) < 1e-4 and abs(centre) < 1e4 / step else None


# Their references lose the shape of such a result, leave out an epsilon, or set what `resize_` leaves unset.
BEYOND_THE_REFERENCE = """
    combinations cartesian_prod linalg_householder_product orgqr unflatten cumsum cumprod logsumexp embedding_bag
    cosine_similarity cosine_embedding_loss resize_ resize_as_
"""


def test_empty_and_zero_dimensional_tensors_give_numpys_answer_with_gradients_or_an_error():
    def check(call):
        if attempt(call.results) is None:
            return
        results = call.observations()
        if call.row.name in BEYOND_THE_REFERENCE.split():
            return
        with np.errstate(all="ignore"), contextlib.suppress(*REFUSALS, ZeroDivisionError):
            args, kwargs = map_nested(as_array, call.arguments())
            for actual, expected in zip(results, leaves(call.row.reference(*args, **kwargs)), strict=False):
                assert_same_values(call, actual, expected)

    def degenerate_calls():
        for call in largest_calls(lambda row: row.reference is not None and not row.is_ambiguous):
            yield from (resized(call, size, 0) for size in sizes_in(call) if size > 0)
            if sizes_in(call):
                yield Edited(reshaped(call, lambda _: ()), lambda value: min(value, 0) if type(value) is int else value)

    assert_all_pass(case(check, call) for call in degenerate_calls())


def test_elementwise_operators_take_empty_and_zero_dimensional_tensors():
    def check(call, shape):
        assert call.observations()[0].shape == shape

    assert_all_pass(
        case(check, reshaped(call, lambda old, new=shape: old and new), shape)
        for call in largest_calls()
        if call.operator.entry.implementation == "formula" and sizes_in(call)
        for shape in ((), (2, 0))
        if not any(leaf.adapt is not Input.adapt for leaf in leaves(call.sample.args) if isinstance(leaf, Input))
    )
