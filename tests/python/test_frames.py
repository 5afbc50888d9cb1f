"""DataFrames of pandas and of Dask."""

import castor_mpc as castor
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from harness import Cluster, assert_close, save_mlp
from tables import applicants, dask_client, error_of, save_credit


@pytest.fixture(scope="module")
def credit(tmp_path_factory):
    with castor.InferenceSession(save_credit(tmp_path_factory.mktemp("m") / "m.onnx")) as session:
        yield session


def test_columns_are_found_by_name_and_the_index_is_kept(credit, caplog):
    frame = applicants(6).set_axis(pd.MultiIndex.from_product([["b", "a"], [3, 3, 1]]))
    scored = credit.predict(frame.rename(columns={"name": "surname"}))
    assert scored.dtypes.to_dict() == {"label": "int64", "scores[0]": "f4", "scores[1]": "f4"}
    assert error_of(scored, frame) < 1e-3
    assert "surname" in caplog.text


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "category", object, str, ">f8"])
def test_a_column_of_numbers_may_have_any_type(credit, dtype):
    frame = applicants(4)
    assert error_of(credit.predict(frame.astype({"income": dtype})), frame) < 1e-3


def test_a_table_with_no_rows_gives_the_same_columns(credit):
    frame = applicants(2)
    assert credit.predict(frame[:0]).dtypes.equals(credit.predict(frame).dtypes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="debt"), "debt"),
        (lambda frame: frame.assign(debt=[1, None, 2]), "debt"),
        (lambda frame: frame.assign(debt=pd.array([1, pd.NA, 2], "Int64")), "debt"),
        (lambda frame: frame.assign(debt=["1", "much", "2"]), "debt"),
        (lambda frame: frame.assign(debt=[[1], [2], [3]]), "debt"),
        (lambda frame: frame.rename(columns={"name": "debt"}), "debt"),
        (lambda frame: frame.to_numpy(), "DataFrame"),
    ],
)
def test_a_bad_table_is_refused_by_its_column(credit, change, message):
    with pytest.raises(castor.InvalidError, match=message):
        credit.predict(change(applicants(3)))


@pytest.mark.parametrize("dtype", [float, str])
def test_columns_that_are_shorter_than_their_table_are_not_read_past_their_end(credit, dtype):
    class Shrunk(pd.DataFrame):
        def __len__(self):
            return 1_000_000

    with pytest.raises(castor.InvalidError, match="one value for each"):
        credit.predict(Shrunk(np.ones((2, 1)).astype(dtype)))


def test_a_wide_input_is_calibrated_and_matched_by_the_owners_names(cluster):
    expected = save_mlp("m.onnx")
    frame = pd.DataFrame(np.random.default_rng(0).normal(0, 3e6, (9, 4)), columns=list("abcd"))
    with castor.connect(cluster.file, cluster.folder / "admin.key") as admin:
        admin.put("m", "m.onnx", columns=frame.columns, calibrate=frame[list("dcba")])
        session = admin.session("m")
        assert_close(session.predict(frame[list("badc")]).to_numpy(), expected(frame.to_numpy()))
        admin.put("m", "m.onnx", columns=list("dcba"), calibrate=frame)
        assert_close(session.predict(frame).to_numpy(), expected(frame.to_numpy()[:, ::-1]))


def test_dask_workers_score_partitions_on_the_replica_that_is_left(tmp_path):
    frame = applicants(900)
    with (
        Cluster(tmp_path / "cluster", replicas=2) as cluster,
        dask_client(1),
    ):
        cluster.start()
        with castor.connect(cluster.file, cluster.folder / "admin.key") as admin:
            admin.put("credit", save_credit())
            partitioned = dd.from_pandas(frame.assign(row=frame.index), npartitions=6)
            # The first partition is left with no rows.
            scored = admin.session("credit").predict(partitioned[partitioned.row >= 150])
        assert error_of(scored.compute(), frame[150:]) < 1e-3
        cluster.stop("party1")
        assert error_of(scored.compute(), frame[150:]) < 1e-3
