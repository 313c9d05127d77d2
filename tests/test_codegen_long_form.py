"""The generator's long entry form."""

import pytest
import yaml

from rushlight.codegen import dest, gen
from rushlight.codegen.model import TableError
from rushlight.codegen.source import FamilySource
from rushlight.codegen.table import read_table

SHORT = """
- func: blend(Tensor self, Tensor other, Scalar weight=1) -> Tensor
  variants: function, method, inplace, out
  formula: SoftBlend on bool, integer, floating
  derivative:
    self: grad
- func: split2(Tensor self) -> (Tensor low, Tensor high)
  variants: function, out
  shape: split2_shape
  cpu: split2_kernel
- func: twice(Tensor self) -> Tensor
  composite: twice
"""
LONG = """
- func: blend(Tensor self, Tensor other, Scalar weight=1) -> Tensor
  variants: function, method
  structured_delegate: blend.out
  derivative:
    self: grad
- func: blend_(Tensor(a!) self, Tensor other, Scalar weight=1) -> Tensor(a!)
  structured_delegate: blend.out
- func: blend.out(Tensor self, Tensor other, Scalar weight=1, *, Tensor(a!) out) -> Tensor(a!)
  structured: True
  ufunc_inner_loop:
    Generic: soft_blend (All, Half)
    ScalarOnly: soft_blend (Bool)
- func: split2(Tensor self) -> (Tensor low, Tensor high)
  structured_delegate: split2.out
- func: split2.out(Tensor self, *, Tensor(a!) low, Tensor(b!) high) -> (Tensor(a!) low, Tensor(b!) high)
  structured: True
  dispatch:
    CPU, CUDA: split2_kernel
- func: twice(Tensor self) -> Tensor
"""


def generate(folder, table):
    (folder / "family.yaml").write_text(table)
    return gen.Generator(read_table(folder)).files()


def test_both_forms_generate_the_same_code(tmp_path):
    assert generate(tmp_path, LONG) == generate(tmp_path, SHORT)


def test_a_groups_pieces_are_those_of_the_build(tmp_path):
    parsed = gen.parse_native_yaml_struct(yaml.load(LONG, gen.LineLoader), set())
    blend, split, _ = gen.get_grouped_native_functions(parsed.native_functions)
    files = generate(tmp_path, LONG)

    assert dest.compute_ufunc_cpu_kernel(blend) in files["loops/family.cpp"]
    assert "split2_shape" in gen.compute_meta_function_declaration(split)
    assert gen.compute_meta_function_declaration(split) in files["rush/impl/family.h"]
    assert "formulas::SoftBlend::forward(self[i], other, weight)" in dest.compute_ufunc_cuda(blend)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("  structured: True\n  ufunc", "  ufunc", r"ufunc must be structured\n  in family.yaml:9: blend.out"),
        ("(Bool)", "(Boolean)", r"not Boolean\n  in family.yaml:9"),
        ("ScalarOnly: soft_blend", "ScalarOnly: hard_blend", "must have same ufunc name"),
        ("delegate: split2.out", "delegate: split3.out", r"split3.out is missing.*\n  in family.yaml:14: split2"),
        ("split2(Tensor self)", "split2(Tensor self, int dim)", "split2 has other arguments"),
        ("CPU, CUDA", "CPU, TPU", "not TPU"),
    ],
)
def test_a_mistake_is_reported_with_its_entry_and_line(tmp_path, before, after, message):
    with pytest.raises(TableError, match=message):
        generate(tmp_path, LONG.replace(before, after))


def test_a_name_is_fresh_even_if_its_numbered_form_is_taken():
    source = FamilySource("family")
    assert len({source.fresh_name(hint) for hint in ("norm", "norm_2", "norm")}) == 3
