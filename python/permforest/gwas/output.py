"""The files that a screen writes, and the checks that they replace only the results of the same screen."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd

from permforest.genotypes.paths import Prefix
from permforest.gwas.results import Screen
from permforest.io.output import check_outputs, replace_file_atomically, write_table
from permforest.io.ownership import lock_output, require_signature

type CheckpointedStage = Literal["association", "forest", "forest_subsets"]

FOREST_SUBSET_NOTE = "the forest uses only"

# For each suffix, a pattern for the start of the file that a screen writes.
_SIGNATURES = {
    "variants.tsv": r"\ACHR\tBP\tSNP\tA1\tA2\tA1_FREQ\tN_MISS\tIMPORTANCE\tN_SPLITS\tRANK\tP\b",
    "regions.tsv": r"\ARANK\tCHR\tSTART\tEND\tLEAD\tLEAD_BP\t",
    "pairs.tsv": r"\ASNP1\tCHR1\tBP1\tSNP2\tCHR2\tBP2\tCOVARIATE\t",
    "sets.tsv": r"\ASET\tN_VARIANTS\tP\tP_GENOME\b",
    "html": r"<title>Genome-wide screen of ",
    "log": r"\Apermforest \S+, NumPy ",
}
_SCREEN_ID = re.compile(r"^Screen ID: (\w+)$", re.MULTILINE)
_PERMUTATION_COUNT = re.compile(r"from (\d+) refits on ")


@dataclass(frozen=True)
class OutputFiles:
    """The files of one trait."""

    prefix: str
    has_sets: bool = False

    @property
    def suffixes(self) -> list[str]:
        return [suffix for suffix in _SIGNATURES if self.has_sets or suffix != "sets.tsv"]

    @property
    def paths(self) -> list[Path]:
        return [self.get_path(suffix) for suffix in self.suffixes]

    def get_path(self, suffix: str) -> Path:
        return Path(f"{self.prefix}.{suffix}")

    def get_checkpoint_directory(self, stage: CheckpointedStage) -> Path:
        return self.get_path("checkpoints") / stage

    def remove_checkpoints(self) -> None:
        """Call this after all stages have run, since they reject a directory that is not their own."""
        for stage in get_args(CheckpointedStage.__value__):
            with suppress(FileNotFoundError):
                shutil.rmtree(self.get_checkpoint_directory(stage))
        with suppress(OSError):  # It holds other files.
            self.get_path("checkpoints").rmdir()

    def reject_foreign_files(self) -> None:
        for suffix in self.suffixes:
            require_signature(self.get_path(suffix), _SIGNATURES[suffix], "a screen")

    def require_same_id(self, screen_id: str) -> None:
        """Detect another screen before any computation. Files without an ID are left to `require_same_ranking`."""
        stored_ids = set(_SCREEN_ID.findall(self.read_logs()))
        has_variants, *has_others = map(_has_content, self.paths)
        if stored_ids - {screen_id} or (not stored_ids and not has_variants and any(has_others)):
            raise self._create_conflict_error()

    def require_same_ranking(self, importance: pd.Series, *, is_subset: bool) -> None:
        """A ranking of a subset depends on the memory, so only the screen ID identifies it."""
        logs = self.read_logs()
        if (is_subset or FOREST_SUBSET_NOTE in logs) and _SCREEN_ID.search(logs):
            return
        stored = self._read_variant_columns("IMPORTANCE").get("IMPORTANCE")
        if stored is None:
            return
        tolerance = 1e-9 * importance.abs().max()
        if len(stored) != len(importance) or not np.allclose(stored, importance, 0, tolerance, equal_nan=True):
            self.remove_checkpoints()  # They would block the screen that owns the prefix.
            raise self._create_conflict_error()

    def count_reported_permutations(self) -> int:
        """Return the permutations behind the files' permutation P values: 1 if no log gives the count."""
        table = self._read_variant_columns("P", "P_ADDITIVE", "P_IMPORTANCE")
        p_values = table.get("P_IMPORTANCE" if "P_ADDITIVE" in table else "P")  # Version 0.1.0 named the column P.
        has_p_values = p_values is not None and p_values.notna().any()
        return max([int(has_p_values), *map(int, _PERMUTATION_COUNT.findall(self.read_logs()))])

    def write_tables(self, screen: Screen) -> None:
        self.reject_foreign_files()  # Another program may have written one during the run.
        tables = {"variants": screen.variants, "regions": screen.regions, "pairs": screen.pairs, "sets": screen.sets}
        for name, table in tables.items():
            if table is not None:
                write_table(table, self.get_path(f"{name}.tsv"), sep="\t", missing="NA")
        with replace_file_atomically(self.get_path("log")) as temporary_path:
            temporary_path.write_text(screen.log, encoding="utf-8")

    def read_logs(self) -> str:
        """The report holds a copy of the log, so either file is enough."""
        paths = [self.get_path("html"), self.get_path("log")]
        return "\n".join(path.read_text("utf-8", errors="replace") for path in paths if path.exists())

    def _read_variant_columns(self, *names: str) -> pd.DataFrame:
        """Return those of the columns that the existing variant table has."""
        if not _has_content(path := self.get_path("variants.tsv")):
            return pd.DataFrame()
        try:
            return pd.read_csv(path, sep="\t", usecols=lambda name: name in names, dtype=float)
        except ValueError as error:
            raise ValueError(f"{path} was changed after a screen wrote it: move it, or change `out`") from error

    def _create_conflict_error(self) -> ValueError:
        names = ", ".join(str(path) for path in self.paths if path.exists())
        return ValueError(
            f"the prefix {self.prefix} holds the results of another screen, with other data or settings: "
            f"change `out`, or delete {names}"
        )


def build_trait_prefixes(out: Prefix, trait_names: Sequence[str]) -> list[str]:
    """Return `out` for one trait, and ``OUT.TRAIT`` for each of several."""
    prefix = os.fspath(out)
    if prefix[-1:] in ("", "/", os.sep):
        raise ValueError(f"`out` must be a prefix of file names, such as results/hdl, got {prefix!r}")
    if len(trait_names) == 1:
        return [prefix]
    prefixes = [f"{prefix}.{re.sub(r'[^\w.+-]', '_', name)}" for name in trait_names]
    traits_by_prefix: dict[str, str] = {}
    for name, trait_prefix in zip(trait_names, prefixes, strict=True):
        # Some file systems ignore case.
        if (other := traits_by_prefix.setdefault(trait_prefix.casefold(), name)) != name:
            raise ValueError(f"the traits {other!r} and {name!r} would both be written to {trait_prefix}: rename one")
    return prefixes


@contextmanager
def lock_output_files(output: OutputFiles, input_paths: Iterable[Path]) -> Iterator[OutputFiles]:
    """Check that the files may be written, and lock them against other runs."""
    check_outputs(output.paths, input_paths)
    with lock_output(Path(output.prefix).parent, Path(output.prefix).name):
        output.reject_foreign_files()
        yield output


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
