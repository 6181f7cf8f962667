"""Time permforest beside other forests, on the same data, settings and threads, and print a Markdown table.

    python benches/compare.py --peers rivals --chart speed.png
    python benches/compare.py sweep --peers ranger scikit-learn

Peers that are not installed are skipped. To install them all (pyfru needs Python 3.12):

    conda install -c conda-forge r-ranger r-party r-randomforest
    pip install scikit-learn scikit-learn-intelex biosphere ydf pyfru pandas polars packaging
"""

import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from comparison import report, tables
from comparison.implementations import PEERS, PERMFOREST, Implementation
from comparison.timing import Timing, WorkerError, get_version, start_worker
from comparison.workloads import SUITES, Workload


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", default="headline", choices=SUITES, metavar="NAME", help="any of: %(choices)s")
    add(
        "--peers",
        nargs="*",
        choices=["rivals", *(peer.name for peer in PEERS)],
        metavar="PEER",
        help="any of: %(choices)s. `rivals` selects the closest on each workload (default: all)",
    )
    add("--threads", type=int, default=1, help="for every implementation (default: 1)")
    add("--double-threads", action="store_true", help="also time permforest on twice the threads")
    add("--rounds", type=int, default=1, help="time the closest implementations in turn, and take medians (default: 1)")
    add("--seconds", type=float, default=4, help="the approximate time budget of a peer (default: 4)")
    add("--timeout", type=float, default=120, help="the timeout of a peer's call, in seconds (default: 120)")
    add("--scale", type=float, default=1, help="shrink the tables and forests by this factor, to try the command")
    add("--chart", type=Path, help="draw the ratios in this image file")
    add("--rscript", default="Rscript", help="the R that has the R peers")
    add("--peer-python", default=sys.executable, help="the Python that has the Python peers")
    options = parser.parse_args()
    options.names = [options.names] if isinstance(options.names, str) else options.names
    return options


def is_selected(peer: Implementation, workload: Workload, chosen: list[str] | None) -> bool:
    is_chosen = chosen is None or peer.name in chosen or ("rivals" in chosen and peer.name in workload.closest_peers)
    return is_chosen and peer.supports(workload)


def time_implementations(
    workload: Workload, peers: list[Implementation], directory: Path, options: Namespace
) -> report.Result:
    y_test = tables.write_data(workload, directory)
    with ExitStack() as stack:
        implementations = {PERMFOREST.name: PERMFOREST} | {peer.name: peer for peer in peers}
        workers, timings, failures = {}, {}, {}
        for name, implementation in implementations.items():
            workers[name] = stack.enter_context(start_worker(implementation, workload, directory, options))
            try:
                timings[name] = workers[name].measure_workload(y_test, grow_all_trees=implementation.is_permforest)
            except WorkerError as error:
                if implementation.is_permforest:
                    raise
                failures[name] = str(error)
        result = report.Result(workload, timings[PERMFOREST.name], failures | timings)

        # The machine's speed drifts, so the implementations that decide the ratio are interleaved.
        interleaved = {}
        if options.double_threads:
            doubled_options = Namespace(**vars(options) | {"threads": 2 * options.threads})
            doubled_worker = stack.enter_context(start_worker(PERMFOREST, workload, directory, doubled_options))
            interleaved = {"doubled": (doubled_worker, workload.trees)}
        interleaved |= {
            name: (workers[name], timings[name].trees) for name in [PERMFOREST.name, *result.near_fastest_peers]
        }
        times = {name: [timings[name].seconds] if name in timings else [] for name in interleaved}
        for count in range(1, options.rounds + 1):
            for name, (worker, trees) in interleaved.items():
                if len(times[name]) < count:
                    times[name].append(worker.time_workload(trees))
    seconds = {name: median(values) for name, values in times.items()}
    timings = {name: replace(timing, seconds=seconds.get(name, timing.seconds)) for name, timing in timings.items()}
    permforest_timing = timings.pop(PERMFOREST.name)
    permforest_by_trees = {workload.trees: permforest_timing}
    for trees in {timing.trees for timing in timings.values()} - {workload.trees}:
        with start_worker(PERMFOREST, workload, directory, options) as worker:
            permforest_by_trees[trees] = Timing(
                worker.time_once(trees), trees, worker.read_peak_memory(), worker.compute_test_error(y_test)
            )
    return report.Result(
        workload,
        permforest_timing,
        failures | timings,
        permforest_by_trees,
        seconds.get("doubled"),
    )


def main() -> None:
    options = parse_options()
    workloads = [workload.scale_down(options.scale) for name in options.names for workload in SUITES[name]]
    selected_peers = [
        peer for peer in PEERS if any(is_selected(peer, workload, options.peers) for workload in workloads)
    ]
    versions = {
        implementation.name: get_version(implementation, options) for implementation in [PERMFOREST, *selected_peers]
    }
    version_text = ", ".join(f"{name} {number or 'not installed'}" for name, number in versions.items())
    print(
        f"Threads: {options.threads}. Scale: {options.scale:g}. Versions: {version_text}.\n\n{report.format_header()}",
        flush=True,
    )
    results = []
    for workload in workloads:
        peers = [peer for peer in selected_peers if versions[peer.name] and is_selected(peer, workload, options.peers)]
        with TemporaryDirectory() as directory:
            results.append(time_implementations(workload, peers, Path(directory), options))
        print(report.format_rows(results[-1]), flush=True)
    print(report.LEGEND)
    if options.chart:
        report.draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
