import pytest

import rushlight as torch
from rushlight import Tensor
from rushlight.library import Library, custom_op, infer_schema
from rushlight.utils._python_dispatch import TorchDispatchMode


@custom_op("tests::weighted_sum", mutates_args=())
def weighted_sum(terms: list[Tensor], weight: float = 1.0, *, negate: bool = False) -> Tensor:
    total = sum(term.detach().numpy() for term in terms) * weight
    return torch.from_numpy(-total if negate else total)


def save_factor(ctx, inputs, keyword_only_inputs, output):
    ctx.count, ctx.factor = len(inputs[0]), -inputs[1] if keyword_only_inputs["negate"] else inputs[1]


weighted_sum.register_fake(lambda terms, weight, *, negate: torch.empty_like(terms[0]))
weighted_sum.register_autograd(lambda ctx, grad: ([grad * ctx.factor] * ctx.count, None), setup_context=save_factor)


@pytest.fixture
def library():
    fragment = Library("scratch", "DEF")
    yield fragment
    fragment._destroy()


def test_a_custom_operator_has_a_schema_a_gradient_and_a_meta_rule():
    op = torch.ops.tests.weighted_sum
    assert (
        str(op.default._schema)
        == "tests::weighted_sum(Tensor[] terms, float weight=1.0, *, bool negate=False) -> Tensor"
    )
    inputs = [torch.rand(3, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    assert torch.autograd.gradcheck(lambda a, b: op([a, b], 2.5, negate=True), inputs)
    assert weighted_sum([torch.ones(2, device="meta")]).is_meta
    with pytest.raises(RuntimeError, match="Expected a value of type 'float'"):
        weighted_sum(inputs, "heavy")


def test_a_mode_sees_a_custom_operator_whole():
    seen, x = [], torch.ones(2)

    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **kwargs)

    with Log():
        assert weighted_sum([x, x]).shape == (2,)
    assert seen == [torch.ops.tests.weighted_sum.default]


def test_a_declared_write_is_counted_and_an_undeclared_alias_refused():
    @custom_op("tests::increment", mutates_args=["x"])
    def increment(x: Tensor) -> None:
        x.numpy()[...] += 1

    @custom_op("tests::identity", mutates_args=())
    def identity(x: Tensor) -> Tensor:
        return x[:]

    x = torch.zeros(1)
    increment(x)
    assert (x.item(), x._version) == (1, 1)
    with pytest.raises(RuntimeError, match="may not alias"):
        identity(x)


def test_kernels_are_chosen_by_device_and_composites_differentiate(library):
    library.define("twice(Tensor x) -> Tensor")
    library.define("twice.opaque(Tensor x, int unused) -> Tensor")
    library.impl("twice", lambda x: x * 2)
    library.impl("twice.opaque", lambda x, unused: x * 2, "CPU")
    x, twice = torch.ones(1, requires_grad=True), torch.ops.scratch.twice
    assert torch.autograd.grad(twice(x), x)[0].item() == 2
    with pytest.raises(RuntimeError, match="no autograd formula"):
        twice(x, 0).backward()
    with pytest.raises(NotImplementedError, match="'Meta' backend"):
        twice(torch.ones(1, device="meta"), 0)
    with pytest.raises(RuntimeError, match="multiple times"):
        library.define("twice(Tensor y) -> Tensor")
    library._destroy()
    assert not hasattr(torch.ops.scratch, "twice")


def test_a_built_in_kernel_can_be_replaced_for_a_while():
    replacements, x = Library("aten", "IMPL"), torch.ones(1)
    replacements.impl("neg", lambda x: x * 10, "CPU")
    try:
        assert (-x).item() == 10
    finally:
        replacements._destroy()
    assert (-x).item() == -1


def test_schemas_are_inferred_from_annotations():
    def function(x: Tensor, out: Tensor | None, sizes: list[int], mode: str = "a") -> tuple[Tensor, int]: ...

    expected = '(Tensor x, Tensor(a1!)? out, SymInt[] sizes, str mode="a") -> (Tensor, SymInt)'
    assert infer_schema(function, mutates_args=["out"]) == expected
    with pytest.raises(ValueError, match="type annotation"):
        infer_schema(lambda x: x, mutates_args=())
