"""Streams, and generating text."""

import gc
import json

import castor_mpc as castor
import numpy as np
import pytest
from decoder_model import assert_greedy, prompt_of, save_decoder
from harness import assert_close, node, port, save_model, wait_until

PROMPT = prompt_of(1, 5)[0]


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    model = save_decoder(tmp_path_factory.mktemp("m") / "m.onnx")
    with castor.InferenceSession(model, calibrate=prompt_of(2, 40)) as session:
        yield session


@pytest.fixture
def admin(cluster):
    with castor.connect(cluster.file, cluster.folder / "admin.key") as connected:
        yield connected


def put_sum(admin):
    nodes = [node("Add", ["x", "before"], ["after"]), node("Neg", ["after"], ["y"])]
    inputs, outputs = [port("before", [2]), port("x", [2])], [port("after", [2]), port("y", [2])]
    admin.put("sum", save_model("m.onnx", nodes, inputs, outputs), keep={"after": "before"})
    return admin.session("sum")


def test_a_stream_keeps_its_state_until_it_is_closed(admin):
    session = put_sum(admin)
    with session.stream() as first, session.stream() as second:
        assert first.step({"x": [1, 2]}).keys() == {"y"}
        assert_close(second.step({"x": [1, 1], "before": [10, 20]})["y"], np.array([-11, -21]))
        with pytest.raises(castor.InvalidError, match="'z'"):
            first.step({"z": [1, 2]})
        assert_close(first.step({"x": [3, 4]})["y"], np.array([-4, -6]))
        assert first.stats["rounds"] > 0
    with pytest.raises(castor.InvalidError, match="closed"):
        first.step({"x": [3, 4]})
    wait_until(lambda: not admin.jobs())


def test_a_stream_ends_when_it_is_dropped_or_cancelled_or_its_cluster_closes(admin):
    session = put_sum(admin)
    streams = [session.stream() for _ in range(3)]
    assert all(stream.step({"x": [1, 2]}) for stream in streams)
    streams.pop()
    gc.collect()
    wait_until(lambda: len(admin.jobs()) == 2)
    job = admin.jobs()[0]
    assert (job.id, job.user, job.model) == (streams[0].stats["job"], "admin", "sum")
    admin.cancel(job.id)
    wait_until(lambda: len(admin.jobs()) == 1)
    with pytest.raises(castor.CancelledError):
        streams[0].step({"x": [1, 2]})
    admin.close()
    with pytest.raises(castor.InvalidError, match="closed"):
        streams[1].step({"x": [1, 2]})


def test_generated_ids_are_the_best_and_stop_where_told(decoder):
    ids = list(decoder.generate(PROMPT, max_tokens=6))
    assert_greedy(PROMPT[None], np.array([ids]))
    assert len(ids) == len(decoder.stats["token_rounds"]) == 6
    assert list(decoder.generate(PROMPT, max_tokens=6, stop=ids[0])) == ids[:1]
    prompts = prompt_of(3, 4)
    assert_greedy(prompts, np.stack(list(decoder.generate(prompts, max_tokens=2)), axis=1))
    with decoder.stream() as stream:
        assert stream.step({"input_ids": PROMPT})["logits"].argmax() == ids[0]


def test_a_seed_repeats_its_draws(decoder):
    first, again, other = (
        list(decoder.generate(PROMPT, max_tokens=5, temperature=500, seed=seed))
        for seed in (1, 1, 2)
    )
    assert first == again != other


class Halves:
    """Each new token is one byte of a character that has two."""

    def encode(self, text, add_special_tokens):
        return [ord(letter) for letter in text]

    def decode(self, ids, skip_special_tokens):
        return (bytes(ids[:2]) + ("é" * 9).encode()[: len(ids) - 2]).decode(errors="replace")


def test_text_comes_in_whole_characters(decoder):
    assert list(decoder.generate("Hi", tokenizer=Halves(), max_tokens=4)) == ["é", "é"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": "Hi"}, "tokenizer"),
        ({"prompt": "Hi", "tokenizer": 3}, "encode"),
        ({"prompt": "Hi", "tokenizer": Halves(), "stop": "no"}, "single token"),
        ({"prompt": [1, 10**6]}, "range|vocabulary"),
        ({"prompt": []}, "prompt"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top": 3}, "'top'"),
    ],
)
def test_bad_arguments_are_refused(decoder, arguments, message):
    with pytest.raises(castor.InvalidError, match=message):
        list(decoder.generate(**{"prompt": PROMPT, "max_tokens": 2} | arguments))


def test_the_statistics_are_those_of_the_command(cluster, admin):
    admin.put("chat", save_decoder("m.onnx"))
    np.save("prompt.npy", PROMPT)
    cluster.castor("generate", "chat", "prompt.npy", "--max-tokens", 1, "--stats", "stats.json")
    session = admin.session("chat")
    list(session.generate(PROMPT, max_tokens=1))
    with open("stats.json") as file:
        assert session.stats.keys() == json.load(file).keys()
