"""Saving and loading graphs and modules, and `rushlight show`."""

import contextlib
import gzip
import io
import random
import re
import struct
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rushlight as torch
from graph_building import built, module, network, run
from isolation import ROUNDS, assert_all_pass
from rushlight import _ir, cli
from rushlight._C._graphs import checksum
from sample_calls import SEED

VERSION_1 = Path(__file__).parent / "data" / "network-v1.rush"
X = torch.tensor([[1.0, 2.0]])


def saved(model, **options):
    file = io.BytesIO()
    _ir.save(model, file, **options)
    return file.getvalue()


def loaded(data):
    return _ir.load(io.BytesIO(data))[0]


def description_of(data):
    return data[64 : 64 + struct.unpack_from("<Q", data, 24)[0]]


def rewritten(data, description, version=1):
    """The file with another description, and with checksums that hold, as the documented format has them."""
    blobs = data[64 + -(-len(description_of(data)) // 64) * 64 :]
    body = description + bytes(-len(description) % 64) + blobs
    header = struct.pack("<8s6Q", data[:8], version, 64 + len(body), len(description), checksum(description), 0, 0)
    return header + struct.pack("<Q", checksum(header)) + body


def test_the_checksum_is_xxh64():
    assert checksum(b"") == 0xEF46DB3751D8E999
    assert checksum(b"abc") == 0x44BC2CF5AD770999
    assert checksum(b"Nobody inspects the spammish repetition") == 0xFBCEA83C8A378BF1


@pytest.mark.parametrize("mmap", [False, True])
def test_a_file_of_version_1_loads_and_trains(mmap):
    before = VERSION_1.read_bytes()
    model, extra_files = _ir.load(VERSION_1, mmap=mmap)
    assert (run(model, X).tolist(), extra_files) == ([[1.5, 1.75]], {"notes.txt": b"version 1"})

    bias = model.get("layer").get("bias")
    run(model, X, 1).sum().backward()
    bias.data -= bias.grad
    assert bias.tolist() == [-4.5, 2.5]
    assert bias.data_ptr() % 64 == 0
    assert VERSION_1.read_bytes() == before


def test_saving_is_repeatable_and_follows_the_documented_layout():
    data = saved(network(), extra_files={"a": "é", "empty": b""})
    model, extra_files = _ir.load(io.BytesIO(data))
    assert extra_files == {"a": "é".encode(), "empty": b""}
    assert saved(model, extra_files=extra_files) == data == rewritten(data, description_of(data))


def test_attributes_come_back_exactly():
    values = {
        'we"ird\nname': "a\0\n# é",
        "numbers": (True, -(2**63), -0.0, 5e-324, float("inf"), 0.1, 1 - 2j),
        "nested": {"a": [None, [1]], "b": []},
        "settings": (torch.bfloat16, torch.device("cuda:1"), torch.strided, torch.channels_last),
        "result": torch.ones(2).max(0),
    }
    model = loaded(saved(module("M", **values)))
    assert repr({name: model.get(name) for name, _, _ in model.slots()}) == repr(values)
    assert model.slots() == module("M", **values).slots()


def test_tensors_keep_their_layouts_and_what_they_share():
    base = torch.arange(12.0).view(3, 4)
    tensors = [base, base[1:, ::2], base[::-1], base[0].expand(5, 4), base.view(torch.int16), torch.ones(0, 3)]
    tensors += [torch.tensor([1 + 2j]).conj(), torch.tensor([1 + 2j]).conj().imag, torch.tensor(True)]
    shared = module("Shared", weight=base)
    model = loaded(saved(module("M", tensors=tensors, first=shared, second=shared, tied=base)))

    torch.testing.assert_close(model.get("tensors"), tensors, rtol=0, atol=0, check_stride=True)
    assert model.get("first") is model.get("second")
    assert model.get("tied") is model.get("first").get("weight")
    model.get("tied").zero_()
    assert not model.get("tensors")[1].any()


def test_a_loaded_function_still_names_its_source():
    def body(graph, n):
        graph.set_location("model.py", 3, 4, "return 1 // n")
        return graph.insert("aten::floordiv", [1, n])

    with pytest.raises(ZeroDivisionError, match=r'"model.py", line 3\n    return 1 // n'):
        loaded(saved(built(["int"], body)))(0)


def test_map_location_moves_the_tensors():
    assert _ir.load(VERSION_1, "meta")[0].get("layer").get("weight").is_meta


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    path = tmp_path / "modèle 1.pt"
    _ir.save(network(), path)
    calls_python = built([], lambda g: g.insert_node("prim::PythonOp", [], [_ir.IntType()], function=input).output())
    holds_itself = module("M")
    holds_itself.define("self", holds_itself)
    for model, message in [
        (calls_python, "Could not export Python function call or object 'input'"),
        (holds_itself, "holds itself"),
        (module("M", weight=torch.ones(1, device="meta")), "meta"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            _ir.save(model, path)
    assert list(tmp_path.iterdir()) == [path]
    assert run(_ir.load(path)[0], X).tolist() == [[1.5, 1.75]]


def test_a_mapped_model_can_be_saved_over_its_own_file(tmp_path):
    _ir.save(network(), tmp_path / "model.pt")
    model, _ = _ir.load(tmp_path / "model.pt", mmap=True)
    _ir.save(model, tmp_path / "model.pt")
    assert run(model, X).tolist() == run(_ir.load(tmp_path / "model.pt")[0], X).tolist()


def test_every_changed_or_missing_byte_is_noticed():
    data = VERSION_1.read_bytes()
    for position in range(len(data)):
        with pytest.raises(RuntimeError, match=r"is damaged|is not a model"):
            loaded(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        with pytest.raises(RuntimeError, match="is truncated" if position else "is empty"):
            loaded(data[:position])


def checkpoint(**options):
    file = io.BytesIO()
    torch.save({"weight": torch.ones(2)}, file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: rewritten(data, description_of(data), version=2), "format version 2.*upgrade"),
        (lambda data: data + b"\n", "1 bytes follow its end"),
        (lambda data: data.replace(b"\r\n", b"\n"), "treated as text"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (lambda data: b"\n<!DOCTYPE html><html>", "web page"),
        (gzip.compress, "gzip"),
        (lambda data: checkpoint(), "read it with torch.load"),
        (lambda data: rewritten(data, description_of(data).replace(b"relu", b"tomorrow")), "no operator.*tomorrow"),
        (lambda data: rewritten(data, description_of(data).replace(b"[2, 2]", b"[2, 9]")), "out of bounds"),
        (
            lambda data: rewritten(data, description_of(data).replace(b"bytes 16", b"bytes 9" + b"0" * 15)),
            "past the end",
        ),
    ],
)
def test_another_kind_of_file_is_refused_with_its_cause(change, message):
    with pytest.raises(RuntimeError, match=message):
        loaded(change(VERSION_1.read_bytes()))


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_archive_gets_the_way_to_convert_it(pytorch, tmp_path):
    pytorch.jit.save(pytorch.jit.trace(pytorch.nn.Linear(200, 200), pytorch.ones(200)), tmp_path / "theirs.pt")
    with pytest.raises(RuntimeError, match=r"TorchScript archive written by PyTorch.*state_dict"):
        _ir.load(tmp_path / "theirs.pt")


def test_a_bad_path_or_file_object_is_refused(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        _ir.load(tmp_path / "absent.pt")
    with pytest.raises(ValueError, match="is a directory"):
        _ir.load(tmp_path)
    with VERSION_1.open() as text, pytest.raises(TypeError, match="'rb'"):
        _ir.load(text)


def load_mutations(seed):
    rng, data = random.Random(seed), VERSION_1.read_bytes()
    tokens = re.findall(rb"[\w.]+|\s+|.", description_of(data))
    numbers = [place for place, token in enumerate(tokens) if token.isdigit()]
    for _ in range(200):
        mutated = list(tokens)
        if rng.random() < 0.5:
            mutated[rng.choice(numbers)] = b"%d" % rng.choice([0, 1, 3, -1, -2, 2**31, 2**62, 2**63 - 1, -(2**63)])
        else:
            mutated[rng.randrange(len(tokens))] = rng.choice(tokens)
        with contextlib.suppress(RuntimeError, KeyError, TypeError):
            model = loaded(rewritten(data, b"".join(mutated)))
            saved(model)
            run(model, X, 2)
            run(_ir.freeze(model), X, 2)


def test_a_mutated_description_with_good_checksums_is_loaded_or_refused():
    assert_all_pass((seed, partial(load_mutations, seed)) for seed in range(SEED, SEED + 15 * ROUNDS))


class Scorer(torch.nn.Module):
    """Its file has most kinds of record, type, value and node."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleDict({"a": torch.nn.Linear(2, 2), "b": torch.nn.BatchNorm1d(2)})
        self.table, self.pair, self.seen = {"a": [1.5]}, (torch.float32, 1j), [X]

    def forward(self, x, key: str = "a", count: int | None = 2):
        for i in range(count or 1):
            x = self.layers[key](x).to(self.pair[0]) if i < 9 else x.max(0).values
            self.seen.append(x[..., i:] * self.table[key][-1])
        return x, f"{count}"


def load_mutated_module(data, description):
    with contextlib.suppress(RuntimeError, AttributeError):
        model = torch.jit.load(io.BytesIO(rewritten(data, description)))
        model.state_dict(), model.save_to_buffer(), model(X), model.code, torch.jit.freeze(model)(X)


def test_a_mutated_scripted_module_is_loaded_or_refused():
    rng, data = random.Random(SEED), torch.jit.script(Scorer().eval()).save_to_buffer()
    tokens = re.findall(rb'"[^"]*"|[%@]?[\w.:]+|\s+|.', re.sub(rb" *at\(.*\n", b"", description_of(data)))
    assert torch.jit.load(io.BytesIO(rewritten(data, b"".join(tokens))))(X)[1] == "2"

    def mutation():
        place = rng.choice([place for place, token in enumerate(tokens) if len(token.strip()) > 1])
        other = rng.choice([token for token in tokens if token[0] == tokens[place][0] or rng.random() < 0.01])
        description = b"".join([*tokens[:place], other, *tokens[place + 1 :]])
        return b"".join(tokens[place - 6 : place + 1]) + b" -> " + other, partial(
            load_mutated_module, data, description
        )

    assert_all_pass(mutation() for _ in range(100 * ROUNDS))


def load_described(description):
    header = VERSION_1.read_bytes()[:8] + bytes(56)
    return torch.jit.load(io.BytesIO(rewritten(header, description.encode() + b" " * (-len(description) % 64))))


def nested_modules(depth, *names):
    slots = ", ".join(f'module {name} : "M" = @{{below}}' for name in names)
    records = (f'@{i + 1} = object "M" {{{slots.format(below=i)}}}' for i in range(depth - 1))
    return " ".join(['@0 = object "M" {}', *records, f"model @{depth - 1}"])


def test_a_file_past_the_limits_is_refused_quickly():
    def check(message, description):
        with pytest.raises(RuntimeError, match=message):
            load_described(description)

    function, no_bytes = '@0 = function "f" () graph(): return ()', f'@0 = bytes 0 {checksum(b""):016x} "cpu"'
    descriptions = {
        "nested at most 200": nested_modules(20_000, "a"),
        "at most 1048576 modules": nested_modules(100, "a", "b"),
        "at most 1024 methods": function + ' @1 = object "M" {' + "method f = @0," * 2000,
        "two slots named": '@0 = object "M" {attribute a : int = 1, attribute a : int = 2}',
        "must be an object": '@0 = object "M" {module a : int = 1}',
        "must be a tensor": '@0 = object "M" {parameter a : int = 1}',
        "cannot share": no_bytes + ' file "a" @0 file "b" @0',
        "past the end": f"@0 = bytes {2**62}",
        "64": f"{no_bytes} @1 = tensor @0 float32 {[0] * 65} {[1] * 65} 0",
        "more than 200 deep": "@0 = object 'M' {attribute a : Any = " + "[" * 100_000,
    }
    assert_all_pass((message, partial(check, message, text)) for message, text in descriptions.items())
    assert len(list(load_described(nested_modules(200, "a")).modules())) == 200


def test_a_wide_model_loads_and_runs_in_linear_time():
    def check(count=12_000):  # Comparing each key with all the others would run past the limit on time.
        slots = "".join(f"attribute a{i:05} : int = {i}," for i in range(count))
        keys = "".join(f"complex(0., {i}.): 0," for i in range(count))
        reads = "".join(f'%{i} : int = prim::GetAttr[name="a{i:05}"](%self) ' for i in range(count))
        function = f'function "forward" () graph(%self : "M"): {reads} return (%{count - 2})'
        model = f'object "M" {{{slots} attribute table : Any = dict({keys}), method forward = @0}}'
        assert load_described(f"@0 = {function} @1 = {model} model @1")() == count - 2

    assert_all_pass([("wide", check)])


def test_show_prints_the_sizes_and_the_whole_graph(capsys):
    assert cli.main(["show", str(VERSION_1)]) == 0
    printed = capsys.readouterr().out
    assert "2 tensors: 6 elements in 24 B" in printed
    assert re.search(r"layer.weight +float32 +\[2, 2\] +16 B", printed)
    assert "aten::linear" in printed


def test_show_says_what_is_wrong(capsys, tmp_path):
    for arguments, message in [
        ([__file__], "not a model"),
        ([str(VERSION_1), "--method", "encode"], "no method 'encode'"),
        ([str(VERSION_1), "--picture", str(tmp_path / "graph.png")], "must end with .svg"),
    ]:
        assert cli.main(["show", *arguments]) == 1
        assert message in capsys.readouterr().err


def test_a_models_text_stays_text_in_its_pictures(capsys, tmp_path):
    text = '</text><script>"]; n9 [x="\\N &amp;\x1b'
    f = built(["str"], lambda graph, a: graph.insert("aten::add", [a.setDebugName(text), text]))
    _ir.save(f, tmp_path / "f.pt", {text: b""})
    for name in ("f.svg", "f.dot"):
        assert cli.main(["show", str(tmp_path / "f.pt"), "--picture", str(tmp_path / name)]) == 0

    assert "\x1b" not in capsys.readouterr().out
    drawing = ElementTree.parse(tmp_path / "f.svg")
    assert {element.tag.rpartition("}")[2] for element in drawing.iter()} == {"svg", "marker", "path", "rect", "text"}
    assert any(text[:-1] in (element.text or "") for element in drawing.iter())
    statements = re.sub(r'"[^"]*"', "", (tmp_path / "f.dot").read_text())
    assert re.findall(r"n\d -> n\d", statements) == ["n0 -> n1", "n1 -> n2"]
    assert "n9" not in statements
