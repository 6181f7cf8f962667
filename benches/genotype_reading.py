"""Reading each format, against its library alone: python benches/genotype_reading.py DIRECTORY [--threads N]

Ours is `read_genotypes` and `count_genotypes`: it opens the files, decodes every variant, and stores and counts its
likeliest calls. The library decodes the same fields and discards them. plink2 and bcftools write the files once.
"""

import argparse
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from bgen import BgenReader
from cyvcf2 import VCF
from pgenlib import PgenReader

from permforest.genotypes import read_genotypes

SAMPLE_COUNT = 50_000
BATCH_VARIANTS = 16
# For each file: its variant count, and plink2's flags. A bcf file is converted from a vcf.gz file.
FILES = {
    "dosages.pgen": (8000, "dosage-freq=0.5 --make-pgen"),
    "calls.pgen": (16_000, "--make-pgen"),
    "dosages.bgen": (1500, "dosage-freq=0.5 --export bgen-1.2 bits=8"),
    "dosages.vcf.gz": (150, "dosage-freq=0.5 --export vcf bgz vcf-dosage=DS-force"),
    "dosages.bcf": (150, None),
    "calls.vcf.gz": (400, "--export vcf bgz"),
    "calls.bcf": (400, None),
}


def write_file(directory, name):
    variant_count, flags = FILES[name]
    path, stem = directory / name.replace(".", "_") / name, name.partition(".")[0]
    if not path.exists():
        path.parent.mkdir()
        command = (
            f"plink2 --threads 1 --memory 2000 --seed 0 --dummy {SAMPLE_COUNT} {variant_count} {flags} --out {stem}"
        )
        if flags is None:
            command = f"bcftools view -Ob -o {name} ../{stem}_vcf_gz/{stem}.vcf.gz"
        subprocess.run(command.split(), cwd=path.parent, check=True, capture_output=True)
    return path


def decode_pgen(path, threads):
    def decode_part(part):
        dosages = np.empty((BATCH_VARIANTS, SAMPLE_COUNT), np.float32)
        with PgenReader(os.fsencode(path)) as reader:
            for start in range(part * BATCH_VARIANTS, reader.get_variant_ct(), threads * BATCH_VARIANTS):
                reader.read_dosages_range(start, start + BATCH_VARIANTS, dosages)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(decode_part, range(threads)))


def decode_bgen(path, _threads):
    with BgenReader(path) as reader:
        for variant in reader:
            _ = variant.probabilities


def decode_vcf(path, threads):
    for record in VCF(str(path), gts012=True, strict_gt=True, threads=threads if threads > 1 else None):
        _ = record.gt_types, path.name.startswith("dosages") and record.format("DS")


def read_file(path, threads):
    read_genotypes(path, n_jobs=threads).count_genotypes(threads)


def measure_seconds(function, *arguments):
    """Return the CPU time and the elapsed time."""
    start = time.process_time(), time.perf_counter()
    function(*arguments)
    return time.process_time() - start[0], time.perf_counter() - start[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--files", nargs="+", default=list(FILES), choices=FILES)
    options = parser.parse_args()
    print("file            ns of CPU per call: library   ours  ratio   ratio of elapsed times")
    for name in options.files:
        path = write_file(options.directory, name)
        functions = {".pgen": decode_pgen, ".bgen": decode_bgen}.get(path.suffix, decode_vcf), read_file
        times = [[measure_seconds(f, path, options.threads) for f in functions] for _ in range(options.repeats)]
        library, ours = np.min(times, axis=0) * 1e9 / (SAMPLE_COUNT * FILES[name][0])
        print(
            f"{name:<36}{library[0]:7.2f}{ours[0]:7.2f}{ours[0] / library[0]:7.2f}{ours[1] / library[1]:9.2f}",
            flush=True,
        )
