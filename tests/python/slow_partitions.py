"""A million rows through Dask, on two replicas: `make test-partitions`."""

import signal

import castor_mpc as castor
import dask.dataframe as dd
import psutil
from dask import delayed
from harness import Cluster, wait_until
from tables import applicants, dask_client, error_of, save_credit

ROWS, PARTITIONS = 5_000, 200


def partition(number):
    return applicants(ROWS, number).set_axis(range(number * ROWS, (number + 1) * ROWS))


@delayed
def largest_error(scored):
    return error_of(scored, partition(scored.index[0] // ROWS))


def test_a_million_rows_are_right_in_flat_memory_though_a_replica_is_killed(tmp_path):
    with (
        Cluster(tmp_path / "cluster", replicas=2) as cluster,
        dask_client(2) as dask,
    ):
        cluster.start()
        with castor.connect(cluster.file, cluster.folder / "admin.key") as admin:
            admin.put("credit", save_credit())
            scored = admin.session("credit").predict(dd.from_map(partition, range(PARTITIONS)))
        pids = [*dask.run(lambda: psutil.Process().pid).values(), cluster.daemons["party0"].pid]

        def done(role):
            return cluster.log(role).count(" ok")

        def score(count):
            return dask.compute([largest_error(each) for each in scored.to_delayed()[:count]])

        def resident():
            return sum(psutil.Process(pid).memory_info().rss for pid in pids)

        dask.gather(score(PARTITIONS // 10))
        early, futures = resident(), score(PARTITIONS)
        wait_until(lambda: done("party0") + done("party0@1") > PARTITIONS // 2, 300)
        assert min(done("party0"), done("party0@1")) > PARTITIONS // 10
        cluster.stop("party1@1", signal.SIGKILL)
        assert not all(future.done() for future in futures)
        found = dask.gather(futures)
        print(f"resident: {early / 1e6:.0f} MB at a tenth, {resident() / 1e6:.0f} MB at the end")
        assert (len(found), max(found) < 1e-3) == (PARTITIONS, True)
        assert resident() < 1.25 * early
