"""Results as Markdown rows and as a chart."""

from dataclasses import dataclass, field
from pathlib import Path

from comparison.implementations import PEERS, PERMFOREST, Implementation
from comparison.timing import Timing
from comparison.workloads import Workload

COLUMNS = [
    "workload",
    "implementation",
    "seconds",
    "ratio",
    "target",
    "trees run",
    "peak MB",
    "test error",
    "our MB",
    "our error",
    "notes",
]
LEGEND = """
A peer's ratio is its time over permforest's; permforest's row repeats that of the fastest peer. Where a peer ran fewer
trees, its seconds are extended to the whole forest with set-up counted once, while its memory and error are those of
the trees run; ours with as many trees stand beside them. Memory is the whole process's, data included. Error is the
mean squared error or the error rate.
"""


@dataclass
class Result:
    workload: Workload
    permforest: Timing
    peers: dict[str, Timing | str] = field(default_factory=dict)  # text says why there is no timing
    permforest_by_trees: dict[int, Timing] = field(default_factory=dict)
    doubled_threads_seconds: float | None = None

    @property
    def ratios(self) -> dict[str, float]:
        """The time of each comparable peer over permforest's."""
        return {
            peer.name: timing.seconds / self.permforest.seconds
            for peer in PEERS
            if isinstance(timing := self.peers.get(peer.name), Timing) and (peer.exact or not self.workload.exact_only)
        }

    @property
    def fastest(self) -> tuple[str, float] | None:
        return min(self.ratios.items(), key=lambda item: item[1], default=None)

    @property
    def near_fastest_peers(self) -> list[str]:
        """The peers that timing noise could make the fastest."""
        return [name for name, ratio in self.ratios.items() if ratio <= 1.7 * min(self.ratios.values())]


def _format_number(value: float | None, suffix: str = "") -> str:
    return "" if value is None else (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + suffix


def _format_line(cells: dict[str, str]) -> str:
    return "| " + " | ".join(cells.get(column, "") for column in COLUMNS) + " |"


def format_header() -> str:
    return "\n".join(
        [_format_line({column: column for column in COLUMNS}), _format_line(dict.fromkeys(COLUMNS, "---"))]
    )


def _format_timing(implementation: Implementation, timing: Timing) -> dict[str, str]:
    return {
        "implementation": implementation.name,
        "seconds": _format_number(timing.seconds),
        "trees run": f"{timing.trees:,}",
        "peak MB": _format_number(timing.memory and timing.memory / 1e6),
        "test error": _format_number(timing.error),
    }


def format_rows(result: Result) -> str:
    workload = result.workload
    lines = [_format_timing(PERMFOREST, result.permforest) | {"workload": workload.name}]
    if result.fastest:
        name, ratio = result.fastest
        lines[0] |= {"ratio": f"**{_format_number(ratio, 'x')}**", "notes": f"against {name}"}
        if result.doubled_threads_seconds:
            speed_up = _format_number(result.permforest.seconds / result.doubled_threads_seconds, "x")
            lines[0]["notes"] += f"; twice the threads give {speed_up}"
        if workload.target:
            lines[0]["target"] = _format_number(workload.target, "x, met" if ratio >= workload.target else "x, missed")
    for peer in PEERS:
        match result.peers.get(peer.name):
            case str(reason):
                lines.append({"implementation": peer.name, "notes": reason})
            case Timing() as timing:
                same_size_cells = _format_timing(PERMFOREST, result.permforest_by_trees[timing.trees])
                compared = {
                    "ratio": _format_number(timing.seconds / result.permforest.seconds, "x"),
                    "our MB": same_size_cells["peak MB"],
                    "our error": same_size_cells["test error"],
                    "notes": ", ".join(peer.list_caveats(workload)),
                }
                lines.append(_format_timing(peer, timing) | compared)
    return "\n".join(map(_format_line, lines))


def draw_chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    from permforest.reporting.plots import ACCENT, create_ranking_axes

    comparisons = [(result.workload, *result.fastest) for result in results if result.fastest]
    figure = Figure(figsize=(8, 1.2 + 0.35 * len(comparisons)), layout="constrained")
    ax = create_ranking_axes([workload.name for workload, _, _ in comparisons], figure.subplots())
    for row, (_, peer, ratio) in enumerate(comparisons):
        ax.barh(row, ratio - 1, left=1, height=0.6, color=ACCENT)
        end = max(1, ratio)
        ax.annotate(f"{_format_number(ratio, 'x')} {peer}", (end, row), (6, 0), textcoords="offset points", va="center")
    ax.set(xscale="log", xlabel="times as fast as the fastest peer")
    ax.set_xlim(right=ax.get_xlim()[1] * 8)
    ax.xaxis.set_major_formatter("{x:,g}")
    figure.savefig(path, dpi=150)
