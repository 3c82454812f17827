"""The structure that the simulator plants, measured alike on its tables and on synthetic ones."""

import duckdb

from cohortsmith.simulation.conditions import CONDITIONS, INFLUENZA


def connect(folder):
    """A folder of simulated or synthetic claims, each table under its name."""
    database = duckdb.connect()
    for place in folder.iterdir():
        files = [str(file) for file in (place.glob("*.parquet") if place.is_dir() else [place])]
        if files and files[0].endswith(".parquet"):
            database.read_parquet(files).create_view("subjects" if place.stem == "patients" else place.stem)
    database.execute(
        "CREATE TABLE conditions (icd9 TEXT, atc TEXT, sexes TEXT, youngest INT, oldest INT, once BOOL)"
    )
    rows = [(c.icd9, c.drug, c.sex, *c.ages, c.once) for c in CONDITIONS]
    database.executemany("INSERT INTO conditions VALUES (?, ?, ?, ?, ?, ?)", rows)
    return database


_HOLDERS = """(SELECT patient_id, icd9, min(seen_on) AS since, count(*) AS times FROM claims GROUP BY ALL)
    JOIN conditions USING (icd9) JOIN subjects USING (patient_id)"""
_LABS = "(PIVOT labs ON test IN ('glucose', 'hba1c') USING first(result) GROUP BY patient_id, taken_on)"
_PREVIOUS = "OVER (PARTITION BY patient_id, {} ORDER BY {})"
FIGURES = {
    "wrong sex": f"SELECT avg((sex NOT IN sexes)::INT) FROM {_HOLDERS} WHERE sexes != 'FM'",
    "wrong age": f"""SELECT avg((age NOT BETWEEN youngest AND oldest)::INT)
        FROM {_HOLDERS} WHERE youngest > 0""",
    "once-only codes repeated": f"SELECT avg((times > 1)::INT) FROM {_HOLDERS} WHERE once",
    "chronic codes repeated": f"SELECT avg((times > 1)::INT) FROM {_HOLDERS} WHERE NOT once",
    "drugs after their diagnosis": f"""SELECT avg(coalesce(since <= started, false)::INT) FROM
        (SELECT patient_id, atc, min(dispensed_on) AS started
        FROM drugs SEMI JOIN conditions USING (atc) GROUP BY ALL)
        LEFT JOIN (FROM {_HOLDERS}) USING (patient_id, atc)""",
    "refills on time": f"""SELECT avg((abs(gap - days_supplied) <= 4)::INT) FROM
        (SELECT lead(dispensed_on) {_PREVIOUS.format("atc", "dispensed_on")} - dispensed_on AS gap, *
        FROM drugs)""",
    "glucose with hba1c": f"SELECT corr(ln(glucose), ln(hba1c)) FROM {_LABS}",
    "a subject's own level": f"""SELECT corr(ln(result), ln(earlier)) FROM
        (SELECT result, lag(result) {_PREVIOUS.format("test", "taken_on")} AS earlier
        FROM labs WHERE test = 'sodium')""",
    "claims at weekends": "SELECT avg((isodow(seen_on) > 5)::INT) FROM claims",
    "drugs at weekends": "SELECT avg((isodow(dispensed_on) > 5)::INT) FROM drugs",
    "emergencies from noon to six": "SELECT avg((hour(visited_on) BETWEEN 12 AND 17)::INT) FROM emergency",
    "influenza in winter": f"""SELECT avg((month(seen_on) IN (12, 1, 2))::INT)
        FROM claims WHERE icd9 = '{INFLUENZA}'""",
}


def structure(folder):
    database = connect(folder)
    return {name: database.sql(query).fetchall()[0][0] for name, query in FIGURES.items()}
