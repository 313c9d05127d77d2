"""The formats of PyTorch before 0.4, which nothing writes any more. The files are put together here."""

import io
import pickle
import random
import struct
import tarfile

import pytest

import rushlight as torch

FLOATS = b"ctorch\nFloatStorage\n"
# {"weight": a parameter that is set from tensor 3 and is frozen, "tail": tensor 4}
STATE = (
    b"\x80\x02}(U\x06weightctorch.nn.parameter\nParameter\n)\x81(U\x013QNccollections\nOrderedDict\n)R\x89\x89tb"
    b"U\x04tailU\x014Qu."
)


def dumps(value):
    return pickle.dumps(value, 2)


def tar_of(**members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


def members(count=6, view=(4, 2), rows=3):
    storages = dumps(1) + b"\x80\x02(K\x01U\x06cuda:0" + FLOATS + b"t." + struct.pack("<q6f", count, *range(6))
    tensors = dumps(2) + b"\x80\x02(K\x03K\x01ctorch\nFloatTensor\nt." + struct.pack("<6q", 2, rows, 2, 1, 3, 0)
    tensors += b"\x80\x02(K\x04K\x02ctorch\nFloatTensor\nt." + struct.pack("<4q", 1, 2, 1, 0)
    return {"storages": storages + dumps([(2, 1, *view)]), "tensors": tensors, "pickle": STATE}


def load(data, library=torch, **options):
    return library.load(io.BytesIO(data), map_location="cpu", **options)


def test_a_tar_checkpoint_loads_with_its_parameters_and_views():
    state = load(tar_of(**members()))
    assert type(state["weight"]) is torch.nn.Parameter and not state["weight"].requires_grad
    state["tail"].neg_()
    assert state["weight"].tolist() == [[0, 3], [1, -4], [2, -5]]


def test_pytorch_reads_the_same_tar_file(pytorch, tmp_path):
    (tmp_path / "old.pth").write_bytes(tar_of(**members()))
    ours, theirs = (library.load(tmp_path / "old.pth", "cpu", weights_only=False) for library in (torch, pytorch))
    assert {name: ours[name].tolist() for name in ours} == {name: theirs[name].tolist() for name in theirs}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tar_of(**members(count=10**12)), "does not hold"),
        (tar_of(**members(view=(5, 2))), "2 elements at 5 of a storage of 6"),
        (tar_of(**members(rows=4)), "out of bounds"),
        (tar_of(**members())[:1100], "truncated"),
        (tar_of(**members() | {"pickle": b"cos\ngetcwd\n)R."}), "Unsupported global"),
        (tar_of(**members() | {"storages": b"cos\ngetcwd\n)R."}), "Weights only load failed"),
        (tar_of(model=b""), r"holds \['model'\].*unpack it first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tar_file_is_refused(data, cause):
    with pytest.raises((pickle.UnpicklingError, RuntimeError), match=cause):
        load(data)


def test_a_changed_byte_in_a_tar_file_is_read_or_refused():
    choices, refusals = random.Random(0), 0
    for name, data in members().items():
        for place in range(len(data)):
            changed = data[:place] + bytes([choices.randrange(256)]) + data[place + 1 :]
            try:
                load(tar_of(**members() | {name: changed}))
            except (pickle.UnpicklingError, RuntimeError):
                refusals += 1
    assert refusals > 200


def test_a_legacy_checkpoint_may_hold_a_view_of_a_storage():
    stream = io.BytesIO()
    torch.save(None, stream, _use_new_zipfile_serialization=False)
    header = stream.getvalue().removesuffix(dumps(None) + dumps([]))
    view = b"\x80\x02(U\x07storage" + FLOATS + b"U\x011U\x03cpuK\x03(U\x012K\x01K\x02ttQ."
    assert load(header + view + dumps(["1"]) + struct.pack("<q3f", 3, 7, 8, 9)).tolist() == [8, 9]
