import copy
import io
import os
import pickle
import random
import zipfile
from collections import OrderedDict
from pathlib import Path

import pytest

import rushlight as torch

DTYPES = """bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64
    float8_e4m3fn float8_e5m2 complex64 complex128""".split()
both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


class Tagged(torch.Tensor):
    pass


class Settings:
    def __init__(self, rate):
        self.rate = rate


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def saved(obj, zipped=True, library=torch, **options):
    stream = io.BytesIO()
    library.save(obj, stream, _use_new_zipfile_serialization=zipped, **options)
    stream.seek(0)
    return stream


def rezipped(stream, edit=lambda name, data: data, **options):
    result = io.BytesIO()
    with zipfile.ZipFile(stream) as source, zipfile.ZipFile(result, "w", **options) as target:
        for name in source.namelist():
            target.writestr(name, edit(name, source.read(name)))
    result.seek(0)
    return result


def facts(tensor):
    bits = (tensor.requires_grad, tensor.is_conj(), tensor.is_neg())
    view = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
    return type(tensor).__name__, str(tensor.dtype), view, bits, tensor.tolist(), vars(tensor)


def assortment(library):
    grid = library.arange(12.0).view(3, 4)
    tensors = {name: library.tensor([0, 1, 3]).to(getattr(library, name)) for name in DTYPES}
    tensors.update(grid=grid, column=grid[1:, 2], spread=grid[0].expand(2, 4), empty=library.empty(0, 3))
    tensors.update(parameter=library.nn.Parameter(library.ones(2)), leaf=library.tensor(2.0, requires_grad=True))
    tensors.update(conjugate=library.tensor([1 + 2j]).conj(), negated=library.tensor([1 + 2j]).conj().imag)
    tensors["grid"].note = tensors["parameter"].note = "kept"
    return tensors


def assert_is_the_assortment(loaded):
    assert {name: facts(tensor) for name, tensor in loaded.items()} == {
        name: facts(tensor) for name, tensor in assortment(torch).items()
    }
    loaded["grid"].zero_()
    assert loaded["column"].tolist() == [0, 0]


@both_formats
@pytest.mark.parametrize("protocol", [2, 5])
def test_tensors_keep_their_dtypes_views_and_attributes(zipped, protocol):
    assert_is_the_assortment(torch.load(saved(assortment(torch), zipped, pickle_protocol=protocol)))


@both_formats
def test_pytorch_reads_our_files(pytorch, zipped):
    assert_is_the_assortment(pytorch.load(saved(assortment(torch), zipped)))


@both_formats
def test_we_read_pytorchs_files(pytorch, zipped):
    assert_is_the_assortment(torch.load(saved(assortment(pytorch), zipped, pytorch)))


def test_whole_modules_and_plain_values_cross_in_both_directions(pytorch):
    for writer, reader in (torch, pytorch), (pytorch, torch):
        model = writer.nn.Sequential(writer.nn.Linear(3, 2), writer.nn.ReLU())
        values = [writer.Size([2, 3]), writer.device("cpu"), writer.bfloat16, writer.strided, {1}, b"\xff", 1j]

        loaded = reader.load(saved(model, library=writer), weights_only=False)

        assert type(loaded[0]) is reader.nn.Linear
        assert loaded(reader.ones(3)).tolist() == pytest.approx(model(writer.ones(3)).tolist(), abs=1e-6)
        expected = [reader.Size([2, 3]), reader.device("cpu"), reader.bfloat16, reader.strided, {1}, b"\xff", 1j]
        assert reader.load(saved(values, library=writer)) == expected


def test_a_generator_carries_on_in_the_other_library(pytorch):
    for writer, reader in (torch, pytorch), (pytorch, torch):
        generator = writer.Generator().manual_seed(5)
        writer.rand(3, generator=generator)
        loaded = reader.load(saved(generator, library=writer), weights_only=False)
        assert reader.rand(2, generator=loaded).tolist() == writer.rand(2, generator=generator).tolist()


@pytest.mark.parametrize("mmap", [False, True])
def test_a_checkpoint_that_pytorch_wrote_loads(mmap):
    """The file holds `assortment(torch)`, saved by PyTorch 2.13."""
    assert_is_the_assortment(torch.load(Path(__file__).parent / "data" / "assortment.pt", mmap=mmap))


def test_a_mapped_file_is_aligned_and_survives_writes_and_being_saved_over(tmp_path):
    path = tmp_path / "weights.pt"
    torch.save([torch.ones(3), torch.ones(5)], path)
    first, second = torch.load(path, mmap=True)
    assert first.data_ptr() % 64 == second.data_ptr() % 64 == 0

    first.zero_()
    assert torch.load(path)[0].tolist() == [1, 1, 1]
    torch.save(second * 2, path)
    assert second.tolist() == [1] * 5


def test_a_reversed_view_is_saved_as_its_values():
    assert torch.load(saved(torch.arange(3)[::-1])).tolist() == [2, 1, 0]


def test_a_state_dict_keeps_its_metadata():
    state = OrderedDict(weight=torch.ones(1))
    state._metadata = {"": {"version": 2}}
    assert torch.load(saved(state))._metadata == {"": {"version": 2}}


def test_a_checkpoint_may_start_in_the_middle_of_a_file_or_be_compressed():
    stream = io.BytesIO()
    stream.write(b"header")
    torch.save(torch.arange(3), stream)
    stream.seek(6)
    assert torch.load(stream).tolist() == [0, 1, 2]
    assert torch.load(rezipped(saved(torch.arange(3)), compression=zipfile.ZIP_DEFLATED)).tolist() == [0, 1, 2]


def test_a_big_endian_file_is_swapped():
    def swap(name, data):
        return {"archive/byteorder": b"big", "archive/data/0": data[::-1]}.get(name, data)

    assert torch.load(rezipped(saved(torch.tensor([1.5])), swap)).tolist() == [1.5]


def test_map_location_moves_tensors():
    def from_a_gpu():
        return rezipped(saved(torch.ones(2)), lambda _, data: data.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"))

    with pytest.raises(RuntimeError, match="map_location='cpu'"):
        torch.load(from_a_gpu())
    for map_location in "cpu", torch.device("cpu"), {"cuda:0": "cpu"}, lambda storage, _: storage:
        assert torch.load(from_a_gpu(), map_location).tolist() == [1, 1]
    meta = torch.load(from_a_gpu(), "meta")
    assert (meta.device.type, meta.shape) == ("meta", (2,))
    assert torch.load(saved(meta)).is_meta


@both_formats
def test_loading_runs_no_code_unless_asked_to(tmp_path, zipped):
    payload = MakesAFolder(tmp_path / "made")
    with pytest.raises(pickle.UnpicklingError, match="mkdir was not an allowed global"):
        torch.load(saved(payload, zipped))
    assert not (tmp_path / "made").exists()

    torch.load(saved(payload, zipped), weights_only=False)
    assert (tmp_path / "made").exists()


def test_a_file_cannot_set_attributes_on_an_allowed_class():
    sets_an_attribute = b"ctorch\nTensor\n(N(Vplanted\nI1\ndtb."
    stream = rezipped(saved(None), lambda name, data: sets_an_attribute if name.endswith(".pkl") else data)
    with pytest.raises(pickle.UnpicklingError, match="sets the state"):
        torch.load(stream)
    assert not hasattr(torch.Tensor, "planted")


def test_safe_globals_allow_a_class_for_a_while():
    stream = saved([Settings(0.1), torch.ones(1).as_subclass(Tagged)])
    with torch.serialization.safe_globals([Settings, Tagged]):
        settings, tensor = torch.load(stream)
    assert (settings.rate, type(tensor)) == (0.1, Tagged)

    stream.seek(0)
    with pytest.raises(pickle.UnpicklingError, match="Settings"):
        torch.load(stream)


@pytest.mark.parametrize(
    ("offset", "size", "stride"),
    [(0, (5,), (1,)), (1, (4,), (1,)), (0, (2,), (-1,)), (0, (3,), (2**62,)), (0, (2,), ())],
)
def test_a_view_beyond_its_storage_is_refused(offset, size, stride):
    class Overreaching:
        def __reduce__(self):
            return torch._utils._rebuild_tensor_v2, (torch.FloatStorage(4), offset, size, stride, False, None)

    with pytest.raises(RuntimeError):
        torch.load(saved(Overreaching()))


@both_formats
def test_every_truncation_is_reported(zipped):
    data = saved({"weight": torch.arange(8.0)}, zipped).getvalue()
    for length in range(1, len(data), 7):
        with pytest.raises(pickle.UnpicklingError):
            torch.load(io.BytesIO(data[:length]))


def test_a_changed_byte_is_reported_or_harmless():
    data = saved({"weight": torch.arange(8.0)}).getvalue()
    choices = random.Random(0)
    for place in range(len(data)):
        changed = bytearray(data)
        changed[place] ^= 1 << choices.randrange(8)
        try:
            loaded = torch.load(io.BytesIO(changed))
        except pickle.UnpicklingError:
            continue
        assert loaded["weight"].tolist() == list(range(8))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        (pickle.dumps([1]), "plain pickle"),
        (b"\xef\xbb\xbf<html>", "web page"),
        (b'{"error": "Entry not found"}', "JSON"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (b"\xfd7zXZ\0", "compressed with xz"),
        (bytes(600), "never finished"),
    ],
)
def test_a_file_of_another_kind_is_named(content, cause):
    with pytest.raises(pickle.UnpicklingError, match=cause):
        torch.load(io.BytesIO(content))


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "model.pt"
    torch.save(torch.ones(2), path)
    with pytest.raises(TypeError, match="generator"):
        torch.save([torch.zeros(2), (step for step in ())], path)
    assert torch.load(path).tolist() == [1, 1]
    assert os.listdir(tmp_path) == ["model.pt"]


def test_saving_keeps_a_link_and_the_files_permissions(tmp_path):
    real, link = tmp_path / "real.pt", tmp_path / "latest.pt"
    real.touch(mode=0o600)
    link.symlink_to(real)
    torch.save(3, link)
    assert (link.is_symlink(), torch.load(real), real.stat().st_mode & 0o777) == (True, 3, 0o600)


def test_one_storage_as_two_dtypes_is_refused():
    numbers = torch.ones(2)
    with pytest.raises(RuntimeError, match="view the same data as different types"):
        saved([numbers, numbers.view(torch.int32)])


def test_plain_pickle_carries_tensors():
    for tensor in assortment(torch).values():
        assert facts(pickle.loads(pickle.dumps(tensor))) == facts(tensor)


def test_deepcopy_keeps_views_together_and_apart_from_the_original():
    original = assortment(torch)
    original["leaf"].grad = torch.tensor(5.0)

    copied = copy.deepcopy(original)
    copied["parameter"].note = "kept"  # As in PyTorch, a copied parameter starts without attributes.

    assert_is_the_assortment(copied)
    assert original["column"].tolist() == [6, 10]
    assert copied["leaf"].grad.item() == 5
    assert copied["leaf"].grad is not original["leaf"].grad
    with pytest.raises(RuntimeError, match="graph leaves"):
        copy.deepcopy(original["leaf"] * 2)


def zipped_again(records):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in records.items():
            archive.writestr(name, content)
    return io.BytesIO(stream.getvalue())


@pytest.mark.parametrize(
    ("folder", "clutter"), [("", []), ("modèle v2/", ["__MACOSX/._data.pkl", ".DS_Store"]), ("a/b/", ["a/", "a/b/"])]
)
def test_a_checkpoint_that_was_unpacked_and_zipped_again_loads(folder, clutter):
    original = zipfile.ZipFile(saved({"weight": torch.arange(4)}))
    records = {folder + name.partition("/")[2]: original.read(name) for name in original.namelist()}
    assert torch.load(zipped_again(dict.fromkeys(clutter, b"") | records))["weight"].tolist() == [0, 1, 2, 3]


def test_a_checkpoint_inside_a_zip_file_is_named():
    with pytest.raises(pickle.UnpicklingError, match="model.pt.*unpack it first"):
        torch.load(zipped_again({"model.pt": saved(torch.ones(1)).getvalue()}))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_with_padding_loads_and_one_whose_line_ends_were_converted_is_refused(zipped):
    content = saved(torch.full([4], 10), zipped).getvalue()
    assert torch.load(io.BytesIO(content + bytes(512))).tolist() == [10] * 4
    with pytest.raises(pickle.UnpicklingError):
        torch.load(io.BytesIO(content.replace(b"\n", b"\r\n")))
