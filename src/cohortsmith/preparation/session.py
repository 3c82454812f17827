"""The Spark session: embedded Sail by default, or JVM Spark."""

import json
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession
from upath import UPath

from cohortsmith.errors import CohortsmithError
from cohortsmith.parallel import cores
from cohortsmith.preparation.executors import check_executors
from cohortsmith.preparation.places import EMBEDDED
from cohortsmith.storage.files import local_scratch

GIVEN = "session"  # The one that spark-submit or Databricks set up for this process.
SAIL_POOL_BYTES = 2 << 30

# Results must not depend on the machine's zone, or on the engine's calendar for old dates.
SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.compression.codec": "zstd",
    # Databricks's own protocol leaves a failed task's files beside the others, where we would read them.
    "spark.sql.sources.commitProtocolClass": (
        "org.apache.spark.sql.execution.datasources.SQLHadoopMapReduceCommitProtocol"
    ),
}


@contextmanager
def spark_session(spark: SparkSession | str | None, scratch: UPath) -> Iterator[SparkSession]:
    """Use the session given, start JVM Spark on the master named, or embed Sail."""
    if spark is None:
        opened = _sail(scratch)
    elif spark == GIVEN:
        opened = _borrowed(SparkSession.builder.getOrCreate())
    elif isinstance(spark, str):
        opened = _jvm(spark, scratch)
    else:
        opened = _borrowed(spark)
    with opened as session, _unlogged_errors():
        for key, value in SETTINGS.items():
            session.conf.set(key, value)
        if spark is not None:
            check_executors(session, scratch)
        yield session


@contextmanager
def _borrowed(session: SparkSession) -> Iterator[SparkSession]:
    before = {key: session.conf.get(key) for key in SETTINGS}
    try:
        yield session
    finally:
        for key, value in before.items():
            session.conf.set(key, str(value))


@contextmanager
def _sail(scratch: UPath) -> Iterator[SparkSession]:
    from pysail.spark import SparkConnectServer
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    with (
        _spill_folder(scratch) as spill,
        _environment(
            RUST_LOG="off",  # Its log lines can quote values.
            SPARK_CONNECT_MODE_ENABLED="1",
            SAIL_RUNTIME__MEMORY_POOL__TYPE="fair",
            SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE=str(max(SAIL_POOL_BYTES, cores() << 28)),
            SAIL_RUNTIME__TEMPORARY_FILES__PATHS=json.dumps([spill]),
        ),
    ):
        server = SparkConnectServer("127.0.0.1", 0)
        server.start()
        _, port = server.listening_address or ("", 0)
        session = ConnectSession.builder.remote(f"sc://127.0.0.1:{port}").create()
        setattr(session, EMBEDDED, True)
        # Sail stops by itself on Ctrl-C, and the client would go on calling it for ten minutes.
        session.client.set_retry_policies([])
        try:
            with _interruptible(session.client.close):
                yield session  # type: ignore[misc]
        finally:
            session.stop()
            server.stop()


@contextmanager
def _interruptible(disconnect: Callable[[], None]) -> Iterator[None]:
    """Make Ctrl-C end a call to Spark by disconnecting. Raised inside gRPC, it can leave a lock held."""
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    interrupted = threading.Event()

    def interrupt(_: int, frame: FrameType | None) -> None:
        interrupted.set()
        modules = {own.f_globals.get("__name__", "").partition(".")[0] for own, _ in walk_stack(frame)}
        if not modules & {"grpc", "pyspark"}:
            raise KeyboardInterrupt
        threading.Thread(target=disconnect, daemon=True).start()

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupted.is_set():
            raise KeyboardInterrupt from None


@contextmanager
def _jvm(master: str, scratch: UPath) -> Iterator[SparkSession]:
    from pyspark.errors import PySparkRuntimeError

    builder = SparkSession.builder.master(master).appName("cohortsmith")
    loopback = {}
    with _spill_folder(scratch) as spill:
        builder = builder.config(map={"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"})
        if master.startswith("local"):
            loopback = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
            builder = builder.config(
                map={
                    "spark.driver.host": "127.0.0.1",
                    "spark.driver.bindAddress": "127.0.0.1",
                    "spark.driver.memory": "4g",
                    "spark.local.dir": spill,
                    "spark.sql.shuffle.partitions": 4 * cores(),
                    "spark.sql.warehouse.dir": spill,
                }
            )
        with _environment(PYSPARK_PYTHON=os.environ.get("PYSPARK_PYTHON", sys.executable), **loopback):
            try:
                session = builder.getOrCreate()
            except PySparkRuntimeError:
                raise CohortsmithError("Spark did not start. It needs Java 17 or later.") from None
            session.sparkContext.setLogLevel("OFF")
            try:
                yield session
            finally:
                session.stop()


def _spill_folder(scratch: UPath) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=local_scratch(scratch), ignore_cleanup_errors=True)


@contextmanager
def _unlogged_errors() -> Iterator[None]:
    """PySpark logs each error that it raises, even one that we expect, and its text can quote values."""
    loggers = [PySparkLogger.getLogger(f"{api}QueryContextLogger") for api in ("SQL", "DataFrame")]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger in loggers:
            logger.disabled = False


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
