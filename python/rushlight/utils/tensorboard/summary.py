"""Turns values into TensorBoard's `Summary` messages."""

from __future__ import annotations

import io
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.pr_curve.metadata import create_summary_metadata as pr_curve_metadata
from tensorboard.util.tensor_util import make_tensor_proto

import rushlight as torch


def as_array(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return numpy.asarray(value)


def _summary(tag: str, **fields: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def _for_plugin(name: str) -> Any:
    return SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=name))


def scalar(name: str, tensor: Any, new_style: bool = False, double_precision: bool = False) -> Any:
    if (array := as_array(tensor)).size != 1:
        raise AssertionError(f"Tensor should contain one element, but {name} has the shape {array.shape}")
    if not new_style:
        return _summary(name, simple_value=float(array.item()))
    number = array.reshape(()).astype(numpy.float64 if double_precision else numpy.float32)
    return _summary(name, tensor=make_tensor_proto(number), metadata=_for_plugin("scalars"))


def text(tag: str, text: str) -> Any:
    return _summary(f"{tag}/text_summary", tensor=make_tensor_proto([text.encode()]), metadata=_for_plugin("text"))


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Any:
    array = as_array(values).astype(float).ravel()
    if array.size == 0:
        raise ValueError("The input has no element.")
    if isinstance(bins, str) and bins == "tensorflow":  # Each bin is a tenth wider than the last.
        magnitudes = 1e-12 * 1.1 ** numpy.arange(774)
        bins = numpy.concatenate([-magnitudes[::-1], [0], magnitudes])
    counts, edges = numpy.histogram(array, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = numpy.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = numpy.add.reduceat(counts, starts), numpy.append(edges[starts], edges[-1])
    if not counts.any():
        raise ValueError(f"The histogram is empty: no value of {name} is inside the bins.")
    first, last = numpy.flatnonzero(counts)[[0, -1]]
    return _summary(
        name,
        histo=HistogramProto(
            min=array.min(),
            max=array.max(),
            num=array.size,
            sum=array.sum(),
            sum_squares=array @ array,
            bucket_limit=edges[first : last + 2].tolist(),  # Right edges, from that of an empty bin.
            bucket=[0, *counts[first : last + 1].tolist()],
        ),
    )


def image(tag: str, tensor: Any, dataformats: str = "CHW") -> Any:
    """Pixels are bytes, or floats from 0 to 1. A batch is laid out in rows of eight."""
    from PIL import Image

    array, axes = as_array(tensor), dataformats.upper()
    if array.ndim != len(axes) or len(set(axes)) != len(axes) or not {*"HW"} <= set(axes) <= {*"NHWC"}:
        raise AssertionError(f"an image of shape {array.shape} does not have the format {dataformats}")
    absent = [axis for axis in "NHWC" if axis not in axes]
    array = array.reshape(*array.shape, *[1] * len(absent)).transpose([[*axes, *absent].index(axis) for axis in "NHWC"])
    count, height, width, channels = array.shape
    columns = min(count, 8)
    grid = numpy.pad(array, [(0, -count % columns), *[(0, 0)] * 3]).reshape(-1, columns, height, width, channels)
    pixels = grid.swapaxes(1, 2).reshape(-1, columns * width, channels).repeat(3 if channels == 1 else 1, 2)
    if pixels.dtype != numpy.uint8:
        pixels = (pixels.astype(numpy.float32) * 255).clip(0, 255).astype(numpy.uint8)
    Image.fromarray(pixels).save(png := io.BytesIO(), format="PNG")
    sizes = dict(zip(("height", "width", "colorspace"), pixels.shape, strict=True))
    return _summary(tag, image=Summary.Image(**sizes, encoded_image_string=png.getvalue()))


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Any:
    """One channel of samples from -1 to 1."""
    if (samples := as_array(tensor).squeeze()).ndim != 1:
        raise AssertionError(f"input tensor should be 1 dimensional, but has the shape {samples.shape}")
    with wave.open(encoded := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype(numpy.int16).tobytes())
    sizes = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples)}
    return _summary(
        tag, audio=Summary.Audio(**sizes, encoded_audio_string=encoded.getvalue(), content_type="audio/wav")
    )


def pr_curve(tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None) -> Any:
    count, is_positive = min(num_thresholds, 127), as_array(labels).astype(float)
    buckets, weights = numpy.floor(as_array(predictions) * (count - 1)), as_array(1.0 if weights is None else weights)
    hits, false_alarms = (
        numpy.histogram(buckets, count, (0, count - 1), weights=share * weights)[0][::-1].cumsum()[::-1]
        for share in (is_positive, 1 - is_positive)
    )
    precision, recall = hits / numpy.maximum(hits + false_alarms, 1e-7), hits / max(hits[0], 1e-7)
    rows = [hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, precision, recall]
    table = make_tensor_proto(numpy.array(rows, numpy.float32))
    return _summary(tag, tensor=table, metadata=pr_curve_metadata("", "", count))


def hparams(
    hparam_dict: Mapping[str, Any],
    metric_dict: Mapping[str, Any],
    hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
) -> tuple[Any, Any, Any]:
    """The description of an experiment, and the start and the end of one run of it."""
    if not isinstance(hparam_dict, dict) or not isinstance(metric_dict, dict):
        raise TypeError("hparam_dict and metric_dict should be dictionary.")
    experiment, start = api_pb2.Experiment(), plugin_data_pb2.SessionStartInfo()
    for name, value in hparam_dict.items():
        if value is None:
            continue
        if isinstance(value, str):
            kind, field = "STRING", "string_value"
        elif isinstance(value, (int, float, torch.Tensor)):
            kind, field, value = "FLOAT64", "number_value", float(as_array(value).flat[0])
        else:
            raise ValueError(f"value should be one of int, float, str, bool, or torch.Tensor, but {name} is {value!r}")
        setattr(start.hparams[name], field, value)
        info = experiment.hparam_infos.add(name=name, type=f"DATA_TYPE_{kind}")
        if name in (domains := hparam_domain_discrete or {}):
            info.domain_discrete.extend(domains[name])
    for name in metric_dict:
        experiment.metric_infos.add().name.tag = name

    def message(tag: str, **content: Any) -> Any:
        return _summary(tag, metadata=metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**content)))

    return (
        message(metadata.EXPERIMENT_TAG, experiment=experiment),
        message(metadata.SESSION_START_INFO_TAG, session_start_info=start),
        message(metadata.SESSION_END_INFO_TAG, session_end_info={"status": "STATUS_SUCCESS"}),
    )
