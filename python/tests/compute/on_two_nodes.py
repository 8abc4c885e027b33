"""Starts a cluster on loopback and checks rsmtune on it. test_workers.py runs this in isolation."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import closing

import numpy as np

import rsmtune as rt
from rsmtune.compute.cluster import RayWorkers


def check_from_a_laptop(address):
    # Ray's usual proxy forks a server for each client, which now and then dies at once.
    flags = f"--address={address} --host=127.0.0.1 --port=10001 --mode=legacy"
    server = subprocess.Popen([sys.executable, "-m", "ray.util.client.server", *flags.split()])
    while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", 10001)):
        time.sleep(0.2)
    with closing(RayWorkers("ray://127.0.0.1:10001", None, 60)) as workers:
        assert dict(workers.run(2, [abs, str])) == {0: 2, 1: "2"}
    server.kill()


def main():
    assert [name for _, name in socket.if_nameindex() if not name.startswith(("tunl", "sit"))] == [
        "lo"
    ]
    set_flags, up = 0x8914, 0x41
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH22x", b"lo", up))
    import ray
    from ray import tune
    from ray.cluster_utils import Cluster

    with tempfile.TemporaryDirectory() as folder:
        os.environ["RAY_TMPDIR"] = folder
        small = {"num_cpus": 1, "object_store_memory": 10**8}
        cluster = Cluster(True, head_node_args=small | {"include_dashboard": False})
        second = cluster.add_node(**small)

        policies = rt.simulate_portfolio(3000).drop(columns="TrueFrequency")
        study = {"exposure": "Exposure", "model": "lightgbm", "budget": 8, "folds": 2}
        there = rt.tune(policies, "ClaimNb", **study, ray=cluster.address)
        here = rt.tune(policies, "ClaimNb", **study, workers=1)
        assert there.runs.loss.equals(here.runs.loss)
        np.testing.assert_array_equal(there.predict(policies), here.predict(policies))

        def job(_):
            time.sleep(2)
            return ray.get_runtime_context().get_node_id()

        with closing(RayWorkers(cluster.address, None, 60)) as workers:
            assert len(set(dict(workers.run(0, [job] * 2)).values())) == 2
            results = workers.run(0, [lambda _: "quick", job, job, job])
            done = dict([next(results)])
            time.sleep(0.1)
            cluster.remove_node(second, allow_graceful=False)
            done |= dict(results)
            assert {done[place] for place in (1, 2, 3)} == {cluster.head_node.node_id}
            workers.timeout = 1
            assert next(workers.run(0, [lambda _: time.sleep(600)]))[1].status == "timeout"
            # Somebody else holds the only core for longer than a job may run.
            others = ray.remote(num_cpus=1)(lambda: time.sleep(3)).remote()
            time.sleep(1)
            workers.timeout = 1.5
            assert dict(workers.run(0, [lambda _: "queued"])) == {0: "queued"}
            ray.get(others)

            searcher = rt.RSMSearcher({"x": rt.Real(-1, 1)}, "gain", "max", budget=10)
            config = tune.TuneConfig(search_alg=searcher, num_samples=-1, reuse_actors=True)
            run = tune.RunConfig(storage_path=folder, verbose=0)
            grid = tune.Tuner(
                lambda s: {"gain": -((s["x"] - 0.5) ** 2)}, tune_config=config, run_config=run
            ).fit()
            assert len(grid) == 10
            assert abs(searcher.result().best["x"] - 0.5) < 0.05
        ray.shutdown()
        check_from_a_laptop(cluster.address)
        cluster.shutdown()
    print("All checks passed")


if __name__ == "__main__":
    main()
