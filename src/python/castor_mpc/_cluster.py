"""Clusters: one that runs elsewhere, or a throwaway one on this host."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self, TypeVar, Unpack

from . import _models as models
from ._clients import Clients
from ._errors import WrongTypeError
from ._interrupts import interruptibly
from ._library import (
    NATIVE,
    AnyPath,
    Pointer,
    check,
    create,
    ffi,
    forbid_core_dumps,
    from_text,
    lib,
    to_integer,
    to_path,
    to_text,
    to_texts,
)
from ._progress import Progress
from ._session import Session

T = TypeVar("T")


@dataclass(frozen=True)
class StoredModel:
    """A row of `castor model list`."""

    name: str
    owner: str
    upload: str
    parameters: int
    public_weights: bool
    stored_at: datetime
    problem: str | None


class Cluster:
    """One user's access to a cluster. Any number of threads may use it at once."""

    def __init__(self, cluster_file: AnyPath, key_file: AnyPath) -> None:
        self._paths = to_path(cluster_file, "the cluster file"), to_path(key_file, "the key file")
        paths = [to_text(path, "a path") for path in self._paths]
        self._clients = Clients(lambda out: lib.castor_client_open(out, *paths))
        self._finalizer = weakref.finalize(self, self._clients.close)

    def put(self, name: str, model: models.Source, **options: Unpack[models.ModelOptions]) -> None:
        """Stores a model, or replaces one of yours. The weights leave this host only as shares."""
        self._put(name, models.load(model, options))

    def remove(self, name: str) -> None:
        text = to_text(name, "the model's name")
        self._use(lambda client: check(lib.castor_client_remove(client, text)))

    def session(self, name: str, *, strict: bool = False, slice_rows: int = 0) -> Session:
        """`strict` refuses a doubtful answer. `slice_rows` bounds the rows that run together."""
        session = Session(self, name, {"strict": strict, "slice_rows": slice_rows})
        session.get_inputs()
        return session

    def inspect(
        self, name: str, shapes: Mapping[str, Sequence[int]] | None = None, parties: int = 2
    ) -> dict[str, Any]:
        """What `castor inspect --json` says of a stored model."""
        return self._describe(name).inspect(shapes, parties)

    def list(self) -> Sequence[StoredModel]:
        """The models that this user may run, sorted by name."""
        free = lib.castor_listing_free
        listing = self._use(
            lambda client: create("castor_listing", lib.castor_client_list, client, free=free)
        )
        return [
            StoredModel(
                from_text(each.name),
                from_text(each.owner),
                from_text(each.upload),
                each.parameters,
                each.public_weights,
                datetime.fromtimestamp(each.stored_at, UTC),
                from_text(each.problem) or None,
            )
            for each in (listing.models[i] for i in range(listing.count))
        ]

    def close(self) -> None:
        """Cancels the jobs in progress and closes the connections. Its sessions stop working."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cluster, self._paths

    def _use(self, function: Callable[[Pointer], T]) -> T:
        # The call keeps this object alive, since its finalizer would wait for the call.
        return self._clients.use(lambda client: (self, function(client))[1])

    def _put(self, name: str, model: models.Model) -> None:
        text = to_text(name, "the model's name")
        self._use(lambda client: check(lib.castor_client_put(client, text, model.pointer)))

    def _describe(self, name: str) -> models.Model:
        text, free = to_text(name, "the model's name"), lib.castor_model_free
        return models.Model(
            self._use(
                lambda client: create(
                    "castor_model", lib.castor_client_describe, client, text, free=free
                )
            )
        )


class LocalCluster(Cluster):
    """Parties and a dealer on loopback, which end with this object or with the interpreter.

    `device` is "auto", "cpu", "cuda" or "cuda:N", or a list with one for each party.
    """

    def __init__(self, parties: int = 2, device: str | Sequence[str] = "auto") -> None:
        program = to_text(str(NATIVE / "castor"), "the program's path")
        arguments = program, to_integer(parties, "parties"), *to_texts(device, "device")
        free = lib.castor_local_stop
        forbid_core_dumps()
        daemons = interruptibly(
            lambda: create("castor_local", lib.castor_local_start, *arguments, free=free),
            Progress("starting the parties and the dealer"),
        )
        clients = self._clients = Clients(lambda out: lib.castor_client_open_local(out, daemons))

        def stop() -> None:
            clients.close()
            ffi.release(daemons)

        self._finalizer = weakref.finalize(self, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        raise WrongTypeError(
            "a local cluster and its sessions cannot be pickled, since their keys exist only in "
            "this process; make one in each worker, or use castor.connect"
        )


def connect(cluster_file: AnyPath, key_file: AnyPath) -> Cluster:
    """Reads both files. The daemons are called when they are first needed."""
    cluster = Cluster(cluster_file, key_file)
    cluster._use(lambda _: None)
    return cluster
