"""Files of the other formats: VCF text written here, and conversions by the real plink2 and bcftools."""

import shutil
import subprocess

import numpy as np
import pytest

requires_programs = pytest.mark.skipif(
    not (shutil.which("plink2") and shutil.which("bcftools")), reason="needs plink2 and bcftools"
)
_FORMAT_LINES = {
    "GT": '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
    "DS": '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">',
    "GP": '##FORMAT=<ID=GP,Number=G,Type=Float,Description="Probabilities">',
}


def run_plink2(directory, flags):
    command = ["plink2", "--threads", "1", "--memory", "700", *flags.split()]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


def export_formats(directory, source_flags, name="data"):
    """Write NAME.pgen, NAME.vcf.gz, NAME.bcf and NAME.bgen, with their companion files."""
    run_plink2(directory, f"{source_flags} --make-pgen --out {name}")
    run_plink2(directory, f"--pfile {name} --export vcf bgz vcf-dosage=DS --out {name}")
    run_plink2(directory, f"--pfile {name} --export bgen-1.2 --out {name}")
    subprocess.run(["bcftools", "view", "-Ob1", "-o", f"{name}.bcf", f"{name}.vcf.gz"], cwd=directory, check=True)


def write_vcf(path, records, sample_ids=None):
    """A record is "CHROM POS ID REF ALT FORMAT" and a cell for each sample, separated by spaces."""
    rows = [record.split() for record in records]
    fields = {field for row in rows for field in row[5].split(":")}
    sample_ids = sample_ids or [f"S{index}" for index in range(len(rows[0]) - 6)]
    lines = ["##fileformat=VCFv4.3", *(f"##contig=<ID={name}>" for name in dict.fromkeys(row[0] for row in rows))]
    lines += [line for field, line in _FORMAT_LINES.items() if field in fields]
    lines.append("\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *sample_ids]))
    lines += ["\t".join([*row[:5], ".", ".", ".", *row[5:]]) for row in rows]
    path.write_text("\n".join([*lines, ""]))
    return path


def write_dosage_vcf(path, dosages, chromosome_count=1):
    """`dosages` has a row per variant, and NaN where one is missing."""
    records = [
        f"{index * chromosome_count // len(dosages) + 1} {1000 * (index + 1)} v{index} G A DS "
        + " ".join(f"{value:.3f}" for value in row).replace("nan", ".")
        for index, row in enumerate(dosages)
    ]
    return write_vcf(path, records)


def simulate_dosages(sample_count, variant_count, seed=0, noise=0.5):
    """Return true counts, and their posterior means given a noisy measurement. Each has a row per variant."""
    generator = np.random.default_rng(seed)
    frequencies = generator.uniform(0.1, 0.9, (variant_count, 1))
    counts = generator.binomial(2, frequencies, (variant_count, sample_count))
    signals = generator.normal(counts, noise)
    priors = [(1 - frequencies) ** 2, 2 * frequencies * (1 - frequencies), frequencies**2]
    weights = [prior * np.exp(-0.5 * ((signals - count) / noise) ** 2) for count, prior in enumerate(priors)]
    return counts, ((weights[1] + 2 * weights[2]) / sum(weights)).round(3)


def read_dosages(genotypes):
    """Return a row per variant, with NaN for a missing value."""
    dosages = np.vstack(genotypes.calls.map_dosages(np.copy))[:, genotypes.calls.rows]
    return np.where(dosages < 0, np.nan, dosages)
