"""Who may do what on a cluster, and how its users change."""

import pytest
from harness import castor, refusal, save_mlp
from jobs import add_user, assert_runs, denial, put, reload


def test_owners_change_only_their_own_models_and_clients_only_run(cluster):
    expected = put(cluster, "theirs")
    owner, client = add_user(cluster, "olga", "owner"), add_user(cluster, "carl", "client")
    save_mlp("other.onnx", seed=1)

    assert "belongs to another owner" in denial("model", "put", "theirs", "other.onnx", *owner)
    assert "belongs to another owner" in denial("model", "rm", "theirs", *owner)
    assert "olga may not run models" in denial("run", "theirs", "rows.npy", *owner)
    assert "carl may not put models" in denial("model", "put", "mine", "other.onnx", *client)
    assert "carl may not remove models" in denial("model", "rm", "theirs", *client)
    assert_runs(client, "theirs", expected)
    assert "refused carl: user carl may not put models" in cluster.log("party0")

    castor("model", "put", "mine", "other.onnx", *owner)
    assert "olga" in castor("model", "list", *client).stdout
    castor("model", "rm", "mine", *owner)
    assert "mine" not in castor("model", "list", *client).stdout


@pytest.mark.parametrize("key", ["stranger", "party1", "dealer"])
def test_other_keys_get_nothing(cluster, key):
    expected = put(cluster, "m")
    castor("keygen", cluster.folder / "stranger.key")
    why = "not in its cluster file" if key == "stranger" else "may not"
    for command in (
        ["status"],
        ["model", "list"],
        ["model", "rm", "m"],
        ["model", "put", "m", "model.onnx"],
        ["run", "m", "rows.npy"],
    ):
        said = denial(*command, *cluster.flags_of(key))
        assert why in said
        assert "cpu" not in said and "admin" not in said
    assert_runs(cluster.flags, "m", expected)


def test_sighup_revokes_a_user_and_survives_a_broken_file(cluster):
    expected = put(cluster, "m")
    original = cluster.file.read_text()
    client = add_user(cluster, "carl", "client")
    with_client = cluster.file.read_text()

    reload(cluster, original + "rolls = owner\n", logged="reload failed")
    cluster.file.write_text(with_client)
    assert_runs(client, "m", expected)

    reload(cluster, original)
    assert "not in its cluster file" in denial("run", "m", "rows.npy", *client)
    assert_runs(cluster.flags, "m", expected)


def test_a_daemon_needs_its_own_kind_of_key(cluster):
    castor("keygen", cluster.folder / "stranger.key")
    for kind, key, words in [
        ("party", "dealer", "the key of the dealer, not of a party"),
        ("dealer", "party1", "the key of party 1, not of the dealer"),
        ("party", "admin", "the key of user admin"),
        ("party", "stranger", "no entry with this key"),
    ]:
        assert words in refusal(kind, *cluster.flags_of(key), "--state", "unused")
