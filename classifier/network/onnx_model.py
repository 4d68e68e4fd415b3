"""Runs a third-party ONNX model on an image. Only the child process of `isolation.py` imports this."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray
from PIL import Image

from classifier.imaging.radiograph import Grey, Radiograph
from classifier.network.onnx_description import DESCRIPTION, GRAPH, Input, Output, read_description
from classifier.network.packages import BadModel

FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
INPUT_TYPES = FLOATS | {"tensor(uint8)": np.uint8}
LARGEST_BATCH = 256
# A probability that the graph computes can be this far outside 0 to 1 through rounding alone.
ROUNDING = 1e-3


class OnnxModel:
    """A loaded ONNX model. The constructor raises `BadModel` if `model.toml` does not match the graph."""

    def __init__(self, folder: Path) -> None:
        described = read_description(folder)
        self._input, self._output = described.input, described.output
        self._session = _session_of((folder / GRAPH).read_bytes())
        self._entry = _checked_input(self._session.get_inputs(), self._input)
        self._exit = _chosen_output(self._session.get_outputs(), self._output)
        self._batch = _fixed(self._entry.shape[0] if self._entry.shape else None) or 1

    def __call__(self, radiograph: Radiograph) -> dict[str, float]:
        image = network_input(radiograph.display(), self._input)
        dtype = INPUT_TYPES[self._entry.type]
        image = (np.rint(image) if dtype is np.uint8 else image).astype(dtype)
        # A graph with a fixed batch size gets copies of the image.
        batch = np.repeat(image[None], self._batch, axis=0)
        (given,) = self._session.run([self._exit.name], {self._entry.name: batch})
        count = len(self._output.findings)
        if _long_axes(given.shape) != _long_axes((self._batch, count)):
            raise BadModel(
                f"`findings` in {DESCRIPTION} has {count} entries, but the graph's output has the shape "
                f"{list(given.shape)}. It must have one entry for each number that the graph gives per image."
            )
        scores = _activated(given.reshape(self._batch, count)[0].astype(np.float64), self._output.activation)
        return {code: float(scores[index]) for code, index in self._output.positions.items()}


def network_input(picture: Grey, described: Input) -> NDArray[np.float64]:
    """Return the image as the graph takes it, without the batch axis."""
    black, white = described.range
    levels = np.asarray(_resized(Image.fromarray(picture), described), np.float64)
    channels = np.repeat((black + levels / 255 * (white - black))[..., None], described.channels, axis=2)
    standardised = (channels - np.asarray(described.mean)) / np.asarray(described.std)
    return standardised.transpose(2, 0, 1) if described.layout == "NCHW" else standardised


def _resized(image: Image.Image, described: Input) -> Image.Image:
    """Resize with Pillow, as torchvision, timm and Keras do. It antialiases except with "nearest"."""
    height, width = described.size
    method = Image.Resampling[described.interpolation.upper()]
    if side := described.shorter_side:
        # The rounding is that of torchvision's Resize and CenterCrop.
        shortest = min(image.size)
        image = image.resize((side * image.width // shortest, side * image.height // shortest), method)
        left, top = round((image.width - width) / 2), round((image.height - height) / 2)
        return image.crop((left, top, left + width, top + height))
    if described.resize == "center_crop":
        # The rounding is that of TorchXRayVision's XRayCenterCrop.
        across = max(1, min(image.width, image.height * width // height))
        down = max(1, min(image.height, image.width * height // width))
        left, top = image.width // 2 - across // 2, image.height // 2 - down // 2
        image = image.crop((left, top, left + across, top + down))
    return image.resize((width, height), method)


def _activated(given: NDArray[np.float64], activation: str) -> NDArray[np.float64]:
    # An infinite logit means an overflow. Make it NaN, so that it is not mistaken for a confident 0 or 1.
    given = np.where(np.isfinite(given), given, np.nan)
    if activation == "softmax":
        return np.exp(given - np.logaddexp.reduce(given))
    if activation == "sigmoid":
        return np.exp(-np.logaddexp(0, -given))
    clipped = given.clip(0, 1)
    return np.where(np.abs(given - clipped) <= ROUNDING, clipped, given)


def _session_of(data: bytes) -> onnxruntime.InferenceSession:
    _refuse_external_data(data)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Turn off the memory arena, so that the runtime releases memory between images.
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    except Exception as error:  # The runtime's errors have no base class of their own.
        raise BadModel(f"ONNX Runtime cannot load {GRAPH}: {error}") from error


def _refuse_external_data(data: bytes) -> None:
    """Raise `BadModel` if any tensor, however deeply nested, is stored in an external file.

    Such a tensor could make the runtime read any file on the machine.
    """
    try:
        pending: list[Message] = [onnx.ModelProto.FromString(data)]
    except DecodeError as error:
        raise BadModel(f"{GRAPH} is not an ONNX file, or it is damaged or incomplete.") from error
    while pending:
        if not isinstance(part := pending.pop(), onnx.TensorProto):
            for field, value in part.ListFields():
                if field.message_type:
                    pending += [value] if isinstance(value, Message) else value
        elif part.data_location == onnx.TensorProto.EXTERNAL or part.external_data:
            raise BadModel(
                f"{GRAPH} keeps some of its weights in an external data file, which CXRweb does not read. "
                "Save it as one file, for example with `external_data=False` in torch.onnx.export."
            )


def _checked_input(inputs: Sequence[Any], described: Input) -> Any:
    if len(inputs) != 1:
        raise BadModel(
            f"The graph must have one input, the image, but it has {len(inputs)}: {_names(inputs)}."
        )
    entry = inputs[0]
    if entry.type not in INPUT_TYPES:
        raise BadModel(f"The graph's input is a {entry.type}. It must be float16, float32, float64 or uint8.")
    # The shape is empty if the graph does not declare one.
    axes = [_fixed(axis) for axis in entry.shape] or [None] * 4
    if len(axes) != 4 or any(
        axis not in (None, wanted) for axis, wanted in zip(axes[1:], described.shape, strict=True)
    ):
        raise BadModel(
            f"The graph's input has the shape {entry.shape}, but `layout`, `channels` and `size` in "
            f"{DESCRIPTION} describe {['batch', *described.shape]}."
        )
    if (axes[0] or 1) > LARGEST_BATCH:
        raise BadModel(f"The graph's batch size is fixed at {axes[0]}, above the limit of {LARGEST_BATCH}.")
    if entry.type not in FLOATS:
        ends = network_input(np.array([[0]], np.uint8), described)
        ends = np.append(ends, network_input(np.array([[255]], np.uint8), described))
        if ends.min() < 0 or ends.max() > 255 or np.ptp(ends) <= 1:
            raise BadModel("The graph's input is uint8, so use `range = [0, 255]` without `mean` and `std`.")
    return entry


def _chosen_output(outputs: Sequence[Any], described: Output) -> Any:
    matching = [each for each in outputs if described.name in ("", each.name)]
    if len(matching) != 1:
        raise BadModel(
            f"The graph's outputs are {_names(outputs)}. "
            f"Set `name` under [output] in {DESCRIPTION} to the one that has the scores."
        )
    if matching[0].type not in FLOATS:
        raise BadModel(f"The graph's output is a {matching[0].type}. It must be a tensor of floats.")
    return matching[0]


def _fixed(axis: object) -> int | None:
    """Return the length of an axis, or None if it is dynamic."""
    return axis if isinstance(axis, int) and axis > 0 else None


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [axis for axis in shape if axis != 1]


def _names(values: Sequence[Any]) -> str:
    return ", ".join(repr(each.name) for each in values)
