"""The checks that every operator must pass, on each of its samples and in each of its dtypes. See samples/."""

import contextlib
import re

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import forward_ad
from sample_calls import (
    BY_ENTRY,
    OPERATORS,
    Call,
    as_array,
    function_of,
    is_inexact,
    is_tensor,
    leaves,
    map_nested,
    name_of,
    weights_like,
)
from samples.table import ROWS

pytestmark = pytest.mark.filterwarnings("ignore")

TOLERANCES = {
    "bfloat16": 2e-2,
    "float16": 3e-3,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-10,
    "complex128": 1e-10,
}
DOUBLES = (torch.float64, torch.complex128)
# For checks of the shared machinery, to which float64 is no different from float32.
ONE_OF_EACH_PATH = (torch.bool, torch.int64, torch.bfloat16, torch.float32, torch.complex128)
HELPER_NAME = re.compile("^_|^native_|_backward|_forward")
MODULES = {"torch": "_VariableFunctions", "nn": "_nn", "linalg": "_linalg", "special": "_special", "fft": "_fft"}


def for_rows(wanted=lambda row: True):
    return pytest.mark.parametrize("row", [row for row in ROWS if wanted(row)], ids=lambda row: row.name)


def run_check(name, row, check, dtypes=None):
    """Calls `check` with each of the row's calls. In a dtype in which it is listed as failing, one of them must."""
    __tracebackhide__ = True
    for dtype in row.dtypes:
        if dtypes is not None and dtype not in dtypes:
            continue
        is_listed = name_of(dtype) in row.fails.get(name, "").split()
        with pytest.raises((AssertionError, RuntimeError)) if is_listed else contextlib.nullcontext():
            for number, sample in enumerate(row.samples):
                try:
                    check(Call(row, sample, dtype))
                except (AssertionError, RuntimeError) as error:
                    error.args = (f"{row.name}, sample {number}, {name_of(dtype)}: {error}",)
                    raise


def assert_same_values(call, actual, expected, slack=1):
    if isinstance(actual, torch.dtype):
        assert name_of(actual) == name_of(expected)
        return
    dtypes = [call.dtype, actual.dtype] if is_tensor(actual) else [call.dtype]
    tolerance = slack * call.row.slack * max(TOLERANCES.get(name_of(dtype), 0) for dtype in dtypes)
    if is_tensor(actual) and not is_inexact(actual):
        tolerance = 0
    actual, expected = np.asarray(as_array(actual)), np.asarray(as_array(expected))
    assert actual.shape == expected.shape
    if (actual == expected).all():
        return
    # A small result may be the difference of terms as large as the others.
    scale = np.clip(np.abs(expected[np.isfinite(expected)] * 1.0).max(initial=0), 1, 10)
    if not (abs(actual * 1.0 - expected) < tolerance * scale).all():  # Only quicker than the next line.
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)


def assert_same(call, actuals, expecteds, slack=1):
    assert len(actuals) == len(expecteds)
    for actual, expected in zip(actuals, expecteds, strict=True):
        if is_tensor(expected):
            assert (tuple(actual.shape), name_of(actual.dtype)) == (tuple(expected.shape), name_of(expected.dtype))
        if expected is None:
            assert actual is None
        elif not call.row.is_ambiguous:
            assert_same_values(call, actual, expected, slack)


@for_rows(lambda row: row.reference is not None)
def test_values_match_numpy(row):
    def check(call):
        results = call.results()
        args, kwargs = map_nested(as_array, call.arguments())
        if is_inexact(results[0]) and not call.dtype.is_floating_point and not call.dtype.is_complex:
            # NumPy would compute with booleans in float16, and keep integers where we promote them.
            args, kwargs = map_nested(as_array, call.arguments([x.double() for x in call.variables()]))
        if row.is_ambiguous:
            kwargs["result"] = as_array(results[0]) if len(results) == 1 else map_nested(as_array, results)
        with np.errstate(all="ignore"):
            expected = row.reference(*args, **kwargs)
        assert isinstance(expected, tuple) or len(leaves(expected)) == len(results)
        for actual, value in zip(results[: len(leaves(expected))], leaves(expected), strict=True):
            assert_same_values(call, actual, value)

    run_check("numpy", row, check)


@for_rows()
def test_results_and_gradients_match_pytorch(row, pytorch):
    def check(call):
        theirs = Call(row, call.sample, call.dtype, pytorch)
        try:
            expected = theirs.results()[: row.public_results]
        except NotImplementedError:  # It has no kernel for this dtype.
            return
        assert_same(call, call.results()[: row.public_results], expected, slack=3)
        if call.has_gradient:
            try:
                expected = theirs.gradients()
            except RuntimeError:  # It has no derivative, or one that does not run.
                return
            assert_same(call, call.gradients(), expected, slack=3)

    if not hasattr(pytorch.ops.aten, row.name):
        pytest.skip("PyTorch has no such operator")
    run_check("pytorch", row, check)


def spellings(operator):
    """Every way to call one overload from Python. An out variant takes `out=`."""
    schema = operator.schema
    out_names = [argument.name for argument in schema.out_arguments]

    def from_ops(*args, out=None, **kwargs):
        outputs = [out] if len(out_names) == 1 else out or ()
        return function_of(operator)(*args, **kwargs, **dict(zip(out_names, outputs, strict=True)))

    def method(*args, **kwargs):
        position = next((i for i, argument in enumerate(schema.arguments) if argument.name == "self"), 0)
        return getattr(args[position], schema.name)(*args[:position], *args[position + 1 :], **kwargs)

    yield from_ops
    for place in sorted(operator.exposure):
        yield method if place == "method" else getattr(getattr(torch._C, MODULES[place]), schema.name)


def poisoned(like, spacing):
    """A tensor for out=, and the gaps between its elements."""
    canvas = torch.full(
        (*like.shape, spacing), float("nan") if is_inexact(like) else 1, dtype=like.dtype, device=like.device
    )
    return canvas[..., 0], canvas[..., 1:]


def contents(tensors):
    return [as_array(tensor).tobytes() for tensor in leaves(tensors) if is_tensor(tensor)]


def check_out(call, function, expected):
    def write(outputs):
        args, kwargs = call.arguments()
        returned = call.run(args, kwargs | {"out": outputs[0] if len(outputs) == 1 else outputs}, function)
        assert all(a is b for a, b in zip(returned, outputs, strict=True))
        assert_same(call, outputs, expected)

    write(tuple(result.new_empty(0) for result in expected))
    for spacing in (1, 2):
        outputs, gaps = zip(*(poisoned(result, spacing) for result in expected), strict=True)
        untouched = contents(gaps)
        write(outputs)
        assert contents(gaps) == untouched


def check_variants(call):
    expected = call.results()
    entry, untouched = call.operator.entry, contents(call.arguments()[0])
    for operator in BY_ENTRY[entry.where]:
        for function in spellings(operator):
            args, kwargs = call.arguments()
            if operator.schema.out_arguments:
                check_out(call, function, expected)
            elif not operator.schema.is_inplace:
                assert_same(call, call.run(args, kwargs, function), expected)
                assert contents(args) == untouched
            elif operator is call.operator or (
                args[0].dtype == expected[0].dtype and (entry.is_view or args[0].shape == expected[0].shape)
            ):
                assert call.run(args, kwargs, function)[0] is args[0]
                assert_same(call, args[:1], expected[:1])


@for_rows()
def test_functions_methods_aliases_inplace_and_out_agree(row):
    run_check("variants", row, check_variants, ONE_OF_EACH_PATH)


def transposed_with_gaps(tensor):
    canvas = tensor.new_zeros(*tensor.shape[::-1], 3)
    return canvas[..., 1].permute(tuple(range(tensor.dim()))[::-1]).copy_(tensor).detach()


def backwards(tensor):
    return torch.empty_like(tensor)[(slice(None, None, -1),) * tensor.dim()].copy_(tensor).detach()


def channels_last(tensor):
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=formats.get(tensor.dim(), torch.contiguous_format))


def with_lazy_bits(tensor):
    return torch.empty_like(tensor).conj()._neg_view().copy_(tensor).detach() if is_inexact(tensor) else tensor


@for_rows(lambda row: not row.reads_layout)
def test_the_layout_of_inputs_makes_no_difference(row):
    def check(call):
        expected = call.observations()
        for arrange in (transposed_with_gaps, backwards, channels_last, with_lazy_bits):
            assert_same(call, Call(row, call.sample, call.dtype, arrange=arrange).observations(), expected)

    run_check("strided", row, check, ONE_OF_EACH_PATH)


@for_rows(lambda row: not row.reads_layout)
def test_compiling_makes_no_difference(row, defer_everything):
    def still_pending(tensor):
        return tensor * 1 if tensor.is_floating_point() else tensor

    def check(call):
        compiled = torch.compile(Call(row, call.sample, call.dtype, arrange=still_pending).observations)
        assert_same(call, compiled(), call.observations())

    run_check("compiled", row, check, [torch.float32])


@for_rows()
def test_meta_results_have_the_cpu_layouts(row):
    def facts(call):
        return [(y.shape, y.dtype, y.stride()) if is_tensor(y) else y for y in call.observations()]

    def check(call):
        meta = Call(row, call.sample, call.dtype, device="meta")
        if row.reads_values:
            with pytest.raises(RuntimeError, match="meta"):
                meta.results()
        else:
            assert facts(meta) == facts(call)
            assert all(y.is_meta for y in meta.results() if is_tensor(y))

    run_check("meta", row, check, ONE_OF_EACH_PATH)


def inner(first, second):
    """The dot product of two lists of tensors, as vectors of real numbers. It leaves out NaN, which has no slope."""
    return sum(np.nansum((as_array(a).conj() * as_array(b)).real) for a, b in zip(first, second, strict=True))


class Slope:
    """A function's slope along one random direction, seen from another. Any wrong entry of a Jacobian changes it."""

    def __init__(self, function, point):
        self.function, self.point = function, point
        self.direction = [weights_like(torch, x, 10 + i) for i, x in enumerate(point)]
        self.weights = [weights_like(torch, y, 20 + i) for i, y in enumerate(self.outputs(self.variables()))]

    def variables(self, step=0.0):
        return [(x + step * d).requires_grad_() for x, d in zip(self.point, self.direction, strict=True)]

    def outputs(self, variables):
        return [y for y in self.function(variables) if is_inexact(y)]

    def by_differences(self, step=1e-6):
        above, below = (inner(self.weights, self.outputs(self.variables(each))) for each in (step, -step))
        return pytest.approx((above - below) / (2 * step), rel=1e-6, abs=1e-6)

    def by_backward(self):
        variables = self.variables()
        pairs = [(y, w) for y, w in zip(self.outputs(variables), self.weights, strict=True) if y.requires_grad]
        if not pairs:
            return 0
        outputs, weights = zip(*pairs, strict=True)
        gradients = torch.autograd.grad(outputs, variables, weights, allow_unused=True)
        return sum(inner([g], [d]) for g, d in zip(gradients, self.direction, strict=True) if g is not None)

    def by_forward(self):
        with forward_ad.dual_level():
            duals = [forward_ad.make_dual(x, d) for x, d in zip(self.point, self.direction, strict=True)]
            tangents = [forward_ad.unpack_dual(y).tangent for y in self.outputs(duals)]
            return sum(inner([w], [t]) for w, t in zip(self.weights, tangents, strict=True) if t is not None)


def differentiates(row):
    return row.has_gradient and not set(row.dtypes).isdisjoint(DOUBLES)


@for_rows(differentiates)
def test_backward_gives_the_slope(row):
    def check(call):
        if call.has_gradient:
            slope = Slope(call.results, call.variables())
            assert slope.by_backward() == slope.by_differences()

    run_check("backward", row, check, DOUBLES)


@for_rows(differentiates)
def test_forward_mode_gives_the_slope(row):
    def check(call):
        if call.has_gradient:
            slope = Slope(call.results, call.variables())
            assert slope.by_forward() == slope.by_differences()

    run_check("forward", row, check, DOUBLES)


@for_rows(differentiates)
def test_backward_differentiates_again(row):
    def check(call):
        if call.has_gradient:
            count = len(call.variables())

            def backward(variables):
                return call.gradients(variables[:count], create_graph=True, scale=variables[count])

            # The scale multiplies the incoming gradients, so that the slope with respect to them counts too.
            slope = Slope(backward, [*call.variables(), torch.tensor(0.75, dtype=torch.float64)])
            assert slope.by_backward() == slope.by_differences()

    run_check("twice", row, check, DOUBLES)


def test_every_operator_has_samples():
    """An operator that only serves others needs no row of its own, as long as their samples are seen to call it."""
    with torch.autograd.profiler.profile() as profile:
        for row in ROWS:
            for sample in row.samples:
                Call(row, sample, torch.float32 if torch.float32 in row.dtypes else row.dtypes[0]).observations()
    called = {event.name.removeprefix("aten::") for event in profile.function_events}
    covered = {row.name for row in ROWS} | set(filter(HELPER_NAME.search, called))
    missing = {operator.entry.schema.name for operator in OPERATORS} - covered
    assert not missing, f"tests/samples has no row for {sorted(missing)}"
