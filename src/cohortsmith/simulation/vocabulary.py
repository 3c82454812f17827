"""The codes, drugs and lab tests that simulated claims draw on, commonest first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cohortsmith.simulation.conditions import CONDITIONS, INFLUENZA
from cohortsmith.simulation.population import Ints


class Vocabulary:
    """Values whose frequencies fall off as a power of their rank."""

    def __init__(
        self, common: str, rare: str = "", *, decay: float = 1.4, reserved: Sequence[str] = ()
    ) -> None:
        """`rare` holds ranges of categories, such as J40-J47. No `reserved` value is drawn."""
        tail = np.random.default_rng(0).permutation([code for span in rare.split() for code in _expand(span)])
        drawn = list(dict.fromkeys([*common.split(), *tail.tolist()]))
        self.values: list[str] = [*drawn, *reserved]
        self._text = pa.array(self.values)
        weights = (np.arange(len(drawn)) + 3.0) ** -decay
        self._cumulative = np.cumsum(weights)[:-1] / weights.sum()

    def draw(self, size: int | tuple[int, int], rng: np.random.Generator) -> Ints:
        return np.searchsorted(self._cumulative, rng.random(size))

    def text(self, indices: Ints) -> pa.Array:
        return self._text.take(indices)


def _expand(span: str) -> list[str]:
    first, last = span.split("-")
    letter = first.rstrip("0123456789")
    numbers = range(int(first.removeprefix(letter)), int(last.removeprefix(letter)) + 1)
    return [letter + str(number).zfill(3 - len(letter)) for number in numbers]


ATC = Vocabulary(
    """C10AA05 A02BC02 N02AA05 N02AA01 C08CA01 N06AB10 C10AA07 C07AB02 N05CF01
    M01AE02 C03AA03 N06AX16 N03AX12 N06AB06 C03CA01 N05BA06 N02BE01 N06AB04 A02BC01 N06AX05 C09CA06 B01AC06
    N05AH04 N06AA09 C07AB07 N06AX21 C09AA04 A10BB09 N06AX12 H02AB07 J01CA04 N03AE01 B01AC04
    C09CA07 N06AX11 M01AH01 N02AA03 C10AA01 A02BC03 R03DC03 N06AB03 C09CA03 B01AF02 B01AF01 M05BA04 J01DB01
    J01MA02 C03DA01 A10BH01 C08DB01 N02AX02 M03BX08 M01AB05 C09CA04 C07AB03 N06AB05 C10AX09 A10BK03 J01FA10
    J01XE01 N05AX08 N05AH03 C09AA03 C09AA02 C08CA05 A02BC05 N05BA01 M03BX01 C09CA01 C03BA11 J01AA02 N03AX09
    N03AX14 N03AX11 N06DA02 C01AA05 C07AG02 C07AA05 A03FA03 A04AA01 L04AX03 P01BA02 M04AC01 J05AB11 J01EE01
    N02CC01 N05AX12 N06BA04 N04BA02 N05AN01 N03AG01 N03AF01 N03AB02 C01BD01 C10AA03 C10AB05 A10BK01 A10BB01
    G04BD08 G04BD04 M05BA07 N06AA10 N05BA12 N05CD07 N05BE01 J02AC01 J01FF01 J01MA12 A07EC02 A07EC01 L04AX01
    H02AB02 H03BB02 B01AE07 B01AC24 C02AC01 C02DB02 C08DA01 N04BC05 N06DX01 N05AH02 N05AD01 L04AD02""",
    reserved=[condition.drug for condition in CONDITIONS if condition.drug],
)
ICD9 = Vocabulary(
    """724.2 311 300.00 272.4 465.9 715.90 530.81 496 599.0 414.00 428.0 493.90
    780.79 786.50 789.00 729.5 719.46 784.0 780.52 466.0 486 285.9 585.9 692.9 733.00 278.00 305.1""",
    """001-018 030-041 050-057 110-118 140-165 170-173 188-208 210-217 240-246 251-255 260-289 290-319
    330-337 340-389 390-398 402-405 410-417 420-438 440-448 451-466 470-478 480-487 490-496 510-537 540-543
    550-553 555-558 564-599 680-686 690-698 700-739 780-799""",
    reserved=[*(condition.icd9 for condition in CONDITIONS), INFLUENZA],
)
ICD10 = Vocabulary(
    """R07.4 R10.4 M54.5 N39.0 J18.9 J44.1 I50.0 A09.9 L03.1 R55 I21.4 F10.0 J06.9 R42 R06.0 E11.9 N17.9
    S72.0 I63.9 F41.9 K59.0 N20.0 K80.2 M17.1 A41.9 K92.2 E86 G43.9 J45.9 F32.9 T40.2 I26.9""",
    """A00-A09 B00-B09 C00-C26 C30-C34 C64-C85 D50-D53 D55-D77 E00-E07 E10-E16 E70-E80 F00-F07 F10-F25
    F30-F34 F40-F45 G43-G47 G50-G64 H00-H06 H65-H75 I05-I13 I20-I28 I30-I52 I60-I74 I80-I89 J00-J06 J09-J18
    J30-J47 K00-K14 K25-K31 K35-K38 K40-K46 K55-K67 K70-K77 L00-L05 L20-L30 M05-M25 M45-M51 N00-N23 N30-N37
    R00-R07 R09-R23 R50-R65 S00-S99""",
)
CAUSES_OF_DEATH = Vocabulary(
    "I25.1 C34.9 I21.9 J44.9 F03 I64 C18.9 X42 C25.9 J18.9 G30.9 E11.9 I50.0 K70.3 N18.9 A41.9 W19",
    "C15-C22 C64-C67 C81-C85 C90-C95 I60-I63 I70-I74 J40-J47 K70-K76",
)
SPECIALTIES = Vocabulary(
    """internal_medicine radiology cardiology psychiatry ophthalmology orthopedics general_surgery
    dermatology neurology gastroenterology respirology urology nephrology oncology rheumatology"""
)


class LabTest(NamedTuple):
    median: float
    spread: float
    """The standard deviation of the result's logarithm."""
    illness: float
    """The shift for each point of comorbidity, in standard deviations."""
    decimals: int


LAB_TESTS = {
    "creatinine": LabTest(78, 0.28, 0.25, 0),
    "hemoglobin": LabTest(140, 0.11, -0.2, 0),
    "potassium": LabTest(4.2, 0.09, 0.05, 1),
    "sodium": LabTest(139, 0.02, -0.1, 0),
    "platelets": LabTest(245, 0.27, 0, 0),
    "alt": LabTest(23, 0.55, 0.05, 0),
    "glucose": LabTest(5.6, 0.24, 0.2, 1),
    "hba1c": LabTest(5.7, 0.13, 0.25, 1),
    "ldl": LabTest(2.7, 0.33, -0.05, 2),
    "tsh": LabTest(1.9, 0.7, 0, 2),
    "crp": LabTest(3.5, 1.1, 0.2, 1),
    "ferritin": LabTest(95, 0.9, 0.05, 0),
}
# Tests whose results move together, and how closely: as a subject's levels, and on one day.
CORRELATED = {("glucose", "hba1c"): 0.8, ("creatinine", "potassium"): 0.5, ("crp", "ferritin"): 0.6}
LAB_NAMES = Vocabulary(" ".join(LAB_TESTS), decay=0.8)
