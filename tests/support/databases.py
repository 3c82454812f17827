"""Database servers of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

PASSWORD = "s3cr@t/pass word"
USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(
        f"needs {name}; run .ci/slow-tools"
    )


def _postgresql(folder, port):
    (folder / "password").write_text(PASSWORD)
    options = ["-D", folder / "data", "-U", "smith", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
    subprocess.run(
        [program("initdb"), *options, "--pwfile", folder / "password"], user=USER, check=True, cwd=folder
    )
    return [
        program("postgres"),
        "-D",
        folder / "data",
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
        "-k",
        folder,
        "-F",
    ]


def _mariadb(folder, port):
    common = ["--no-defaults", f"--datadir={folder}/data"]
    subprocess.run(
        [program("mariadb-install-db"), *common, "--skip-test-db"], user=USER, check=True, cwd=folder
    )
    (folder / "init.sql").write_text(
        f"CREATE DATABASE postgres;\nGRANT ALL ON *.* TO smith@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
    )
    listening = [
        "--bind-address=127.0.0.1",
        f"--port={port}",
        f"--socket={folder}/socket",
        "--skip-name-resolve",
    ]
    return [program("mariadbd"), *common, *listening, f"--init-file={folder}/init.sql"]


@contextmanager
def server(kind):
    """Yields its URL as a study would have it, and an engine to fill it with."""
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as free:
        folder, port = Path(name), free.getsockname()[1]
        free.close()
        shutil.chown(folder, USER or os.geteuid())
        command = {"postgresql": _postgresql, "mariadb": _mariadb}[kind](folder, port)
        driver = {"postgresql": "psycopg", "mariadb": "pymysql"}[kind]
        url = sa.URL.create(f"{kind}+{driver}", "smith", PASSWORD, "127.0.0.1", port, "postgres")
        engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
        with subprocess.Popen(command, user=USER, cwd=folder) as process:
            try:
                for _ in range(300):
                    try:
                        engine.connect().close()
                        break
                    except sa.exc.OperationalError:
                        time.sleep(0.1)
                yield f"{kind}://smith:${{DB_PASSWORD}}@127.0.0.1:{port}/postgres", engine
            finally:
                process.terminate()
