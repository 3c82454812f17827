"""NumPy arrays as fields of pydantic models.

They are stored as JSON lists. Given a dict as the context, they go there instead, and the JSON names them.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo


def _read(dtype: DTypeLike | None, value: Any, info: ValidationInfo) -> np.ndarray:
    return np.asarray(info.context[value] if isinstance(value, str) and info.context else value, dtype=dtype)


def _write(array: np.ndarray, info: SerializationInfo) -> Any:
    if info.context is None:
        return array.tolist()
    name = str(len(info.context))
    info.context[name] = np.ascontiguousarray(array)
    return name


def _stored(dtype: DTypeLike | None) -> PlainValidator:
    return PlainValidator(lambda value, info: _read(dtype, value, info))


Floats = Annotated[NDArray[np.float64], _stored(np.float64), PlainSerializer(_write)]
Ints = Annotated[NDArray[np.int64], _stored(np.int64), PlainSerializer(_write)]
Array = Annotated[NDArray[Any], _stored(None), PlainSerializer(_write)]


def at[Number: np.generic](
    arrays: dict[str, NDArray[Number]], rows: np.ndarray
) -> dict[str, NDArray[Number]]:
    return {name: array[rows] for name, array in arrays.items()}
