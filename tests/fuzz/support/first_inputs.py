"""Write small files for the fuzzers to start from: python3 first_inputs.py CORPUS."""

import base64
import sys
from pathlib import Path

import numpy as np
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "e2e"))
from harness import node, port, save_mlp, save_model

corpus = Path(sys.argv[1])
values = np.arange(6).reshape(2, 3)

for number, code in enumerate(["<f4", ">f8", "<f2", "i1", ">i8", "<u2", "?", "<U2"]):
    np.save(corpus / f"npy/seed-{number}", values.astype(code, order="CF"[number % 2]))

keys = [base64.b64encode(bytes([byte] * 32)).decode() for byte in range(1, 5)]
sections = ["party.0]\naddress = a:1", "party.1]\naddress = [::1]:2", "dealer]\naddress = b:3"]
sections.append("user.ann]\nroles = owner, client")
files = [
    b"\xef\xbb\xbfTitle\r\n,a,b\r\n0,1.5,2\r\n1,3,4e2\r\n",
    b'"a";"b"\n1,5;"2"\n\n3;4\n',
    b"1\t2\t3\n",
    numpy_helper.from_array(values.astype(np.float32)).SerializeToString(),
    "".join(f"[{s}\npublic_key = {k}\n" for s, k in zip(sections, keys, strict=True)).encode(),
]
for number, content in enumerate(files):
    (corpus / f"files/seed-{number}").write_bytes(content)

(corpus / "handshake/seed").write_bytes(b"castor\3\0\1" + bytes(range(50)))
(corpus / "frames/seed").write_bytes(b"\0\3abc\1\x10\1" + bytes(15) + b"\3\0\2\0")

save_mlp(corpus / "models/mlp.onnx")
for operator in ["MaxPool", "AveragePool"]:
    nodes = [
        node("Conv", ["x", "w"], ["c"], pads=[1, 1, 1, 1]),
        node(operator, ["c"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Softmax", ["p"], ["y"]),
    ]
    ports = [port("x", ["n", 1, 4, 4])], [port("y", None)]
    weights = {"w": np.ones((2, 1, 3, 3), np.float32)}
    save_model(corpus / f"models/{operator}.onnx", nodes, *ports, weights)
