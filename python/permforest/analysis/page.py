"""Writing an analysis as one HTML page, with its tables and figures in a directory beside it."""

import io
import platform
import warnings
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure

from permforest._core import __version__
from permforest.analysis import correlation, figures, linear_model, pair_search, pipeline, tables
from permforest.analysis.result import FOREST_MODEL, Analysis
from permforest.io.output import check_outputs, replace_file_atomically, write_table
from permforest.reporting.html import write_page

_TABLE_NAMES = [
    "accuracy",
    "clusters",
    "correlations",
    "effects",
    "importance",
    "interactions",
    "interaction_surfaces",
    "selection",
    "tuning",
]
_FIGURE_NAMES = ["correlations", "effects", "importance", "interaction_surfaces", "selection", "tuning"]
_LIBRARIES = {"NumPy": "numpy", "SciPy": "scipy", "pandas": "pandas", "Matplotlib": "matplotlib"}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "svg.fonttype": "none",  # The browser draws the text, so a name in any script is legible.
    "svg.hashsalt": "permforest",  # reproducible identifiers
    "pdf.fonttype": 42,  # Journals reject the default, Type 3.
}


class Source(NamedTuple):
    """Where the table came from, and the command that repeats the analysis."""

    file_name: str
    target: str
    summary_lines: Sequence[str]
    command: str


def get_files_directory(page_path: Path) -> Path:
    return page_path.with_name(f"{page_path.stem}_files")


def check_report_paths(page_path: Path, input_path: Path) -> None:
    """Reject, before any work, a report that could not be written."""
    if page_path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"`out` must end in .html, got {page_path}")
    directory = get_files_directory(page_path)
    if directory.exists(follow_symlinks=False) and not directory.is_dir():
        raise ValueError(f"cannot write the tables and figures to {directory}: it is not a directory")
    check_outputs([page_path, *(_list_files(directory) if directory.exists() else [])], [input_path])


def write_report(analysis: Analysis, source: Source, page_path: Path) -> None:
    directory = get_files_directory(page_path)
    directory.mkdir(exist_ok=True)
    frames = tables.build_file_tables(analysis)
    for name, frame in frames.items():
        write_table(frame, directory / f"{name}.csv")
    with rc_context(_STYLE):
        images = {
            name: _save_figure(figure, directory / f"{name}.pdf")
            for name, figure in figures.draw_figures(analysis, source.target)
        }
    # A file of an earlier report would pass for a result of this one.
    for path in _list_files(directory):
        if path.stem not in (frames if path.suffix == ".csv" else images):
            path.unlink(missing_ok=True)
    write_page(
        page_path,
        "analysis.html",
        analysis=analysis,
        source=source,
        images=images,
        directory=directory.name,
        forest_model=FOREST_MODEL,
        versions={"permforest": __version__, "Python": platform.python_version()}
        | {label: version(name) for label, name in _LIBRARIES.items()},
        # The page quotes the constants of these modules, and calls their formatters.
        correlation=correlation,
        figures=figures,
        linear_model=linear_model,
        pair_search=pair_search,
        pipeline=pipeline,
        tables=tables,
    )


def _list_files(directory: Path) -> Iterable[Path]:
    return [
        *(directory / f"{name}.csv" for name in _TABLE_NAMES),
        *(directory / f"{name}.pdf" for name in _FIGURE_NAMES),
    ]


def _save_figure(figure: Figure, pdf_path: Path) -> bytes:
    """Write `figure` to `pdf_path` and return it as SVG. Neither has a date, so their bytes are reproducible."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The browser has other fonts.
        figure.savefig(image, format="svg", metadata={"Date": None})
    figure.set_layout_engine(None)  # The layout takes longer than the drawing, and is done.
    with replace_file_atomically(pdf_path) as temporary_path:
        figure.savefig(temporary_path, metadata={"CreationDate": None})
    pyplot.close(figure)
    return image.getvalue()
