import importlib
import io

import numpy as np
import pytest

import rushlight as torch

loaders = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
Image = pytest.importorskip("PIL.Image")


def logged(library, folder):
    """The value of each summary, by its folder and tag."""
    library.manual_seed(0)
    with importlib.import_module(f"{library.__name__}.utils.tensorboard").SummaryWriter(str(folder)) as writer:
        writer.add_scalar("loss", library.tensor([0.5], requires_grad=True), 3)
        writer.add_scalars("error", {"train": 1.0, "test": 2.0})
        writer.add_text("note", "<b>é</b>")
        writer.add_histogram("weights", library.tensor([0.0, 0.5, 0.5, 2.0]), bins=4)
        writer.add_histogram("wide", library.randn(100))
        writer.add_images("digits", library.ones(9, 1, 2, 3))
        writer.add_audio("tone", library.linspace(-1, 1, 5))
        writer.add_pr_curve("curve", library.tensor([0, 1, 1]), library.tensor([0.6, 0.3, 0.9]), num_thresholds=3)
        writer.add_hparams({"lr": 0.1, "name": "a", "bias": True}, {"best": 0.9}, run_name="run")
    files = {file: loaders.LegacyEventFileLoader(str(file)).Load() for file in folder.rglob("events.*")}
    return {
        f"{file.parent.relative_to(folder)} {value.tag}": value
        for file, events in files.items()
        for event in events
        for value in event.summary.value
    }


def test_tensorboard_reads_what_was_logged(tmp_path):
    values = logged(torch, tmp_path)
    assert (values[". loss"].simple_value, values["error_test error"].simple_value) == (0.5, 2)
    assert values[". note/text_summary"].tensor.string_val == ["<b>é</b>".encode()]
    histogram = values[". weights"].histo
    assert (histogram.bucket_limit, histogram.bucket) == ([0, 0.5, 1, 1.5, 2], [0, 1, 2, 0, 1])
    pixels = np.asarray(Image.open(io.BytesIO(values[". digits"].image.encoded_image_string)))
    assert (pixels.shape, pixels.sum()) == ((4, 24, 3), 9 * 6 * 3 * 255)


def test_the_messages_are_pytorchs(pytorch, tmp_path):
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
    from tensorboard.util.tensor_util import make_ndarray

    ours, theirs = logged(torch, tmp_path / "ours"), logged(pytorch, tmp_path / "theirs")
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        if "_hparams_" in name:
            first, second = (
                HParamsPluginData.FromString(x.metadata.plugin_data.content) for x in (value, theirs[name])
            )
            assert first == second
        elif name == ". curve":
            np.testing.assert_allclose(make_ndarray(value.tensor), make_ndarray(theirs[name].tensor))
        elif name == ". wide":
            assert value.histo.bucket == theirs[name].histo.bucket
        else:
            assert value == theirs[name]
