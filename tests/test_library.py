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
    assert torch.autograd.grad(twice(x, 0), x)[0].item() == 2
    library.define("cut (Tensor x)->Tensor")
    library.impl("cut", lambda x: x.detach() * 2, "CPU")
    with pytest.raises(RuntimeError, match="no autograd formula"):
        torch.ops.scratch.cut(x).backward()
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


def test_a_kernel_gets_its_arguments_as_the_schema_types_them(library):
    seen = []
    library.define("note(Tensor x, float scale, int[2] size) -> ()")
    library.impl("note", lambda x, scale, size: seen.append((scale, size)), "CPU")
    torch.ops.scratch.note(torch.ones(1), 3, 2)
    torch.ops.scratch.note(torch.ones(1), torch.tensor(0.5), (1, torch.tensor(4)))
    assert repr(seen) == "[(3.0, [2, 2]), (0.5, [1, 4])]"
    with pytest.raises(RuntimeError, match="argument 'scale'"):
        torch.ops.scratch.note(torch.ones(1), "3", 2)


def test_opcheck_accepts_an_operator_that_keeps_its_word():
    results = torch.library.opcheck(weighted_sum, ([torch.ones(2, requires_grad=True)], 2.0), {"negate": True})
    assert list(results.values()) == ["SUCCESS"] * 4


@pytest.mark.parametrize(
    ("kernel", "requires_grad", "failing"),
    [
        (lambda x: x.add_(1).clone(), False, "test_schema"),
        (lambda x: x[:], False, "test_schema"),
        (lambda x: x * 2, True, "test_autograd_registration"),
        (lambda x: x.double(), False, "test_faketensor"),
    ],
)
def test_opcheck_finds_an_operator_that_does_not(library, kernel, requires_grad, failing):
    library.define("faulty(Tensor x) -> Tensor")
    library.impl("faulty", kernel, "CPU")
    library.impl("faulty", torch.empty_like, "Meta")
    x = torch.ones(2, requires_grad=requires_grad)
    with pytest.raises(Exception, match=f"{failing} failed"):
        torch.library.opcheck(torch.ops.scratch.faulty.default, (x,))


def test_an_operator_can_have_its_own_rules_for_a_mode_and_for_autocast(library):
    class Refusing(TorchDispatchMode):
        pass

    library.define("same(Tensor x) -> Tensor")
    library.impl("same", torch.clone, "CPU")
    torch.library.register_torch_dispatch("scratch::same", Refusing, lambda mode, op, types, args, kwargs: -args[0])
    torch.library.register_autocast("scratch::same", "cpu", torch.float16)
    x = torch.ones(1)
    with Refusing():
        negated = torch.ops.scratch.same(x)
    with torch.autocast("cpu"):
        narrowed = torch.ops.scratch.same(x)
    assert negated.item() == -1 and narrowed.dtype == torch.float16
