"""Time and peak memory of the default screen: python benches/gwas_scale.py DIRECTORY [--samples N] [--variants N]

Simulates the files in DIRECTORY unless they are there (2.5 GB by default), and runs `permforest gwas` on them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from permforest import gwas

LOCUS_COUNT = 10
HERITABILITY = 0.05


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


def run_command(bfile, out, threads, *flags):
    """Run the command in a new process, and print each line of its output with the elapsed time."""
    command = [sys.executable, "-m", "permforest.cli", "gwas", "--bfile", bfile, "--out", out, *flags]
    command += ["--pheno", f"{bfile}.pheno", "--pheno-name", "HEIGHT", "--covar", f"{bfile}.covar"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--threads", str(threads)], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(f"{time.perf_counter() - start:7.1f} s  {line.rstrip()[:110]}", flush=True)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the screen failed with wait status {status}")
    return Usage(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def measure_full_size(bfile, loci, output_directory, threads):
    seconds, peak_bytes = run_command(bfile, output_directory / "full", threads)
    file_gb = Path(f"{bfile}.bed").stat().st_size / 1e9
    regions = pd.read_csv(output_directory / "full.regions.tsv", sep="\t")
    leads = regions["LEAD"][regions["P_GENOME"] <= 0.05]
    print(f"{seconds:.1f} s on {threads} threads")
    print(f"peak memory {peak_bytes / 1e9:.2f} GB for a file of {file_gb:.2f} GB (limit: {1.25 * file_gb + 1:.2f})")
    print(
        f"{len(leads)} significant regions; {loci['SNP'].isin(leads).sum()} of {LOCUS_COUNT} causal variants lead one"
    )


def measure_scaling(bfile, output_directory, threads):
    samples = [" ".join(line.split()[:2]) for line in Path(f"{bfile}.fam").read_text().splitlines()]
    variants = [line.split()[1] for line in Path(f"{bfile}.bim").read_text().splitlines()]
    for dimension, flag, ids in [("samples", "--keep", samples), ("variants", "--extract", variants)]:
        for step in (4, 2):
            subset = output_directory / f"{dimension}{step}"
            subset.write_text("\n".join(ids[::step]))
            usage = run_command(bfile, str(subset), threads, flag, str(subset))
            print(f"1/{step} of the {dimension}: {usage.seconds:.1f} s, {usage.peak_bytes / 1e9:.2f} GB", flush=True)


def simulate_cohort(directory, sample_count, variant_count):
    """Return the prefix of the files, and their causal variants."""
    bfile = directory / f"cohort_{sample_count}_{variant_count}"
    if not (loci_path := Path(f"{bfile}.loci")).exists():
        directory.mkdir(parents=True, exist_ok=True)
        loci = gwas.simulate(bfile, sample_count, variant_count, n_loci=LOCUS_COUNT, heritability=HERITABILITY)
        loci.to_csv(loci_path, index=False)
    return bfile, pd.read_csv(loci_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    for name, default in {"samples": 100_000, "variants": 100_000, "threads": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--scaling", action="store_true", help="also time 1/4 and 1/2 of the samples and variants")
    options = parser.parse_args()
    bfile, loci = simulate_cohort(options.directory, options.samples, options.variants)
    print(f"{options.samples:,} samples x {options.variants:,} variants", flush=True)
    with tempfile.TemporaryDirectory() as output_directory:
        measure_full_size(bfile, loci, Path(output_directory), options.threads)
        if options.scaling:
            measure_scaling(bfile, Path(output_directory), options.threads)
