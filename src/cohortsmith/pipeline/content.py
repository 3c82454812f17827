"""A digest of all that a model is fitted to."""

from cohortsmith.columns.encodings import Encodings
from cohortsmith.parallel import cores
from cohortsmith.storage import sql
from cohortsmith.storage.delta import data_files
from cohortsmith.storage.run_folder import RunFolder, fingerprint


def prepared_content(run: RunFolder) -> str:
    """The same for the same rows and encodings, in whatever order and files they lie."""
    prepared, fitted = run.prepared, dict[str, object]()
    if is_encoded := prepared.encodings_file.exists():  # Under differential privacy that is left to the fit.
        encodings = Encodings.model_validate_json(prepared.encodings_file.read_bytes())
        fitted = encodings.model_dump(mode="json", exclude_defaults=True)
    events = prepared.histories if is_encoded else prepared.events
    tables = [prepared.baseline, *([events] if prepared.layout().clock else [])]
    sums = []
    for files in (list(map(str, data_files(table))) for table in tables):
        with sql.connect(run.scratch, files=files, threads=cores()) as database:
            query = "SELECT sum(hash(own)) FROM read_parquet(?, hive_partitioning = false) own"
            sums.append(database.execute(query, [files]).fetchall())
    return fingerprint(sums, fitted)
