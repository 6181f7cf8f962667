"""`permforest gwas`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from permforest.cli import options
from permforest.io.text import escape_control_characters

if TYPE_CHECKING:
    from permforest.genotypes.reading import FileFormat

_PLINK_DEFAULT_GENO = 0.1
_FORMATS: dict[str, "FileFormat"] = {"bfile": "bed", "pfile": "pgen", "vcf": "vcf", "bgen": "bgen"}


def _create_count_option[F: Callable[..., object]](
    flag: str, name: str, minimum: int, help_text: str, default: int | None = None
) -> Callable[[F], F]:
    return click.option(flag, name, type=click.IntRange(min=minimum), default=default, metavar="N", help=help_text)


def _create_list_option[F: Callable[..., object]](flag: str, name: str, help_text: str) -> Callable[[F], F]:
    """Create a repeatable option, whose value is None if it is not given."""
    return click.option(
        flag,
        name,
        multiple=True,
        callback=lambda _context, _option, values: list(values) or None,
        metavar="NAMES",
        help=help_text,
    )


@click.command("gwas", short_help="Screen genotypes for loci and interactions that affect a trait.")
@click.option("--bfile", multiple=True, metavar="PREFIX", help="A bed/bim/fam set.")
@click.option("--pfile", multiple=True, metavar="PREFIX", help="A pgen/pvar/psam set.")
@click.option("--vcf", multiple=True, metavar="FILE", help="A VCF or BCF file.")
@click.option("--bgen", multiple=True, metavar="FILE", help="A BGEN file.")
@click.option("--sample", metavar="FILE", help="The sample file of --bgen.  [default: the one beside it]")
@click.option("--out", required=True, metavar="PREFIX", help="The prefix of the output files.")
@click.option("--pheno", metavar="FILE", help="Traits, after FID and IID.  [default: the sample list's]")
@_create_list_option("--pheno-name", "pheno_name", "The traits to screen, such as HDL or HDL,T1-T9.")
@options.value_flag("--quantitative", "trait_type", "quantitative", help="The traits are quantitative.")
@options.value_flag("--case-control", "trait_type", "case_control", help="The traits are case/control.")
@click.option("--1", "one", is_flag=True, help="Controls are 0 and cases 1, not 1 and 2.")
@_create_list_option("--event", "event", "The trait is a time, and this column is 1 for an event, 0 if censored.")
@click.option("--covar", metavar="FILE", help="Covariates, after FID and IID.")
@_create_list_option("--covar-name", "covar_name", "Such as SEX,PC1-PC10.  [default: all]")
@_create_list_option("--covar-categorical", "covar_categorical", "Covariates whose numbers are levels.")
@options.value_flag("--no-input-missing-phenotype", "minus_nine", False, help="Read -9 as a value, not as missing.")
@options.value_flag(
    "--neg9-pheno-really-missing", "minus_nine", True, help="Read -9 as missing even among negative values."
)
@click.option("--keep", metavar="FILE", help="Use only these samples.")
@click.option("--remove", metavar="FILE", help="Exclude these samples.")
@click.option("--extract", metavar="FILE", help="Use only the variants with these IDs.")
@click.option("--exclude", metavar="FILE", help="Exclude the variants with these IDs.")
@_create_list_option("--chr", "chromosomes", "Use only these chromosomes, such as 1-4,22,X.")
@click.option(
    "--geno",
    type=click.FloatRange(0, 1),
    default=1.0,
    is_flag=False,
    flag_value=_PLINK_DEFAULT_GENO,
    metavar="[X]",
    help=f"Exclude variants with a higher missing call rate ({_PLINK_DEFAULT_GENO} if X is omitted).",
)
@click.option("--maf", type=click.FloatRange(0, 0.5), default=0.0, metavar="X", help="Minimum minor allele frequency.")
@_create_count_option("--mac", "mac", 0, "Minimum minor allele count.", 0)
@click.option("--set", "sets", metavar="FILE", help="Also test these sets: a file for PLINK's --set or --make-set.")
@_create_count_option("--permutations", "n_permutations", 0, "Refits of the forest, for P_IMPORTANCE.", 0)
@_create_count_option("--trees", "n_estimators", 2, "Trees in the forest.  [default: by the data's size]")
@_create_count_option("--mtry", "max_features", 1, "Candidate variants at each split.  [default: 2% to 10%]")
@_create_count_option("--min-samples-split", "min_samples_split", 2, "Minimum node size to split.  [default: 5%]")
@_create_count_option("--max-depth", "max_depth", 1, "Maximum depth of a tree.  [default: 4]")
@_create_count_option("--regions", "n_regions", 0, "Maximum regions.  [default: 100, and every significant one]")
@click.option("--clump-r2", type=click.FloatRange(0, 1), default=0.2, metavar="X", help="Minimum r2 with the lead.")
@click.option("--clump-kb", type=click.FloatRange(0), default=5000, metavar="X", help="Maximum distance from the lead.")
@options.seed
@options.threads
@click.option("--memory", metavar="SIZE", help="The limit per process: 16GB, or MB.  [default: 90% of what is free]")
@options.scheduler
def command(sample: str | None, out: str, seed: int, scheduler: str | None, **parameters: Any) -> None:
    """Screen genotypes for loci and interactions that affect a trait.

    Give one of --bfile, --pfile, --vcf and --bgen. To join one file per chromosome, repeat it, or give a quoted pattern
    such as 'chr*' or 'chr{1..22}'.

    Writes PREFIX.variants.tsv, PREFIX.regions.tsv, PREFIX.pairs.tsv, PREFIX.html and PREFIX.log. Each of several
    traits has the prefix PREFIX.TRAIT. The same command resumes an interrupted run.
    """
    paths = {file_format: names for name, file_format in _FORMATS.items() if (names := parameters.pop(name))}
    if len(paths) != 1:
        raise click.UsageError("give exactly one of --bfile, --pfile, --vcf and --bgen")
    [(file_format, names)] = paths.items()

    from permforest.genotypes.reading import open_genotypes
    from permforest.gwas import screen
    from permforest.gwas.output import build_trait_prefixes
    from permforest.runtime.dask_executor import connect_client

    with connect_client(scheduler) as client:
        genotypes = open_genotypes(names, sample, file_format)
        result = screen(genotypes, out=out, random_state=seed, client=client, verbose=True, **parameters)
    screens = result if isinstance(result, dict) else {result.trait: result}
    for prefix, trait_screen in zip(build_trait_prefixes(out, list(screens)), screens.values(), strict=True):
        click.echo(f"\n{trait_screen}\n\nThe report is {escape_control_characters(prefix)}.html")
