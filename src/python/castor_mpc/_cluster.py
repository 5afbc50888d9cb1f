"""Clusters: one that runs elsewhere, or a throwaway one on this host."""

import json
import logging
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self, TypeVar, Unpack

from . import _joint as joint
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
    to_flag,
    to_integer,
    to_list,
    to_number,
    to_options,
    to_path,
    to_text,
    to_texts,
    wrong_type,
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
    allow: list[str] | None
    """["*"] for every client. Only the owner and operators are told."""
    quota: int | None


@dataclass(frozen=True)
class Job:
    """A row of `castor jobs`."""

    id: str
    user: str
    model: str
    state: str
    waits_for: str | None
    seconds: float
    replica: int


def _access(allow: object, quota: object) -> Pointer:
    """None keeps what the model has."""
    names = to_list(allow, "allow")
    if allow is not None and not (names and all(isinstance(name, str) for name in names)):
        raise wrong_type("allow", "'*' or a list of one or more names", allow)
    rows = 0
    if quota is not None:
        unlimited = isinstance(quota, float) and quota == float("inf")
        rows = lib.CASTOR_NO_QUOTA if unlimited else to_integer(quota, "quota", 1, 2**63 - 1)
    return to_options("castor_access", allow=to_text(",".join(names) or None, "allow"), quota=rows)


class Cluster:
    """One user's access to a cluster. Any number of threads may use it at once."""

    def __init__(self, cluster_file: AnyPath, key_file: AnyPath) -> None:
        self._paths = to_path(cluster_file, "the cluster file"), to_path(key_file, "the key file")
        paths = [to_text(path, "a path") for path in self._paths]
        self._clients = Clients(lambda out: lib.castor_client_open(out, *paths))
        self._finalizer: Callable[[], object] = weakref.finalize(self, self._clients.close)

    def put(
        self,
        name: str,
        model: models.Source,
        *,
        allow: Sequence[str] | None = None,
        quota: float | None = None,
        providers: Mapping[str, str] | None = None,
        recipients: Mapping[str, Sequence[str]] | None = None,
        **options: Unpack[models.ModelOptions],
    ) -> None:
        """Stores a model, or replaces one of yours. The weights leave this host only as shares.

        `providers` and `recipients` say who gives each input and gets each output of a joint job.
        """

        def set_policy(loaded: models.Model) -> None:
            if providers is not None or recipients is not None:
                self._use(lambda client: joint.set_policy(loaded, client, providers, recipients))

        access = _access(allow, quota)
        self._put(name, models.load(model, options, set_policy), access)

    def set(
        self, name: str, *, allow: Sequence[str] | None = None, quota: float | None = None
    ) -> None:
        """Limits who may run a model, or "*", and their rows a day, or math.inf."""
        text, access = to_text(name, "the model's name"), _access(allow, quota)
        self._use(lambda client: check(lib.castor_client_set_access(client, text, access)))

    def remove(self, name: str) -> None:
        text = to_text(name, "the model's name")
        self._use(lambda client: check(lib.castor_client_remove(client, text)))

    def session(self, name: str, *, strict: bool = False, slice_rows: int = 0) -> Session:
        """`strict` refuses a doubtful answer. `slice_rows` bounds the rows that run together."""
        session = Session(self, name, {"strict": strict, "slice_rows": slice_rows})
        session.get_inputs()
        return session

    def run_joint(
        self,
        name: str,
        inputs: Any = None,
        *,
        job: str,
        id: str | Sequence[str] | None = None,
        upload: str | None = None,
        wait: float = 600,
        strict: bool = False,
        slice_rows: int = 0,
    ) -> joint.JointResult:
        """Waits for the model's other users under the label `job`, and runs it with them.

        `inputs` is a DataFrame, in which `id` names a column, or a dict, for which it lists ids.
        """
        meeting = {"label": to_text(job, "job"), "wait_seconds": to_number(wait, "wait")}
        options = to_options(
            "castor_run_options",
            strict=to_flag(strict, "strict"),
            slice_rows=to_integer(slice_rows, "slice_rows"),
        )
        return joint.run(self, name, inputs, id, upload, meeting, options)

    def show(self, name: str) -> dict[str, Any]:
        """What `castor model show --json` says: a model's upload, ports and policy."""
        text, out = to_text(name, "the model's name"), ffi.new("char **")

        def show(client: Pointer) -> dict[str, Any]:
            check(lib.castor_client_show(out, client, text))
            return json.loads(from_text(ffi.gc(out[0], lib.free)))

        return self._use(show)

    def jobs(self) -> Sequence[Job]:
        """This user's jobs that are running or waiting, or for an operator everyone's."""
        free = lib.castor_job_list_free
        listing = self._use(
            lambda client: create("castor_job_list", lib.castor_client_jobs, client, free=free)
        )
        if listing.problem:
            logging.getLogger(__package__).warning("castor: %s", from_text(listing.problem))
        return [
            Job(
                from_text(each.id),
                from_text(each.user),
                from_text(each.model),
                from_text(each.state),
                from_text(each.waits_for) or None,
                each.seconds,
                each.replica,
            )
            for each in (listing.jobs[i] for i in range(listing.count))
        ]

    def cancel(self, job: str) -> None:
        text = to_text(job, "the job's id")
        self._use(lambda client: check(lib.castor_client_cancel_job(client, text)))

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
                from_text(each.allow).split(",") if each.allow else None,
                each.quota or None,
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
        return self._clients.use(function, keeping=self)

    def _put(self, name: str, model: models.Model, access: Pointer = ffi.NULL) -> None:
        text = to_text(name, "the model's name")
        self._use(
            lambda client: check(lib.castor_client_put_with(client, text, model.pointer, access))
        )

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
