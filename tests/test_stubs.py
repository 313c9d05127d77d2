"""The type stubs of the extension name only what it has."""

import ast
from pathlib import Path

import pytest

import rushlight as torch
from rushlight import _ir

STUBS = Path(torch.__file__).parent / "_C"


def declarations(file, cls=None):
    body = ast.parse((STUBS / file).read_text()).body
    if cls is not None:
        (body,) = (node.body for node in body if isinstance(node, ast.ClassDef) and node.name == cls)
    names = {node.name for node in body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    names |= {node.target.id for node in body if isinstance(node, ast.AnnAssign)}
    return {name for name in names if name.startswith("__") or not name.startswith("_")} - {"__getattr__"}


@pytest.mark.parametrize(
    ("file", "cls", "owner"),
    [
        ("__init__.pyi", None, torch._C),
        ("_VariableFunctions.pyi", None, torch._C._VariableFunctions),
        ("_nn.pyi", None, torch._C._nn),
        ("_exports.pyi", None, torch),
        *(("_graphs.pyi", name, getattr(_ir, name)) for name in "Type Value Node Block Graph Function Object".split()),
        ("_methods.pyi", "OperatorMethods", torch.Tensor),
        *(("__init__.pyi", name, getattr(torch._C, name)) for name in ("Tensor", "dtype", "device", "Generator")),
    ],
)
def test_every_declared_name_exists(file, cls, owner):
    declared = declarations(file, cls)
    assert declared
    assert {name for name in declared if not hasattr(owner, name)} == set()


def test_every_dtype_is_declared():
    assert {name for name, value in vars(torch).items() if isinstance(value, torch.dtype)} <= declarations(
        "_exports.pyi"
    )
