"""Dates and times as SAS, Stata and SPSS hold them: numbers, with a display format that says of what."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cohortsmith.columns.arrays import Floats
from cohortsmith.columns.grid import DAY
from cohortsmith.columns.typed import from_doubles, is_clock, to_doubles

DATE, TIMESTAMP, CLOCK = pa.date32(), pa.timestamp("us"), pa.duration("s")
SAS_EPOCH, SPSS_EPOCH = -3_653 * DAY, -141_428 * DAY  # 1960-01-01 and 1582-10-14.
WEEKS = 52  # Stata's last week of a year takes the days left over.
PERIODS = {"w": WEEKS, "m": 12, "q": 4, "h": 2}


class Serial(NamedTuple):
    pattern: str
    usual: str
    """The format that a column gets if it has none."""
    dtype: pa.DataType
    epoch: int = 0
    seconds: float = 1
    per_year: int = 0
    """For counts of weeks, months and the like, since 1960."""

    def decode(self, numbers: Floats) -> pa.Array:
        if not self.per_year:
            return from_doubles(self.epoch + numbers * self.seconds, self.dtype)
        years, period = np.divmod(np.nan_to_num(numbers).astype(np.int64), self.per_year)
        months = 12 * (years - 10) + period * (12 // self.per_year)
        days = months.astype("M8[M]").astype("M8[D]") + 7 * period * (self.per_year == WEEKS)
        return pa.array(days, mask=np.isnan(numbers))

    def encode(self, values: pa.Array) -> Floats:
        if is_clock(values.type):
            per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[values.type.unit]
            counts = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
            return to_doubles(counts) / per_second / self.seconds
        seconds = to_doubles(values)
        if not self.per_year:
            return (seconds - self.epoch) / self.seconds
        days = (np.nan_to_num(seconds) // DAY).astype(np.int64).astype("M8[D]")
        years = days.astype("M8[Y]")
        if self.per_year == WEEKS:
            period = np.minimum((days - years).astype(np.int64) // 7, WEEKS - 1)
        else:
            period = (days.astype("M8[M]") - years).astype(np.int64) * self.per_year // 12
        return (years.astype(np.int64) + 10) * self.per_year + period + 0 * seconds


_SAS = [
    Serial(r"(TIME|TOD|HHMM|MMSS|TIMEAMPM|NLTIME|(E|B|IS)8601T[MZ])[\d.]*", "TIME8", CLOCK),
    Serial(
        r"(DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|NLDATM\w*|(E|B|IS)8601D[TNZX])[\d.]*",
        "DATETIME20", TIMESTAMP, SAS_EPOCH,
    ),
    Serial(
        r"(DATE|(DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY|YYQR?)[BCDNPS]?|MONYY|YYMON|W(EEK|ORD)DAT[EX]|JULIAN|NLDATE\w*"
        r"|EURDF(DD|DE|MY)|YEAR|(MON|DOW)NAME|(E|B|IS)8601DA)[\d.]*",
        "DATE9", DATE, SAS_EPOCH, DAY,
    ),
]  # fmt: skip
SERIALS = {
    "xpt": _SAS,
    "dta": [
        Serial(r"%-?tc[Hh]{2}:MM\S*", "%tcHH:MM:SS", CLOCK, seconds=0.001),
        Serial(r"%-?tc.*", "%tc", TIMESTAMP, SAS_EPOCH, 0.001),
        Serial(r"%-?t?d.*", "%td", DATE, SAS_EPOCH, DAY),
        *(Serial(f"%-?t{unit}.*", "", DATE, per_year=n) for unit, n in PERIODS.items()),
    ],
    "sav": [
        Serial(r"[DM]?TIME[\d.]*", "TIME8", CLOCK),
        Serial(r"(DATETIME|YMDHMS)[\d.]*", "DATETIME20", TIMESTAMP, SPSS_EPOCH),
        Serial(r"([AEJS]?DATE|MOYR|QYR|WKYR)\d*", "DATE11", DATE, SPSS_EPOCH),
    ],
}  # fmt: skip


def serial_of(kind: str, display: str | None) -> Serial | None:
    """None for a plain number."""
    return next(
        (own for own in SERIALS[kind] if re.fullmatch(own.pattern, display or "", re.IGNORECASE)), None
    )


def usual_serial(kind: str, dtype: pa.DataType) -> Serial:
    wanted = CLOCK if is_clock(dtype) else DATE if pa.types.is_date(dtype) else TIMESTAMP
    return next(own for own in SERIALS[kind] if own.dtype == wanted)
