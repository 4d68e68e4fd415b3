"""Checks that a shadow model's stored scores match those from running ONNX Runtime directly.

The model is timm's ResNet-18, and this script preprocesses the images independently of the site. The network
was trained on ImageNet, so its scores mean nothing on an X-ray. The ten outputs that vary most between these
images stand in for the ten findings.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from safetensors.numpy import load_file

from benchmarks import common
from tests.support import onnx_models, servers

REPOSITORY = "timm/resnet18.a1_in1k"
SIZE, SHORTER_SIDE = 224, 235
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
INPUT = {
    "size": [SIZE, SIZE],
    "layout": "NCHW",
    "channels": 3,
    "resize": "center_crop",
    "shorter_side": SHORTER_SIDE,
    "interpolation": "bicubic",
    "range": [0, 1],
    "mean": MEAN,
    "std": DEVIATION,
}
TOLERANCE = 1e-4
STORED_SCORES = """
import json
print(json.dumps(list(Score.objects.values_list("case__uuid", "finding", "value")), default=str))
"""


def resnet18() -> bytes:
    """Build the network from its published weights, which needs no PyTorch."""
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    nodes: list[Any] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolve(value: str, convolution: str, norm: str, stride: int) -> str:
        kernel = f"{convolution}.weight"
        value = add("Conv", value, kernel, strides=[stride] * 2, pads=[weights[kernel].shape[-1] // 2] * 4)
        parts = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return add("BatchNormalization", value, *parts)

    value = add("Relu", convolve("image", "conv1", "bn1", 2))
    value = add("MaxPool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        inner = add("Relu", convolve(value, f"{block}.conv1", f"{block}.bn1", stride))
        inner = convolve(inner, f"{block}.conv2", f"{block}.bn2", 1)
        if stride == 2:
            value = convolve(value, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        value = add("Relu", add("Add", inner, value))
    add("Gemm", add("Flatten", add("GlobalAveragePool", value)), "fc.weight", "fc.bias", transB=1)
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items() if array.ndim]
    model = onnx_models.model_of(
        nodes, constants, ("batch", 3, SIZE, SIZE), TensorProto.FLOAT, nodes[-1].output
    )
    return model.SerializeToString()


def as_timm(path: Path, method: Image.Resampling = Image.Resampling.BICUBIC) -> NDArray[np.float32]:
    """Follow timm's evaluation transform: Resize, CenterCrop, ToTensor and Normalize."""
    image = Image.open(path).convert("RGB")
    longer = int(SHORTER_SIDE * max(image.size) / min(image.size))
    size = (SHORTER_SIDE, longer) if image.width <= image.height else (longer, SHORTER_SIDE)
    values = np.asarray(image.resize(size, method), np.float32) / 255
    top, left = (round((length - SIZE) / 2) for length in values.shape[:2])
    values = (values[top : top + SIZE, left : left + SIZE] - MEAN) / DEVIATION
    return values.transpose(2, 0, 1)[None].astype(np.float32)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--graph", type=Path, help="a PyTorch export of the network, to use instead")
    options = parser.parse_args()
    graph = options.graph.read_bytes() if options.graph else resnet18()
    session, paths = onnxruntime.InferenceSession(graph), sorted(options.films.glob("*.png"))

    def reference(*method: Image.Resampling) -> NDArray[np.float64]:
        feeds = ({session.get_inputs()[0].name: as_timm(path, *method)} for path in paths)
        return 1 / (1 + np.exp(-np.array([session.run(None, feed)[0][0] for feed in feeds], float)))

    expected = reference()
    with common.fresh_site() as site:
        api = site.api()
        common.serve_warm(site)
        codes = [each["code"] for each in api.json("findings/")["results"]]
        chosen = np.argsort(-expected.std(axis=0))[: len(codes)].tolist()
        names = dict(zip(chosen, codes, strict=True))
        findings = [names.get(index, "") for index in range(expected.shape[1])]
        output = {"activation": "sigmoid", "findings": findings, "thresholds": [0.5] * len(findings)}
        check = {"image": str(paths[0].resolve()), "scores": expected[0].tolist()}
        (folder := site.folder / "model").mkdir()
        (folder / "model.onnx").write_bytes(graph)
        (folder / "model.toml").write_text(
            onnx_models.toml_of("ResNet", input=INPUT, output=output, check=check)
        )
        site.run("install_model", folder, "--shadow")
        ids = [api.upload(path.read_bytes()) for path in paths]
        api.scored()
        servers.until(lambda: site.log.count("Shadow job finished") >= len(paths), 1800)
        stored = {(case, code): value for case, code, value in json.loads(site.query(STORED_SCORES))}

    found, wanted = np.array([[stored[case, code] for code in codes] for case in ids]), expected[:, chosen]
    largest = np.abs(found - wanted).max()
    control = np.abs(reference(Image.Resampling.BILINEAR)[:, chosen] - wanted).max()
    print(f"{found.size} scores on {len(paths)} images, from {wanted.min():.4f} to {wanted.max():.4f}")
    print(f"Largest difference from ONNX Runtime: {largest:.2g}")
    print(f"For scale, bilinear in place of bicubic resizing changes a score by up to {control:.2g}")
    if not largest <= TOLERANCE:
        raise SystemExit(f"The difference is above {TOLERANCE}.")


if __name__ == "__main__":
    main()
