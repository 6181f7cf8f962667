"""CPU time and peak memory of a screen whose bed file exceeds --memory: python benches/genotype_memory.py DIRECTORY

Screens a tenth of the variants, and then all of them (5 GB by default). Simulated files in DIRECTORY are reused.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from permforest import gwas

LOCUS_COUNT = 10
HERITABILITY = 0.05


def simulate_once(prefix, sample_count, variant_count):
    """Return the IDs of the causal variants."""
    path = Path(f"{prefix}.loci")
    if not path.exists():
        loci = gwas.simulate(prefix, sample_count, variant_count, n_loci=LOCUS_COUNT, heritability=HERITABILITY)
        path.write_text("\n".join(loci["SNP"]))
    return path.read_text().split()


def measure_screen(prefix, loci, options):
    """Run the command in a new process, and print each line of its log with the CPU time so far."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "permforest.cli", "gwas", "--bfile", prefix, "--out", f"{directory}/out"]
        command += ["--pheno", f"{prefix}.pheno", "--pheno-name", "HEIGHT", "--covar", f"{prefix}.covar"]
        command += ["--memory", options.memory, "--threads", str(options.threads)]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                print(f"{sum(psutil.Process(process.pid).cpu_times()[:2]):7.1f} s  {line.rstrip()[:150]}", flush=True)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"the screen failed with wait status {status}")
        regions = pd.read_csv(f"{directory}/out.regions.tsv", sep="\t").query("P_GENOME <= 0.05")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{Path(f'{prefix}.bed').stat().st_size / 1e9:.2f} GB file: {usage.ru_utime + usage.ru_stime:.0f} CPU seconds, "
        f"{time.perf_counter() - start:.0f} s elapsed, peak memory {peak_bytes / 1e9:.2f} GB. Of {LOCUS_COUNT} causal "
        f"variants, {regions['LEAD'].isin(loci).sum()} lead one of {len(regions)} significant regions, and "
        f"{regions['FOREST_LEAD'].isin(loci).sum()} are a FOREST_LEAD.",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--divisors", type=int, nargs="+", default=[10, 1], help="of the variant count")
    for name, default in {"samples": 80_000, "variants": 250_000, "threads": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    for divisor in options.divisors:
        shape = options.samples, options.variants // divisor
        prefix = str(options.directory / f"cohort_{shape[0]}_{shape[1]}")
        measure_screen(prefix, simulate_once(prefix, *shape), options)
