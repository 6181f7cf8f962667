"""The chromosomes on which samples are haploid."""

from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class Haploidy(IntEnum):
    NONE = 0
    MALES = 1
    ALL = 2


_HAPLOIDY_BY_NAME = {"x": Haploidy.MALES, "y": Haploidy.ALL, "m": Haploidy.ALL, "mt": Haploidy.ALL}


def get_haploidy(chromosome: str) -> Haploidy:
    return _HAPLOIDY_BY_NAME.get(chromosome.lower().removeprefix("chr"), Haploidy.NONE)


def classify_chromosomes(chromosomes: pd.Series) -> NDArray[np.uint8]:
    codes, names = pd.factorize(chromosomes)
    return np.array([get_haploidy(name) for name in names], np.uint8)[codes]
