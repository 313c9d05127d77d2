"""Small functions of the kind that people script, each with the arguments to try it on."""

# ruff: noqa: B905, C416, C419, RUF005, SIM300, UP006, UP007, UP031, UP032, UP035, UP045

import enum
import math
from dataclasses import dataclass
from typing import Any, Dict, List, NamedTuple, Optional, Tuple, Union

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor

PROGRAMS = {}
SCALE, NAMES, TABLE = 2.5, ("a", "b"), {"one": 1, "two": 2}


def given(*calls):
    def register(function):
        PROGRAMS[function.__name__] = function, [call if isinstance(call, tuple) else (call,) for call in calls]
        return function

    return register


def x(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(math.prod(shape) + len(shape)))


# Numbers


@given((7, 2), (-7, 2), (7, -2), (0, 5))
def integer_arithmetic(a: int, b: int):
    return a + b, a - b, a * b, a / b, a // b, a % b, a**2, -a, abs(a), a & b, a | b, a ^ b, ~a, a << 2, a >> 1


@given((7.5, 2), (-7.5, 2), (0.25, -3))
def mixed_arithmetic(a: float, b: int):
    return a + b, b - a, a // b, a % b, a**b, 2**b, divmod(a, b), round(a), int(a), float(b), bool(a), min(a, b)


@given(0.3, 2.0)
def math_functions(a: float):
    rounded = math.floor(a), math.ceil(a), math.isnan(a), math.isinf(a)
    return math.sqrt(a), math.exp(a), math.log(a), math.log(a, 2), math.pow(a, 2), math.atan2(a, math.pi), rounded


@given((1, 2, 3), (2, 2, 1), (0, 0, 0))
def comparisons_and_logic(a: int, b: int, c: int):
    return a < b <= c, a == b or c > 2, not a, a and b, a or c, max(a, b, c), a in (1, 5), b not in [a, c]


@given(0, 3)
def number_that_becomes_a_float(n: int):
    total = 0
    for i in range(n):
        total += i / 2
    return total


# Tensors


@given((x(2, 3), x(3)))
def tensor_arithmetic(a, b):
    return a + b, 1 - a, 2 / a, a // 0.5, a % 2, 2**a, a**2, -a, a @ b, 3 * a, 0 < a, (a > 0) & (b > 0), ~(a > 0)


@given(x(2, 3))
def augmented_assignment_writes(a):
    a += 1
    a[0] *= 2
    a[:, 1] -= a[:, 0]
    a /= 4
    a %= 0.3
    a **= 2
    return a


@given((x(3, 4, 5), 1), (x(2, 4, 3), -1))
def subscripts(a, i: int):
    views = a[i], a[:, i], a[..., i], a[1:, ::2, :i], a[None, ..., None, i], a[..., None], a[:], a[-1, 0, i]
    rows, mask = torch.tensor([1, 0]), a[:, :, 0] > 0
    return views, a[rows], a[:, rows], a[..., rows], a[rows, :, rows], a[mask], a[mask, 1], a[[0, 1]], a[0, [i, 0]]


@given((x(3, 4), 2))
def subscript_assignment(a, i: int):
    a[0] = 1
    a[1, i:] = a[2, :i]
    a[a < 0] = 0.5
    a[torch.tensor([0, 2]), 1] = torch.tensor([7.0, 8.0])
    a[..., -1] = i
    a[2] = a[:1] * 2
    return a


@given(x(2, 3, 4))
def sizes_and_views(a):
    b, c, d = a.shape
    first, *rest = a.size()
    flat = a.view(b, -1), a.reshape([b * c, d]), a.view(*rest, first), a.view(a.shape[:-1] + (2, 2)), a.permute(2, 0, 1)
    return flat, a.dim(), a.ndim, a.numel(), len(a), a.size(-1), a.shape == (2, 3, 4), a[0].T, a.shape[1:].numel()


@given(x(2, 3))
def conversions(a):
    made = torch.zeros(2, a.size(1), dtype=a.dtype, device=a.device), torch.arange(a.size(0)), a.new_ones(2)
    casts = a.long(), a.to(torch.float64), a.to("cpu", torch.int32), a.to(made[1]), a.to(dtype=a.dtype), a.cpu()
    numbers = int(a[0, 0]), float(a.sum()), a.max().item(), a.dtype == torch.float32, a.device.type, a.is_cuda
    return made, casts, numbers, torch.tensor([[a.size(0), 2], [3, 4]]), torch.tensor(1.5), a.type_as(made[1])


@given(x(3, 4))
def operators_with_keywords(a):
    values, indices = a.max(dim=1)
    top = torch.topk(a, k=2, dim=-1)
    others = torch.cat((a, a), dim=1), torch.stack([a, a]), a.sum((0, 1), keepdim=True), a.where(a > 0, 0.0)
    spelled = torch.einsum("ij,kj->ik", a, a), a.norm(dim=1), torch.clamp(input=a, min=0), torch.split(a, [1, 2])
    return values, indices, top.values, top[1], others, spelled, torch.nonzero(a > 0), torch.linalg.norm(a)


@given(x(2, 3, 6, 6))
def functional_layers(a):
    pooled = F.max_pool2d(a, 2), F.avg_pool2d(a, (2, 3)), F.adaptive_avg_pool2d(a, 1), F.pad(a, [1, 1], mode="constant")
    resized = F.interpolate(a, scale_factor=2.0), F.interpolate(a, size=a.shape[1:3], mode="bilinear")
    return pooled, resized, F.softmax(a, dim=1), F.dropout(a, 0.5), F.layer_norm(a, a.shape[-1:]), F.normalize(a)


@given(x(3, 2))
def iteration_over_a_tensor(a):
    total = torch.zeros(2)
    for i, row in enumerate(a):
        total += row * i
    first, second = a.t()
    return total, first, second


@given(x(4))
def tolist_with_a_type(a):
    values: List[float] = a.tolist()
    return sum(values), torch.jit.annotate(List[int], a.long().tolist())


# Control flow


@given(x(3), -x(3).abs())
def branch_on_data(a):
    if a.sum() > 0:
        b = a * 2
    elif a.min() < -100:
        b = a
    else:
        b = a - 1
    return b


@given(0, 1, 5, 30)
def break_and_continue(n: int):
    total = 0
    for i in range(n):
        if i % 2 == 0:
            continue
        for j in range(i, 0, -1):
            if j == 3:
                break
            total += j
        if total > 60:
            break
        total += 100 if i == 1 else 1
    return total


@given(1, 6, 27)
def collatz(n: int):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@given(([1, 2, 3], 2), ([1, 2], 7), ([], 0))
def return_from_nested_loops(items: List[int], wanted: int) -> Tuple[int, int]:
    for i, a in enumerate(items):
        for b in items:
            if a * b == wanted:
                return i, b
    return -1, -1


@given(1.0, 100.0)
def endless_loop_with_return(value: float):
    while True:
        value = value / 2
        if value < 1:
            return value


@given(-1, 0, 1, 2)
def return_on_some_paths(n: int):
    if n >= 0:
        if n == 1:
            return "one"
        n += 10
    if n == 10:
        return "zero"
    return str(n)


@given(4, 7)
def loop_with_else(n: int):
    for i in range(2, n):
        if n % i == 0:
            result = False
            break
    else:
        return True
    result = False
    return result


@given(0, 2)
def variables_swap_in_a_loop(n: int):
    a, b = 0, 1
    for _ in range(n + 5):
        a, b = b, a + b
    return a, b


@given((x(2), 0), (x(2), 3))
def accumulator_starts_as_none(a, n: int):
    best = None
    for i in range(n):
        best = a * i if best is None else torch.maximum(best, a * i)
    return best


@given(([x(2), x(2) + 1],), ([],))
def accumulator_starts_as_zero(items: List[Tensor]):
    total = 0
    for item in items:
        total = total + item.sum()
    return total * 2


# Optionals and unions


@given((x(2), None, None), (x(2), x(2), 3))
def optional_refinement(a, bias: Optional[Tensor], n: Optional[int]):
    if bias is not None and n is not None:
        a = a + bias * n
    if n is None:
        n = 7
    if bias is None:
        return a * n
    return a - bias + n


@given((None,), ((x(2), x(3)),))
def optional_tuple(state: Optional[Tuple[Tensor, Tensor]]):
    if state is None:
        state = torch.zeros(2), torch.ones(3)
    h, c = state
    return h.sum() + c.sum()


@given(2, None)
def assertion_refines(n: Optional[int]):
    missing = n is None
    if not missing:
        assert n is not None
        return n + 1
    return 0


@given(3, "abc", [1, 2])
def union_argument(value: Union[int, str, List[int]]):
    if isinstance(value, int):
        return value
    if isinstance(value, str):
        return len(value)
    return sum(value)


@given(3, x(2), ([x(2)],), "text")
def any_argument(value: Any):
    if isinstance(value, Tensor):
        return value.numel()
    if torch.jit.isinstance(value, List[Tensor]):
        return value[0].dim()
    return value + 1 if isinstance(value, int) else -1


# Containers


@given([3, 1, 2], [5])
def list_methods(items: List[int]):
    copy = list(items)
    copy.append(9)
    copy.extend([4, items[0]])
    copy.insert(0, copy.pop())
    copy[1] = -copy[1]
    copy += [0]
    del copy[2]
    ordered = sorted(copy)
    copy.reverse()
    return copy, ordered, copy[1:-1], copy[::-1], copy.index(0), copy.count(4), items * 2, items + [1], max(items)


@given(0, 4)
def lists_that_alias(n: int):
    first = [1]
    second = first
    for i in range(n):
        second.append(len(first) + i)
    rows = [first, [0]]
    rows[0].append(-1)
    return first, rows


@given(True, False)
def list_changed_in_a_branch(flag: bool):
    items = []
    size = len(items)
    if flag:
        items.append(2.5)
    else:
        size += 1
    return len(items), size, [item * 2 for item in items]


@given(([1, 2, 3, 4], [x(2), x(2), x(2)]))
def comprehensions(numbers: List[int], tensors: List[Tensor]):
    even = [n * n for n in numbers if n % 2 == 0]
    pairs = [(a, b) for a in numbers for b in range(a) if a + b == 4]
    scaled = torch.stack([t * n for t, n in zip(tensors, numbers)])
    facts = any(n > 3 for n in numbers), all([n > 1 for n in numbers]), [n for n in reversed(numbers)]
    return even, pairs, scaled, facts, {str(n): n for n in numbers}, sum(tensors)


@given(({"a": x(2), "b": x(3)}, "a"), ({}, "z"))
def dicts(table: Dict[str, Tensor], key: str):
    sizes: Dict[str, int] = {}
    for name, value in table.items():
        sizes[name + "!"] = value.numel()
    found = table.get(key)
    extra = {"k": 1, **sizes}
    extra.update({key: 5})
    return sizes, extra, key in table, found is None, sizes.get(key, -1), list(sizes.keys()), len(table), TABLE["two"]


@given(["a", "b", "a"])
def word_counts(words: List[str]):
    counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1 if len(words) > 0 else 0
    return counts


class Point(NamedTuple):
    x: Tensor
    weight: float = 1.0


@given((Point(x(2), 2.0),))
def named_tuples(point: Point) -> Point:
    moved = Point(point.x + 1)
    return Point(weight=moved.weight + point[1], x=moved._replace(weight=0.0).x)


@given((x(2), 1))
def tuples(a, i: int):
    mixed = (a, 1, "s")
    kinds = [isinstance(item, Tensor) for item in mixed]
    return mixed[1:] + (2.0,), (4, 5, 6)[i], len(mixed), kinds


@given(("Hello, World", 3, 2.5))
def strings(text: str, n: int, value: float):
    methods = text.upper(), text.split(", "), text.replace("l", "L"), text.startswith("He"), text[1:4], text[-1]
    formats = f"{n:03d} {value:.2f} {text!r} {{}}", "{} and {}".format(n, value), "%d%% of %s" % (n, text)
    return methods, formats, "-".join([c for c in text if c in "lo"]), text * 2, text < "Z", ord(text[0]), len(text)


# Calls


def affine(a, scale: float = 2.0, *, shift: int = 0):
    return a * scale + shift


def power(a, n):
    return a if n == 1 else a * power(a, n - 1)


@given((x(2), True), (x(2), False))
def calls(a, flag: bool):
    def twice(function, value):
        return function(function(value))

    activation = torch.relu if flag else torch.tanh
    return affine(a), affine(a, shift=1, scale=SCALE), twice(lambda b: b + a, a), activation(a), power(a, 3), NAMES


@given((x(2),), (x(2), 3, (1.0, 2.0), "b"))
def defaults(a, n: int = 2, pair: Tuple[float, float] = (0.5, 1.5), name: Optional[str] = None):
    return a * n + pair[1], name


@given((x(2), 2, [1.5]))
def type_comment(a, n, scales):
    # type: (Tensor, int, List[float]) -> Tensor
    return a * n * scales[0]


class Counter:
    def __init__(self, start: int):
        self.count = start
        self.history: List[int] = []

    def add(self, amount: int):
        self.history.append(self.count)
        self.count += amount

    @property
    def doubled(self):
        return self.count * 2


@dataclass
class Settings:
    gain: float
    offset: int = 1


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@given(0, 3)
def classes(n: int):
    counter, settings = Counter(1), Settings(n / 2)
    for i in range(n):
        counter.add(i)
    mode = Mode.FAST if n > 1 else Mode.EXACT
    return counter.doubled, counter.history, settings.gain + settings.offset, mode == Mode.FAST, mode.name


@torch.jit.script
class Span:
    def __init__(self, start: int, end: Optional[int] = None):
        self.start, self.end, self.label = start, end, None

    def __len__(self):
        return 0 if self.end is None else self.end - self.start

    def __add__(self, other):
        return Span(min(self.start, other.start), other.end)


@given(0, 3)
def instances_in_containers(n: int):
    spans: List[Span] = [Span(5)]
    for i in range(n):
        spans.append(Span(i, 2 * i) if i > 1 else spans[0])
        spans[0].start += 1
        spans[-1].label = "last"
    return [len(span + spans[-1]) for span in spans], spans[0].start, spans[0].label


@torch.jit.script
class Tally:
    def __init__(self, count: int):
        self.count = count

    def __len__(self):
        return self.count

    def __eq__(self, other):
        return self.count == other.count

    def __contains__(self, number: int):
        return number < self.count

    def __iadd__(self, amount: int):
        self.count += amount
        return self

    def __enter__(self):
        self.count += 1
        return self.count

    def __exit__(self, kind: Any, error: Any, trace: Any):
        self.count *= 10


@given(0, 1, 3)
def special_methods(n: int):
    tally, perhaps = Tally(n), Tally(n - 1) if n > 0 else None
    facts = bool(tally), not tally, 1 if perhaps else 0, tally != Tally(1), 2 in tally, 2 not in tally
    tally += 2
    for i in range(3):
        with tally as entered:
            if i == n:
                break
            tally += entered
    return facts, tally.count


@given((x(3, 3), True), (x(3, 3), False))
def scopes(a, narrows: bool):
    with torch.profiler.record_function("product"), torch.autocast("cpu", torch.float16, enabled=narrows):
        narrow = a @ a
        with torch.autocast("cpu", enabled=False):
            wide = a @ a
    return narrow, wide, a @ a


@given(x(2), x(5))
def futures_in_a_loop(a):
    futures: List[torch.jit.Future[Tensor]] = []
    for i in range(len(a)):
        futures.append(torch.jit.fork(torch.add, a, i))
    return [torch.jit.wait(future) for future in futures], futures[-1].wait()


@given([1.0])
def nested_classes(items: List[float]):
    return isinstance(items, (int, (tuple, list))), isinstance(items[0], (int, (tuple, list)))


@given(x(2), x(2).double())
def limits_of_a_dtype(a):
    return torch.finfo(a.dtype).eps
