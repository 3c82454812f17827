"""Any cohortsmith command, as a task of a Databricks job.

`--ray spark` starts Ray on `--ray-nodes` of the Spark cluster's workers, for as long as the command runs.
Each has `--node-gpus` GPUs, and keeps one core for Spark.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from pyspark.sql import SparkSession

from cohortsmith.cli import app
from cohortsmith.parallel.ray_cluster import import_ray


@contextmanager
def ray_on_spark(nodes: int, gpus: int) -> Iterator[str]:
    # Ray starts this head in a process of its own. Without this file, that asks the cloud where it is.
    launch_settings = Path.home() / "ray_bootstrap_config.yaml"
    if not launch_settings.exists():
        launch_settings.write_text("{}\n")
    spark = SparkSession.builder.getOrCreate()
    import_ray()
    from ray.util.spark import setup_ray_cluster, shutdown_ray_cluster

    # Ray would take every core of its nodes, and a stage's own Spark jobs would then wait for ever.
    [cores] = spark.sparkContext.parallelize([0], 1).map(lambda _: os.cpu_count()).collect()
    address, _ = setup_ray_cluster(
        max_worker_nodes=nodes,
        num_cpus_worker_node=cores - 1,
        num_gpus_worker_node=gpus,
        head_node_options={"include_dashboard": False},
    )
    try:
        yield address
    finally:
        shutdown_ray_cluster()


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--ray", help="spark, or the host:port of a Ray cluster to join")
    parser.add_argument("--ray-nodes", type=int, default=1)
    parser.add_argument("--node-gpus", type=int, default=0)
    known, command = parser.parse_known_args(arguments)
    with (
        ray_on_spark(known.ray_nodes, known.node_gpus)
        if known.ray == "spark"
        else nullcontext(known.ray) as address
    ):
        # Databricks fails a task that calls sys.exit, even with 0.
        app([*command, "--spark=session", *([f"--ray={address}"] if address else [])], standalone_mode=False)


if __name__ == "__main__":
    main(sys.argv[1:])
