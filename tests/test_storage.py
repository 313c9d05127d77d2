import copy
import pickle
import weakref

import numpy as np
import pytest

import rushlight as torch


def test_views_have_one_storage_whose_bytes_are_theirs():
    numbers = torch.tensor([1, 2, 258], dtype=torch.int16)
    storage = numbers[1:].untyped_storage()

    assert storage is numbers.untyped_storage()
    assert (storage.nbytes(), storage.data_ptr(), storage.tolist()) == (6, numbers.data_ptr(), [1, 0, 2, 0, 2, 1])
    storage[0] = 9
    assert numbers[0] == 9


def test_a_long_chain_of_slices_is_freed():
    array = np.zeros(4, np.uint8)
    reference, storage = weakref.ref(array), torch.from_numpy(array).untyped_storage()
    for _ in range(200_000):
        storage = storage[0:4]
    del array, storage
    assert reference() is None


def test_a_slice_shares_memory_but_is_a_storage_of_its_own():
    whole = torch.UntypedStorage([0, 1, 2, 3, 4])
    part = torch.asarray(whole[1:3], dtype=torch.uint8)
    part.add_(10)
    assert whole.tolist() == [0, 11, 12, 3, 4]
    assert (part.storage_offset(), part.untyped_storage().nbytes()) == (0, 2)

    del whole
    assert part.tolist() == [11, 12]


@pytest.mark.parametrize("shared", [False, True])
def test_only_a_shared_mapping_writes_to_its_file(tmp_path, shared):
    path = tmp_path / "bytes"
    path.write_bytes(b"abcd")
    torch.UntypedStorage.from_file(str(path), shared=shared, nbytes=3).fill_(ord("x"))
    assert path.read_bytes() == (b"xxxd" if shared else b"abcd")


def test_mapping_what_a_file_lacks_is_refused(tmp_path):
    path = tmp_path / "bytes"
    with pytest.raises(RuntimeError, match="unable to open file"):
        torch.UntypedStorage.from_file(str(path), nbytes=1)
    path.write_bytes(b"abcd")
    with pytest.raises(RuntimeError, match="smaller than the required mapping size"):
        torch.UntypedStorage.from_file(str(path), nbytes=5)


def test_floats_at_an_odd_address_compute_correctly():
    values = torch.arange(100.0)
    storage = torch.UntypedStorage(401)[1:].copy_(values.untyped_storage())
    odd = torch.asarray(storage, dtype=torch.uint8).view(torch.float32)

    assert odd.data_ptr() % 2 == 1
    assert (odd * 2).tolist() == (values * 2).tolist()
    assert odd.sum() == 4950
    assert torch.equal(odd.view(10, 10) @ odd.view(10, 10), values.view(10, 10) @ values.view(10, 10))


def test_resizing_keeps_the_contents_and_is_refused_for_memory_that_others_see():
    storage = torch.UntypedStorage([1, 2])
    assert storage.resize_(500).tolist()[:2] == [1, 2]
    part = storage[:2]
    for pinned in storage, part:
        with pytest.raises(RuntimeError, match="not resizable"):
            pinned.resize_(1000)


def test_typed_storages_count_elements():
    storage = torch.FloatStorage([1.5, 2.5])
    assert (len(storage), storage.nbytes(), storage[1]) == (2, 8, 2.5)
    assert isinstance(storage, torch.FloatStorage)
    assert not isinstance(storage, torch.LongStorage)
    assert repr(storage) == " 1.5\n 2.5\n[torch.storage.TypedStorage(dtype=torch.float32, device=cpu) of size 2]"
    for duplicate in copy.copy(storage), copy.deepcopy(storage), pickle.loads(pickle.dumps(storage)):
        assert duplicate.tolist() == [1.5, 2.5]
        assert duplicate.data_ptr() != storage.data_ptr()


def test_a_meta_storage_has_a_size_and_no_bytes():
    storage = torch.empty(3, device="meta").untyped_storage()
    assert (storage.nbytes(), storage.device.type, storage.data_ptr()) == (12, "meta", 0)
    with pytest.raises(RuntimeError, match="meta"):
        storage.tolist()


def test_a_file_is_mapped_as_a_tensor_and_a_buffer_is_copied(tmp_path):
    shared = torch.from_file(str(tmp_path / "numbers"), shared=True, size=2, dtype=torch.int16).fill_(258)
    assert shared.is_shared()
    assert torch.ShortStorage.from_buffer((tmp_path / "numbers").read_bytes(), "big").tolist() == [513, 513]
