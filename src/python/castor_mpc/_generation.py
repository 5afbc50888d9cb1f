"""A language model's tokens as they come, and their text."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from . import _arrays as arrays
from ._errors import InvalidError
from ._library import Pointer, check, create, ffi, lib, to_integer, to_number, to_options, to_text
from ._results import statistics, warn_if_doubtful

if TYPE_CHECKING:
    from ._session import Session


class Sampling(TypedDict, total=False):
    """The flags of `castor generate` that say how a token is drawn. By default it is the best."""

    temperature: float
    top_k: int
    top_p: float
    seed: int


def _options(max_tokens: int, stop: Sequence[int], sampling: Sampling, strict: bool) -> Pointer:
    if unknown := sampling.keys() - Sampling.__optional_keys__:
        raise InvalidError(f"there is no option {min(unknown)!r}")
    return to_options(
        "castor_generation_options",
        max_tokens=to_integer(max_tokens, "max_tokens", least=1),
        stop_ids=ffi.new("int64_t[]", [to_integer(each, "a stop id") for each in stop]),
        stop_id_count=len(stop),
        temperature=to_number(sampling.get("temperature", 0), "temperature"),
        top_k=to_integer(sampling.get("top_k", 0), "top_k"),
        top_p=to_number(sampling.get("top_p", 0), "top_p"),
        seeded="seed" in sampling,
        seed=to_integer(sampling.get("seed", 0), "seed", most=2**64 - 1),
        strict=strict,
    )


def _draw(generation: Pointer, costs: dict[str, list[float]]) -> tuple[list[int], bool] | None:
    """Copies all that it needs, since the tokens last only until the next call."""
    out = ffi.new("castor_tokens **")
    check(lib.castor_generation_next(out, generation))
    if not out[0]:
        return None
    step = out[0].step
    costs["token_seconds"].append(step.seconds)
    costs["token_rounds"].append(step.rounds)
    costs["token_party_bytes"].append(max(step.party_bytes[0 : step.parties]))
    return list(out[0].ids[0 : out[0].count]), step.doubtful


def _finish(generation: Pointer) -> Pointer:
    free = lib.castor_result_free
    return create("castor_result", lib.castor_generation_finish, generation, free=free)


def generate_ids(
    session: "Session", prompt: object, max_tokens: int, stop: Sequence[int], sampling: Sampling
) -> Generator[Any, None, None]:
    """Refuses bad arguments at once. The parties are called for the first token."""
    name = to_text(session.name, "the model's name")
    values = arrays.to_values(prompt, lib.CASTOR_INT64, "the prompt")
    given = arrays.to_arrays([lib.CASTOR_INT64], [values])
    options = _options(max_tokens, stop, sampling, bool(session._settings["strict"]))

    def begin(client: Pointer) -> Pointer:
        arguments, free = (client, name, given, options), lib.castor_generation_close
        return create("castor_generation", lib.castor_generation_open, *arguments, free=free)

    def tokens() -> Generator[Any, None, None]:
        costs: dict[str, list[float]] = {
            key: [] for key in ("token_seconds", "token_rounds", "token_party_bytes")
        }
        warned = False
        lease = session._cluster._clients.lease(begin)
        try:
            while drawn := lease.use(lambda each: _draw(each, costs), keeping=session):
                ids, doubtful = drawn
                warn_if_doubtful(doubtful and not warned)
                warned |= doubtful
                yield ids[0] if values.ndim == 1 else np.array(ids)
            session._latest.stats = statistics(lease.use(_finish, keeping=session)) | costs
        finally:
            lease.end(_finish)

    return tokens()


class Vocabulary:
    """A tokenizer of Hugging Face's `tokenizers` or `transformers`."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        if not (hasattr(self._tokenizer, "decode") and hasattr(self._tokenizer, "encode")):
            raise InvalidError("the tokenizer must have the methods encode and decode")

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        encoded = self._tokenizer.encode(text, add_special_tokens=add_special_tokens)
        return list(getattr(encoded, "ids", encoded))

    def stop_ids(self, stop: Sequence[int | str]) -> list[int]:
        """With none given, the tokenizer's own end of text, if it names one."""
        end = getattr(self._tokenizer, "eos_token_id", None)
        if not stop and end is not None:
            return [end]
        ids = [self.encode(each, False) if isinstance(each, str) else [each] for each in stop]
        if any(len(each) != 1 for each in ids):
            raise InvalidError("a text that stops the generation must be a single token")
        return [each[0] for each in ids]

    def pieces(
        self, prompt: list[int], tokens: Generator[int, None, None], stop: list[int]
    ) -> Iterator[str]:
        """A token's text depends on those before it, and a character may take several."""
        ids, text = list(prompt), self._tokenizer.decode(prompt, skip_special_tokens=True)
        shown = len(text)
        with closing(tokens):
            for token in tokens:
                ids += [] if token in stop else [token]
                text = self._tokenizer.decode(ids, skip_special_tokens=True)
                if len(whole := text.rstrip("\N{REPLACEMENT CHARACTER}")) > shown:
                    yield whole[shown:]
                    shown = len(whole)
        if len(text) > shown:
            yield text[shown:]
