"""A group of subjects' rows in each table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortsmith.simulation import vocabulary
from cohortsmith.simulation.conditions import CONDITIONS, DIABETES, INFLUENZA, draw_conditions
from cohortsmith.simulation.population import FIRST_DRUGS, Ints, Population
from cohortsmith.simulation.vocabulary import ATC, LAB_NAMES, LAB_TESTS, Vocabulary

TABLES = ("patients", "drugs", "claims", "labs", "emergency", "stays", "deaths", "last_observation")
# Millions of rows in 92: drugs, claims, labs, emergency visits and stays.
SHARES = np.array([47, 29, 13, 2.2, 0.5])
OWN_CODES = 16
INFLUENZA_BY_MONTH = np.array([10, 8, 4, 1, 0.3, 0.2, 0.2, 0.2, 0.3, 1, 3, 8]) / 100  # Its share of claims.
BUSIEST_HOUR = 15
NEVER = 1 << 30  # A day.
# By condition:
DIAGNOSES = np.array([vocabulary.ICD9.values.index(condition.icd9) for condition in CONDITIONS])
TREATMENTS = np.array(
    [ATC.values.index(condition.drug) if condition.drug else -1 for condition in CONDITIONS]
)
ONCE = np.array([condition.once for condition in CONDITIONS])


def draw_tables(people: Population, first_key: int, rng: np.random.Generator) -> Iterator[pa.Table]:
    """One table for each of `TABLES`. Keys run from `first_key`, and are fewer than the events."""
    mix = rng.dirichlet(SHARES / 6, len(people))
    counts = rng.multinomial(people.events - 2, mix)  # The first prescription and the closing event are set.
    drugs, claims, labs, emergency, stays = (np.repeat(np.arange(len(people)), count) for count in counts.T)
    draw = _Draw(people, draw_conditions(people, rng), rng)
    claimed, diagnosed = draw.claims(claims)
    yield draw.patients()
    yield draw.drugs(drugs, diagnosed)
    yield claimed
    yield draw.labs(labs)
    yield draw.emergency(emergency)
    yield draw.stays(stays, first_key)
    yield draw.deaths()
    yield draw.last_observation()


@dataclass(frozen=True)
class _Draw:
    """`who` gives each row's subject, in order, as an index into `people`. Days count from their first."""

    people: Population
    conditions: NDArray[np.bool_]
    rng: np.random.Generator

    def patients(self) -> pa.Table:
        people = self.people
        return pa.table(
            {
                "patient_id": people.id,
                "age": people.age.astype(np.int32),
                "sex": np.where(people.male, "M", "F"),
                "comorbidity": people.comorbidity.astype(np.int32),
                "first_seen": _dates(people.first_day),
            }
        )

    def drugs(self, who: Ints, diagnosed: Ints) -> pa.Table:
        """The first prescription, then courses of one drug, each refilled about when it runs out."""
        course, starts = self._runs(who, mean=5)
        atc = self._codes(ATC, who[starts], repeat=0.85)
        condition, since = self._own_condition(who[starts], diagnosed)
        treated = (TREATMENTS[condition] >= 0) & (since < NEVER) & (self.rng.random(len(starts)) < 0.35)
        atc, since = np.where(treated, TREATMENTS[condition], atc), np.where(treated, since, 1)[course]
        short = np.char.startswith(ATC.values, "J") | np.char.startswith(ATC.values, "N02")
        supply = np.array([[30, 30, 90, 28], [7, 7, 14, 30]])[short[atc].astype(int), (atc + who[starts]) % 4]
        refill = np.arange(len(who)) - starts[course]
        due = self._days(who[starts])[course] + refill * supply[course] + self.rng.integers(-2, 3, len(who))
        day = since + due % (self.people.days[who] - since)

        everyone = np.arange(len(self.people))
        first = np.array([ATC.values.index(code) for code in FIRST_DRUGS.values()])[self.people.first_drug]
        who, day = np.r_[everyone, who], np.r_[np.zeros_like(everyone), day]
        atc, supply = np.r_[first, atc[course]], np.r_[np.full_like(everyone, 7), supply[course]]
        daily = 1 + atc % 3 + (self.people.comorbidity[who] > 2)
        amounts = {"amount": (daily * supply).astype(float), "days_supplied": supply.astype(np.int32)}
        return self._table(who, "dispensed_on", day, atc=ATC.text(atc), **amounts)

    def claims(self, who: Ints) -> tuple[pa.Table, Ints]:
        """Also gives the day on which each subject is first diagnosed with each condition."""
        day, code = self._weekdays(who), self._codes(vocabulary.ICD9, who, repeat=0.7)
        month = (self.people.first_day[who] + day).astype("datetime64[D]").astype("datetime64[M]").astype(int)
        code[self.rng.random(len(who)) < INFLUENZA_BY_MONTH[month % 12]] = vocabulary.ICD9.values.index(
            INFLUENZA
        )

        condition, since = self._own_condition(who, np.where(self.conditions, 0, NEVER))
        rows = np.flatnonzero((since < NEVER) & (self.rng.random(len(who)) < 0.3))
        firsts = np.unique(who[rows] * len(CONDITIONS) + condition[rows], return_index=True)[1]
        rows = np.union1d(rows[~ONCE[condition[rows]]], rows[firsts])
        code[rows], diagnosed = DIAGNOSES[condition[rows]], np.full(self.conditions.shape, NEVER)
        np.minimum.at(diagnosed, (who[rows], condition[rows]), day[rows])

        kinds = vocabulary.SPECIALTIES
        specialist_for = kinds.text(kinds.draw(len(vocabulary.ICD9.values), np.random.default_rng(0)))
        referred = self.rng.random(len(who)) < 0.25 + 0.03 * self.people.comorbidity[who]
        choices = pa.concat_arrays([pa.array(["general_practice"]), specialist_for])
        columns = {"specialty": choices.take(referred * (code + 1)), "icd9": vocabulary.ICD9.text(code)}
        return self._table(who, "seen_on", day, **columns), diagnosed

    def labs(self, who: Ints) -> pa.Table:
        """Panels of tests on one day. Each subject's results vary about a level of their own."""
        panel, starts = self._runs(who, mean=3)
        first_test = LAB_NAMES.draw(len(starts), self.rng)
        test = (first_test[panel] + np.arange(len(who)) - starts[panel]) % len(LAB_TESTS)
        median, spread, illness, decimals = np.array(list(LAB_TESTS.values())).T
        level = self.people.comorbidity[:, None] * illness + 0.8 * self._correlated(len(self.people))
        level += 2 * np.outer(self.conditions[:, DIABETES], np.isin(list(LAB_TESTS), ["glucose", "hba1c"]))
        score = level[who, test] + 0.6 * self._correlated(len(starts))[panel, test]
        result = median[test] * np.exp(spread[test] * score)
        scale = (10**decimals)[test]
        columns = {"test": LAB_NAMES.text(test), "result": np.round(result * scale) / scale}
        return self._table(who, "taken_on", self._weekdays(who[starts])[panel], **columns)

    def emergency(self, who: Ints) -> pa.Table:
        code = self._codes(vocabulary.ICD10, who, repeat=0.4)
        columns = {"icd10": vocabulary.ICD10.text(code), "weight": self._weights(0.03 + 0.01 * (code % 5))}
        table = self._table(who, "visited_on", self._days(who), **columns)
        minutes = (60 * self.rng.normal(BUSIEST_HOUR, 5, len(who))).astype(int) % 1440
        times = table["visited_on"].to_numpy() + minutes.astype("timedelta64[m]")
        table = table.set_column(1, "visited_on", pa.array(times.astype("datetime64[us]")))
        return table.sort_by([("patient_id", "ascending"), ("visited_on", "ascending")])

    def stays(self, who: Ints, first_key: int) -> pa.Table:
        """A stay ends by the next admission, and by the end of follow-up."""
        day = self._days(who)
        day = day[np.lexsort((day, who))]
        latest = np.where(np.diff(who, append=-1) == 0, np.roll(day, -1), self.people.days[who])
        nights = self.rng.lognormal(1.2 + 0.1 * self.people.comorbidity[who], 0.8).astype(int)
        nights = np.minimum(nights, latest - day)
        table = self._table(
            who,
            "admitted",
            day,
            discharged=_dates(self.people.first_day[who] + day + nights),
            icd10=vocabulary.ICD10.text(self._codes(vocabulary.ICD10, who, repeat=0.4)),
            weight=self._weights(0.4 + 0.17 * nights),
        )
        return table.add_column(0, "stay_id", pa.array(first_key + np.arange(len(who))))

    def deaths(self) -> pa.Table:
        who, causes = np.flatnonzero(self.people.died), vocabulary.CAUSES_OF_DEATH
        cause = causes.text(causes.draw(len(who), self.rng))
        return self._table(who, "died_on", self.people.days[who], cause=cause)

    def last_observation(self) -> pa.Table:
        who = np.flatnonzero(~self.people.died)
        return self._table(who, "last_seen", self.people.days[who])

    def _days(self, who: Ints) -> Ints:
        """Days inside follow-up. Those who die need more care toward the end."""
        share = self.rng.random(len(who)) ** np.where(self.people.died, 0.7, 1)[who]
        return 1 + (share * (self.people.days[who] - 1)).astype(int)

    def _weekdays(self, who: Ints) -> Ints:
        """As `_days`, with a weekend's moved to a working day nearby, where follow-up has room."""
        day = self._days(who)
        weekday = (self.people.first_day[who] + day + 3) % 7
        moved = day - weekday + self.rng.integers(5, size=len(who))
        moved = np.where(moved < 1, moved + 7, moved)
        return np.where((weekday >= 5) & (moved < self.people.days[who]), moved, day)

    def _own_condition(self, who: Ints, since: Ints) -> tuple[Ints, Ints]:
        """One of each subject's conditions at random, and its entry in `since`: NEVER if they have none."""
        held = since < NEVER
        place = (self.rng.random(len(who)) * held.sum(axis=1)[who]).astype(int)
        condition = np.argsort(~held, axis=1, kind="stable")[who, place]
        return condition, since[who, condition]

    def _correlated(self, count: int) -> NDArray[np.float64]:
        """[count, tests]: standard normal scores."""
        scores, names = self.rng.normal(size=(count, len(LAB_TESTS))), list(LAB_TESTS)
        for pair, correlation in vocabulary.CORRELATED.items():
            first, second = map(names.index, pair)
            scores[:, second] = (
                correlation * scores[:, first] + (1 - correlation**2) ** 0.5 * scores[:, second]
            )
        return scores

    def _runs(self, who: Ints, mean: float) -> tuple[Ints, Ints]:
        """Cut each subject's rows into runs. Returns each row's run, and each run's first row."""
        begins = (self.rng.random(len(who)) < 1 / mean) | (np.diff(who, prepend=-1) != 0)
        return np.cumsum(begins) - 1, np.flatnonzero(begins)

    def _codes(self, codes: Vocabulary, who: Ints, repeat: float) -> Ints:
        """Codes of which a share come from a short list of the subject's own."""
        own = codes.draw((len(self.people), OWN_CODES), self.rng)
        drawn = own[who, (self.rng.geometric(0.3, len(who)) - 1) % OWN_CODES]
        new = self.rng.random(len(who)) >= repeat
        drawn[new] = codes.draw(int(new.sum()), self.rng)
        return drawn

    def _weights(self, typical: NDArray[np.floating]) -> NDArray[np.float64]:
        return (typical * self.rng.lognormal(0, 0.35, len(typical))).round(4)

    def _table(self, who: Ints, time: str, day: Ints, **columns: object) -> pa.Table:
        """Rows in order of subject and day."""
        date = _dates(self.people.first_day[who] + day)
        table = pa.table({"patient_id": self.people.id[who], time: date, **columns})
        return table.take(np.argsort(who << 16 | day, kind="stable"))


def _dates(days: Ints) -> pa.Array:
    return pa.array(days.astype(np.int32), pa.date32())
