"""Work on whole histories, one bucket of subjects at a time, on Spark's executors."""

import pickle
import threading
from collections.abc import Callable, Iterator

import pyarrow as pa
from pyspark.sql import SparkSession

from cohortsmith.parallel import cores

BUCKET_ROWS = 500_000
_CORES = threading.Semaphore(cores())  # Sail starts every partition at once, all in one process.


def bucket_count(rows: int) -> int:
    return 1 + rows // BUCKET_ROWS


def part_name(bucket: int) -> str:
    return f"part-{bucket:05}.parquet"


def for_each_bucket[Result](spark: SparkSession, buckets: int, task: Callable[[int], Result]) -> list[Result]:
    """Each task reads and writes its own files, so no history passes through a shuffle or the driver."""

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            results = [pickle.dumps(_run_when_free(task, bucket)) for bucket in batch["id"].to_pylist()]
            yield pa.record_batch({"result": pa.array(results, pa.binary())})

    rows = spark.range(buckets, numPartitions=buckets).mapInArrow(run, "result binary").collect()
    return [pickle.loads(row.result) for row in rows]


def _run_when_free[Result](task: Callable[[int], Result], bucket: int) -> Result:
    with _CORES:
        return task(bucket)
