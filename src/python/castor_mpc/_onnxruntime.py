"""The names that a script written for onnxruntime uses."""

import enum
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self, Unpack

from . import _models as models
from ._cluster import LocalCluster
from ._errors import InvalidError
from ._library import lib, to_list
from ._session import Session

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class SessionOptions(SimpleNamespace):
    """Takes any attribute. onnxruntime's settings tune its own engine, so castor reads none."""

    def add_session_config_entry(self, key: str, value: str) -> None:
        setattr(self, key, value)


class RunOptions(SimpleNamespace):
    """Takes any attribute, and castor reads none."""


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


def get_available_providers() -> list[str]:
    return [_CUDA, _CPU] if lib.castor_cuda_device_count() > 0 else [_CPU]


def get_device() -> str:
    return "GPU" if _CUDA in get_available_providers() else "CPU"


def _provider_names(providers: object) -> list[str]:
    """Each is a name, or a name with its options. As in onnxruntime, the CPU is the last resort."""
    names = [
        each[0] if isinstance(each, tuple) and each else each
        for each in to_list(providers, "providers")
    ]
    if not all(isinstance(name, str) for name in names):
        raise InvalidError("each provider must be a name, such as 'CPUExecutionProvider'")
    return get_available_providers() if not names or _CUDA in names else [_CPU]


class InferenceSession(Session):
    """A model on a local cluster of its own, which ends with this object.

    `device` is as for LocalCluster. Without it, `providers` says whether a GPU may be used.
    """

    def __init__(
        self,
        path_or_bytes: models.Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Any]] | None = None,
        provider_options: object = None,
        *,
        parties: int = 2,
        device: str | Sequence[str] | None = None,
        **options: Unpack[models.ModelOptions],
    ) -> None:
        self._providers = _provider_names(providers)
        model = models.load(path_or_bytes, options)
        if device is None:
            device = "auto" if _CUDA in self._providers else "cpu"
        cluster = LocalCluster(parties, device)
        try:
            cluster._put("model", model)
            super().__init__(cluster, "model", {})
            # Only the file has the keys of a ZipMap.
            self._model.outputs = model.outputs
        except BaseException:
            cluster.close()
            raise

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def close(self) -> None:
        self._cluster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
