"""Fresh ids and keys, none of which is a real one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from cohortsmith.columns.arrays import Ints

PREFIX = "SYN"


class KeySpace(BaseModel, frozen=True):
    """Says only how many digits the real keys have. Fresh keys count up at some other length."""

    lengths_taken: list[int]
    prefixed: bool
    """Whether real keys are more than digits, so that fresh ones can carry a prefix."""

    def start(self, count: int) -> int:
        """The lowest round number from which `count` keys are all free."""
        digits = 1
        while True:
            start = 10 ** (digits - 1)
            if not any(digits <= taken <= len(str(start + count)) for taken in self.lengths_taken):
                return start
            digits += 1

    def fresh(self, numbers: Ints, missing: np.ndarray | None, count: int, dtype: pa.DataType) -> pa.Array:
        """The keys of these rows, numbered from 0 among `count` in all."""
        start = self.start(count)
        return self.render(start + numbers, missing, widened(dtype, start + count))

    def render(self, numbers: Ints, missing: np.ndarray | None, dtype: pa.DataType) -> pa.Array:
        keys = pa.array(numbers, mask=missing)
        if self.prefixed:
            keys = pc.binary_join_element_wise(PREFIX, keys.cast(pa.string()), "")
        if pa.types.is_decimal(dtype) or pa.types.is_dictionary(dtype):
            keys = keys.cast(pa.string())
        return keys.cast(dtype)


def widened(dtype: pa.DataType, largest: int) -> pa.DataType:
    """The type itself, or a 64-bit integer where it has no room for fresh keys."""
    try:
        KeySpace(lengths_taken=[], prefixed=False).render(np.array([largest]), None, dtype)
    except pa.ArrowInvalid:
        return pa.int64()
    return dtype
