"""Private inference on ONNX models, with onnxruntime's calls.

import castor_mpc as castor

with castor.InferenceSession("model.onnx") as session:
    (logits,) = session.run(None, {"input": images})
"""

from ._cluster import Cluster, Job, LocalCluster, StoredModel, connect
from ._errors import (
    BusyError,
    CancelledError,
    DeniedError,
    DeviceError,
    Error,
    FileError,
    InvalidError,
    NetworkError,
    NoMemoryError,
    RangeWarning,
    WrongTypeError,
)
from ._joint import JointResult
from ._library import from_text, lib
from ._models import NodeArg
from ._onnxruntime import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from ._session import Session
from ._streams import Stream

__version__ = from_text(lib.castor_version())
del from_text, lib

__all__ = [
    "BusyError",
    "CancelledError",
    "Cluster",
    "DeniedError",
    "DeviceError",
    "Error",
    "ExecutionMode",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidError",
    "Job",
    "JointResult",
    "LocalCluster",
    "NetworkError",
    "NoMemoryError",
    "NodeArg",
    "RangeWarning",
    "RunOptions",
    "Session",
    "SessionOptions",
    "StoredModel",
    "Stream",
    "WrongTypeError",
    "connect",
    "get_available_providers",
    "get_device",
]
