"""Convert MediaPipe's face detector and face mesh (Google, Apache 2.0) into templates/face/mesh.npz.

    pip install tflite ai-edge-litert
    pip download --no-deps --only-binary :all: --python-version 3.11 mediapipe==0.10.21
    python tools/extract_faces.py mediapipe-0.10.21-*.whl

The weights stay as they are, in float16. The detector's last layers, which only flatten and join its four grids of
outputs, are left out, so that it reads pictures of any size. The script also copies the licence, and stores what
LiteRT computes for a sample picture, against which the tests check recon's layers.
"""

import json
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import tflite
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from recon.faces import landmarks

ROOT = Path(__file__).parents[1]
# Each network's file in the wheel, the side of its input, and the value of black. White is 1.
MODELS = {
    "detector": ("mediapipe/modules/face_detection/face_detection_short_range.tflite", 128, -1),
    "mesh": ("mediapipe/modules/face_landmark/face_landmark.tflite", 192, 0),
}
CONNECTIONS = "mediapipe/python/solutions/face_mesh_connections.py"
OPTIONS = {
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "MAX_POOL_2D": tflite.Pool2DOptions,
    "ADD": tflite.AddOptions,
}
TYPES = {tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.INT32: "<i4"}


def convert(prefix, content):
    """Return a network's graph and its weights by name."""
    model = tflite.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    constants, joined, layers, weights = {}, {}, [], {}
    for index in range(graph.TensorsLength()):
        tensor = graph.Tensors(index)
        if (buffer := model.Buffers(tensor.Buffer())).DataLength():
            constants[index] = buffer.DataAsNumpy().view(TYPES[tensor.Type()]).reshape(tensor.ShapeAsNumpy())

    def name(index):
        return "input" if index == graph.Inputs(0) else f"{prefix}{index}"

    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        code = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs, output = operator.InputsAsNumpy().tolist(), operator.Outputs(0)
        if code == "DEQUANTIZE":
            constants[output] = constants[inputs[0]]
        elif code in ("RESHAPE", "CONCATENATION"):
            joined[output] = [source for each in inputs if each not in constants for source in joined.get(each, [each])]
        else:
            kind, options, arrays = layer(code, operator, [constants[each] for each in inputs if each in constants])
            own = {f"{name(output)}.{number}": np.ascontiguousarray(array) for number, array in enumerate(arrays)}
            names = [name(each) for each in inputs if each not in constants] + list(own)
            layers.append({"kind": kind, "inputs": names, "output": name(output), "options": options})
            weights |= own
    outputs = [name(source) for each in graph.OutputsAsNumpy().tolist() for source in joined.get(each, [each])]
    return {"layers": layers, "outputs": outputs}, weights


def layer(code, operator, constants):
    """Return an operator's kind, options and weights, as recon.faces.layers takes them."""
    if code in OPTIONS:
        stated = OPTIONS[code]()
        stated.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
        assert stated.FusedActivationFunction() == tflite.ActivationFunctionType.NONE
    match code:
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            kernel, bias = constants
            options = {"stride": stated.StrideW(), "same": stated.Padding() == tflite.Padding.SAME}
            if code == "CONV_2D":
                return "convolve", options, [kernel.transpose(1, 2, 3, 0), bias]
            return "depthwise", options, [kernel[0], bias]
        case "MAX_POOL_2D":
            assert stated.FilterWidth() == stated.StrideW() == 2
            return "max_pool", {}, []
        case "PAD":
            assert not constants[0].ravel()[:-1].any()
            return "pad", {"channels": int(constants[0][-1, -1])}, []
        case "PRELU" | "RELU" | "ADD":
            return code.lower(), {}, [each.ravel() for each in constants]
    raise SystemExit(f"recon has no layer for the operator {code}.")


def mirror_partners(source):
    """Pair the landmarks by the mesh's edges: partners lie equally many edges from the partners of other landmarks."""
    edges = np.array(re.findall(r"\((\d+),\s+(\d+)\)", source.split("FACEMESH_TESSELATION")[-1]), int)
    adjacent = np.zeros((landmarks.LANDMARKS,) * 2, bool)
    adjacent[tuple(edges.T)] = adjacent[tuple(edges.T[::-1])] = True
    distances = shortest_path(adjacent, unweighted=True)
    left, right = landmarks.LEFT_EYE + landmarks.LEFT_EYEBROW, landmarks.RIGHT_EYE + landmarks.RIGHT_EYEBROW
    known, partners = left + right, right + left
    for _ in range(10):
        known, partners = linear_sum_assignment(cdist(distances[:, known], distances[:, partners], "sqeuclidean"))
    assert np.array_equal(partners[partners], known)
    # A few quadrilaterals are cut along different diagonals on the two sides.
    assert adjacent[np.ix_(partners, partners)][adjacent].mean() > 0.99
    return partners.astype("i2")


def reference(content, side, black):
    """Return a face in 8 bits, and LiteRT's outputs for it, flattened and joined."""
    face = Image.open(ROOT / "sample_images" / "astronaut.png").convert("RGB")
    pixels = np.asarray(face.resize((side, side)))
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, (black + (1 - black) / 255 * pixels[None]).astype("f4"))
    interpreter.invoke()
    return pixels, np.concatenate(
        [interpreter.get_tensor(x["index"]).ravel() for x in interpreter.get_output_details()]
    )


def main(wheel):
    graphs, weights, references = {}, {}, {}
    with zipfile.ZipFile(wheel) as archive:
        for name, (member, side, black) in MODELS.items():
            content = archive.read(member)
            graphs[name], own = convert(name, content)
            weights |= own
            references[f"{name}_input"], references[f"{name}_output"] = reference(content, side, black)
        mirror = mirror_partners(archive.read(CONNECTIONS).decode())
        licence = archive.read(next(name for name in archive.namelist() if name.endswith("dist-info/LICENSE")))
    folder = ROOT / "templates" / "face"
    graph = np.frombuffer(json.dumps(graphs).encode(), "u1")
    np.savez_compressed(folder / "mesh.npz", graph=graph, mirror=mirror, **weights)
    # The terms that follow the Apache licence are for other files of the wheel.
    (folder / "mesh-LICENSE.txt").write_bytes(licence.split(b"\n=====")[0])
    np.savez_compressed(ROOT / "tests" / "faces" / "litert.npz", **references)


if __name__ == "__main__":
    main(sys.argv[1])
