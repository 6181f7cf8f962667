"""Example data. README.md, beside this file, gives its source and licence."""

from pathlib import Path

import pandas as pd

__all__ = ["load_titanic"]


def load_titanic() -> pd.DataFrame:
    """Load 891 passengers of the Titanic, and whether each survived.

    The table is `titanic_train` of the R package titanic 0.1.0 (Kaggle's training table, CC0),
    without the columns Name, Ticket and Cabin.

    Returns
    -------
    pandas.DataFrame
        The outcome `Survived` (0 or 1), and `PassengerId` (a row number), `Pclass`, `Sex`, `Age`, `SibSp`, `Parch`,
        `Fare` and `Embarked`. `Age` and `Embarked` have missing values.
    """
    return pd.read_csv(Path(__file__).with_name("titanic.csv"))
