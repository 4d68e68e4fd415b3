"""Builds ONNX Runtime sessions in code, so that a bundle only needs to hold weights and never a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSET = 19
IR_VERSION = 9


class Graph:
    """A graph with one input, named by `INPUT`. Each method returns the name of the value that it adds."""

    INPUT = "input"

    def __init__(self, dtype: type[np.generic], shape: Sequence[int]) -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._input = helper.make_tensor_value_info(self.INPUT, kind, shape)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | NDArray[Any] | np.generic, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def convolve(self, value: str, kernel: NDArray[Any], bias: NDArray[Any], stride: int = 1) -> str:
        """Add a convolution that matches Keras's Conv2D with "same" padding.

        The kernel is in Keras's layout.
        """
        kernel = kernel.transpose(3, 2, 0, 1)
        reach = kernel.shape[-1] // 2
        # With a stride of 2 and an even size, Keras pads only the bottom and right edges.
        before = reach if stride == 1 else 0
        return self.add("Conv", value, kernel, bias, strides=[stride] * 2, pads=[before] * 2 + [reach] * 2)

    def session(self, outputs: Sequence[str], threads: int | None) -> onnxruntime.InferenceSession:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "cxrweb", [self._input], results, self._constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        # Stop idle threads from busy-waiting, which would take CPU time from decoding and the web server.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def _constant(self, value: NDArray[Any] | np.generic) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
