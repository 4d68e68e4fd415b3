"""Small ONNX models for tests, with reference preprocessing that is independent of CXRweb's own."""

import json
from contextlib import suppress

import numpy as np
import onnxruntime
import psutil
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from tests.support import phantom

SIDE = 32
SAMPLE = phantom.chest(3, (150, 131))
FINDINGS = ["effusion", "", "pneumothorax"]
INPUT = {"size": [SIDE, SIDE], "layout": "NCHW", "channels": 1, "resize": "stretch", "range": [0.0, 1.0]}
OUTPUT = {"activation": "sigmoid", "findings": FINDINGS, "thresholds": [0.4, 0.5, 0.2]}


def constant(name, value, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(value, dtype), name)


def model_of(nodes, constants, shape=("batch", 1, SIDE, SIDE), dtype=TensorProto.FLOAT, outputs=("logits",)):
    given = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    image = helper.make_tensor_value_info("image", dtype, shape)
    graph = helper.make_graph(nodes, "test", [image], given, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def linear(shape=("batch", 1, SIDE, SIDE), scale=1.0, seed=0, pixels=None, **options):
    """Return a model whose three logits weigh every input value differently. `scale` is the input's size."""
    pixels = pixels or int(np.prod(shape[1:]))
    weights = np.random.default_rng(seed).normal(size=(pixels, 3)) / np.sqrt(pixels) / scale
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
    ]
    return model_of(nodes, [constant("weights", weights)], shape, **options)


def misbehaving(fault):
    """Return a model that scores `calm` images normally, and on any other spins, grows or gives a NaN."""
    model = linear()
    model.graph.node[-1].output[0] = "plain"
    node = helper.make_node
    nodes = [
        node("ReduceMin", ["image"], ["darkest"], keepdims=0),
        node("Less", ["darkest", "half"], ["is_upset"]),
        node("Cast", ["is_upset"], ["upset"], to=TensorProto.FLOAT),
        node("Mul", ["upset", "huge"], ["amount"]),
        node("Cast", ["amount"], ["count"], to=TensorProto.INT64),
    ]
    if fault == "spins":
        info = helper.make_tensor_value_info
        body = helper.make_graph(
            [node("Identity", ["go"], ["go_on"]), node("Sin", ["before"], ["after"])],
            "body",
            [info("i", TensorProto.INT64, []), info("go", TensorProto.BOOL, []), info("before", 1, [])],
            [info("go_on", TensorProto.BOOL, []), info("after", TensorProto.FLOAT, [])],
        )
        nodes += [node("Loop", ["count", "", "upset"], ["extra"], body=body)]
    elif fault == "grows":
        nodes += [
            node("Reshape", ["count", "one"], ["length"]),
            node("Expand", ["upset", "length"], ["filled"]),
            node("ReduceSum", ["filled"], ["extra"], keepdims=0),
        ]
    else:  # The first output becomes the square root of a negative number.
        nodes += [node("Mul", ["upset", "first"], ["negative"]), node("Sqrt", ["negative"], ["extra"])]
    model.graph.node.extend([*nodes, node("Add", ["plain", "extra"], ["logits"])])
    huge = {"spins": 1e15, "grows": 1.5e9}.get(fault, 0)
    constants = {"half": 0.5, "huge": huge, "first": [-1, 0, 0]}
    model.graph.initializer.extend(
        [*map(constant, constants, constants.values()), constant("one", [1], "i8")]
    )
    return model


def calm(picture):
    """Return the image with no dark pixels, so that a `misbehaving` model scores it normally."""
    return picture // 3 + 160


def stretched(picture):
    resized = Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(resized, np.float32)[None, None] / 255


def run(model, batch):
    """Return the sigmoid of what ONNX Runtime gives for the batch's first image."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    logits = onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        ["logits"], {"image": batch}
    )
    return (1 / (1 + np.exp(-logits[0][0].astype(float)))).tolist()


def toml_of(name, **tables):
    lines = [f"name = {json.dumps(name, ensure_ascii=False)}"]
    for title, table in tables.items():
        lines += [f"[{title}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    return "\n".join(lines) + "\n"


def write(folder, model=None, name="Fellow 1", sample=SAMPLE, scores=None, input=(), output=()):
    """Write a model's folder. By default, the scores in its check come from `stretched` preprocessing."""
    model = model or linear()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "sample.png").write_bytes(phantom.png(sample))
    check = {"image": "sample.png", "scores": scores or run(model, stretched(sample))}
    text = toml_of(name, input=INPUT | dict(input), output=OUTPUT | dict(output), check=check)
    (folder / "model.toml").write_text(text, encoding="utf-8")
    return folder


def write_misbehaving(folder, fault):
    return write(folder, misbehaving(fault), f"It {fault}", calm(SAMPLE))


def model_processes(site):
    """Return the processes in which a real site's workers are running shadow models."""
    found = []
    for member in site.family():
        with suppress(psutil.Error):
            found += [member] if "classifier.network.isolated_child" in member.cmdline() else []
    return found
