"""Wall time of the whole default `permforest gwas` command beside BOLT-LMM and GEMMA, as Debian packages them.

    python benches/gwas_peers.py DIRECTORY --mice PREFIX

BOLT-LMM runs on 10,000 x 20,000 simulated genotypes. GEMMA runs on the mice, and its kinship matrix is timed apart.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from permforest import gwas


def time_command(command: list[object], blas_threads: int, directory: Path) -> float:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": str(blas_threads)}
    start = time.perf_counter()
    result = subprocess.run(list(map(str, command)), cwd=directory, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return time.perf_counter() - start


def time_screen(prefix: Path, trait: str, covariates: str, arguments: argparse.Namespace) -> float:
    """Return the median of the repeats."""
    command = [sys.executable, "-m", "permforest.cli", "gwas", "--bfile", prefix, "--threads", arguments.threads]
    command += ["--pheno", f"{prefix}.pheno", "--pheno-name", trait, "--covar", f"{prefix}.covar"]
    command += ["--covar-name", covariates, "--out", "screen"]
    seconds = []
    for _ in range(arguments.repeats):
        with tempfile.TemporaryDirectory(dir=arguments.directory) as output_directory:
            seconds.append(time_command(command, arguments.threads, Path(output_directory)))
    return pd.Series(seconds).median()


def compare_with_bolt(arguments: argparse.Namespace) -> None:
    prefix = arguments.directory / f"simulated_{arguments.samples}_{arguments.variants}"
    if not Path(f"{prefix}.bed").exists():
        gwas.simulate(prefix, arguments.samples, arguments.variants, n_loci=arguments.variants // 100, heritability=0.4)
    command = ["bolt", "--bfile", prefix, "--phenoFile", f"{prefix}.pheno", "--phenoCol", "HEIGHT", "--lmmInfOnly"]
    command += ["--covarFile", f"{prefix}.covar", "--covarCol", "SEX", "--covarCol", "CLINIC", "--qCovarCol", "AGE"]
    command += ["--numThreads", arguments.threads, "--statsFile", "bolt.tsv"]
    # BOLT-LMM calls BLAS from each of its own threads, so a threaded BLAS oversubscribes the cores.
    peer = time_command(command, 1, arguments.directory)
    ours = time_screen(prefix, "HEIGHT", "SEX,AGE,CLINIC", arguments)
    size = f"{arguments.samples:,} x {arguments.variants:,}"
    print(f"{size}: BOLT-LMM {peer:.1f} s, permforest {ours:.1f} s, ratio {peer / ours:.1f}", flush=True)


def compare_with_gemma(arguments: argparse.Namespace) -> None:
    prefix, directory = arguments.mice.resolve(), arguments.directory
    samples = pd.read_csv(f"{prefix}.fam", sep=r"\s+", header=None)[1]
    traits, covariates = (
        pd.read_csv(f"{prefix}.{suffix}", sep="\t", index_col="IID").loc[samples] for suffix in ("pheno", "covar")
    )
    options = {"sep": " ", "header": False, "index": False, "na_rep": "NA"}
    traits[arguments.mice_trait].to_csv(directory / "trait.txt", **options)
    covariates[["SEX"]].assign(INTERCEPT=1).to_csv(directory / "covariates.txt", **options)
    command = ["gemma", "-bfile", prefix, "-p", "trait.txt", "-outdir", ".", "-o", "gemma"]
    kinship = time_command([*command, "-gk", 1], arguments.threads, directory)
    peer = time_command(
        [*command, "-k", "gemma.cXX.txt", "-c", "covariates.txt", "-lmm", 1], arguments.threads, directory
    )
    ours = time_screen(prefix, arguments.mice_trait, "SEX", arguments)
    print(
        f"mice: GEMMA {peer:.1f} s after {kinship:.1f} s for kinship, permforest {ours:.1f} s, ratio {peer / ours:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="for the simulated files and the peers' output")
    parser.add_argument("--mice", type=Path, help="the prefix of the heterogeneous-stock mice's file set")
    parser.add_argument("--mice-trait", default="HDL")
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--variants", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="of permforest")
    arguments = parser.parse_args()
    arguments.directory = arguments.directory.resolve()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    compare_with_bolt(arguments)
    if arguments.mice:
        compare_with_gemma(arguments)


if __name__ == "__main__":
    main()
