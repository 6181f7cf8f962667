"""Expanding the patterns that name one file per chromosome."""

import glob
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

type Prefix = str | PathLike[str]

_RANGE = re.compile(r"\{([0-9]{1,4})(?:\.\.|:)([0-9]{1,4})\}")


def expand_patterns(patterns: Prefix | Sequence[Prefix], suffixes: Sequence[str]) -> list[str]:
    """Replace each wildcard or range, as in ``chr*`` and ``chr{1..22}``. A name may omit one of `suffixes`."""
    patterns = [patterns] if isinstance(patterns, str | PathLike) else patterns
    return [name for pattern in patterns for name in _expand_pattern(str(Path(pattern).expanduser()), suffixes)]


def _expand_pattern(pattern: str, suffixes: Sequence[str]) -> list[str]:
    candidates = [pattern] if pattern.endswith(tuple(suffixes)) else [pattern + suffix for suffix in suffixes]
    if any(Path(candidate).exists() for candidate in [pattern, *candidates]):
        return [pattern]
    if bounds := _RANGE.search(pattern):
        first, last = bounds.groups()
        width = len(first) if first.startswith("0") else 0
        names = [pattern.replace(bounds[0], f"{number:0{width}}") for number in range(int(first), int(last) + 1)]
        matches = expand_patterns(names, suffixes)
    elif glob.escape(pattern) != pattern:
        matches = [name for candidate in candidates for name in glob.glob(candidate)]  # noqa: PTH207  # It is absolute.
        matches.sort(
            key=lambda name: [
                int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))
            ]
        )
    else:
        return [pattern]
    if not matches:
        raise FileNotFoundError(f"no file matches {' or '.join(candidates)}")
    return matches
