"""Every row of the sample table, on a GPU against the CPU."""

from dataclasses import replace

import numpy as np
import pytest

import rushlight as torch
from sample_calls import BY_NAME, Call, Drawn, is_tensor, leaves
from samples.table import KINDS
from test_operators import (
    assert_same,
    backwards,
    channels_last,
    check_variants,
    for_rows,
    run_check,
    transposed_with_gaps,
    with_lazy_bits,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore", "error:.*so a slower kernel takes its place"),
    pytest.mark.usefixtures("full_precision"),
]


def on_gpu(call, **options):
    return Call(call.row, call.sample, call.dtype, device="cuda", **options)


def is_random(call):
    """A GPU draws other numbers than the CPU does."""
    before = torch.default_generator.manual_seed(0).get_state()
    call.results()
    return not torch.equal(before, torch.default_generator.get_state())


def check_agreement(call, **options):
    if is_random(call):
        call = Call(replace(call.row, is_ambiguous=True), call.sample, call.dtype)
    actual, expected = on_gpu(call, **options).observations(), call.observations()
    assert_same(call, actual, expected, slack=3)
    if not options:
        pairs = [(y, x) for y, x in zip(actual, expected, strict=True) if is_tensor(y) and y.layout == torch.strided]
        assert all(y.stride() == x.stride() for y, x in pairs)


@for_rows()
def test_results_and_gradients_agree_with_the_cpu(row):
    run_check("cuda", row, check_agreement)
    for sample in row.samples if torch.bfloat16 in row.dtypes else ():
        check_agreement(Call(row, sample, torch.float16))


@for_rows(lambda row: any("formula" in operator.entry.keys for operator in BY_NAME[row.name]))
def test_formulas_agree_in_the_dtypes_that_the_samples_leave_out(row):
    for dtype in (torch.bool, torch.int32, torch.int64, torch.uint64, torch.complex64, torch.complex128):
        for sample in () if dtype in row.dtypes else row.samples:
            call = Call(row, sample, dtype)
            if not all(np.isfinite(value.array).all() for value in leaves(call.drawn) if isinstance(value, Drawn)):
                continue  # Processors differ in what integers they make of these.
            try:
                expected = call.results()
            except RuntimeError:
                with pytest.raises(RuntimeError):
                    [result.cpu() for result in on_gpu(call).results()]
            else:
                assert_same(call, on_gpu(call).results(), expected, slack=3)


@for_rows()
def test_functions_methods_inplace_and_out_agree(row, every_dtype):
    run_check("variants", row, lambda call: check_variants(on_gpu(call)), dtypes_for(row, every_dtype))


@for_rows(lambda row: not row.reads_layout)
def test_the_layout_of_inputs_makes_no_difference(row, every_dtype):
    def check(call):
        for arrange in (transposed_with_gaps, backwards, channels_last, with_lazy_bits):
            check_agreement(call, arrange=arrange)

    run_check("strided", row, check, dtypes_for(row, every_dtype))


def dtypes_for(row, every_dtype):
    return row.dtypes if every_dtype else [KINDS["f"][0] if KINDS["f"][0] in row.dtypes else row.dtypes[0]]
