"""`screen`: validates its arguments, selects the samples, plans each trait's screen and runs the stages."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from permforest._validation import validate_integer
from permforest.genotypes import Genotypes
from permforest.genotypes.paths import Prefix
from permforest.genotypes.reading import load_variants, open_genotypes
from permforest.gwas.chromosomes import ChromosomeList, split_chromosome_list
from permforest.gwas.clumping import ClumpingOptions
from permforest.gwas.forest import ForestOptions
from permforest.gwas.log import ScreenLog, print_log
from permforest.gwas.memory import MemoryBudget, parse_memory
from permforest.gwas.output import OutputFiles, build_trait_prefixes, lock_output_files
from permforest.gwas.planning import ScreenSettings, plan_screen
from permforest.gwas.results import Screen
from permforest.gwas.sample_tables import TableLike
from permforest.gwas.samples import TraitType, select_samples
from permforest.gwas.stages import run_screens
from permforest.gwas.variant_lists import IdList, SetDefinitions, SetSource, VariantIds
from permforest.gwas.variants import VariantFilters
from permforest.runtime.executor import create_executor
from permforest.runtime.limits import MAX_REPETITIONS, MAX_SEED

if TYPE_CHECKING:
    from distributed import Client

type GenotypeSource = Genotypes | Prefix | Sequence[Prefix]


@overload
def screen(
    genotypes: GenotypeSource, pheno: TableLike | None = None, *, pheno_name: str | None = None, **options: Any
) -> Screen: ...
@overload
def screen(
    genotypes: GenotypeSource, pheno: TableLike | None = None, *, pheno_name: list[str], **options: Any
) -> dict[str, Screen]: ...
def screen(  # type: ignore[misc]  # The overloads abbreviate the other options.
    genotypes: GenotypeSource,
    pheno: TableLike | None = None,
    *,
    pheno_name: str | list[str] | None = None,
    trait_type: TraitType | None = None,
    event: str | list[str] | None = None,
    covar: TableLike | None = None,
    covar_name: str | Sequence[str] | None = None,
    covar_categorical: str | Sequence[str] | None = None,
    one: bool = False,
    minus_nine: bool | None = None,
    keep: TableLike | None = None,
    remove: TableLike | None = None,
    extract: VariantIds | None = None,
    exclude: VariantIds | None = None,
    chromosomes: ChromosomeList | None = None,
    geno: float = 1.0,
    maf: float = 0.0,
    mac: int = 0,
    sets: SetSource | None = None,
    n_permutations: int = 0,
    n_estimators: int | None = None,
    max_features: int | None = None,
    min_samples_split: int | None = None,
    max_depth: int | None = None,
    n_regions: int | None = None,
    clump_r2: float = 0.2,
    clump_kb: float = 5000,
    out: Prefix | None = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    memory: int | str | None = None,
    client: "Client | None" = None,
    verbose: bool = False,
) -> Screen | dict[str, Screen]:
    """Test variants and pairs in a mixed model, group them into regions, and rank them with a random forest.

    Parameters
    ----------
    genotypes : Genotypes, path or list of paths
        The result or the argument of `read_genotypes`. The additive test uses dosages, if the files have them.
    pheno, covar : path, pandas.DataFrame or numpy.ndarray, optional
        The traits, by default that of the fam, psam or sample file, and the covariates. Files and frames are joined
        by FID and IID, or by IID if either side has no FID. An array has a row for each sample of `genotypes`. Text,
        boolean and categorical covariates are factors.
    pheno_name : str or list of str, optional
        The trait's column, if there are several. A list of columns and ranges screens each of those traits.
    trait_type : {"quantitative", "case_control"}, optional
        The type of every trait. By default it is inferred from the values.
    event : str or list of str, optional
        The column of `pheno` that is 1 for an event and 0 for a censored time. The trait is then the time. Several
        traits take one such column each, in the same order.
    covar_name : str or list of str, optional
        Columns and ranges of them, as in ``"SEX,PC1-PC10"``. By default, all.
    covar_categorical : str or list of str, optional
        The covariates whose numbers are the levels of a factor.
    one : bool
        Controls are 0 and cases 1. Otherwise they are 1 and 2, and 0 is missing.
    minus_nine : bool, optional
        Whether -9 is a missing value. By default it is, and a column in which it could be a value is rejected.
    keep, remove : path or pandas.DataFrame, optional
        Use only, or exclude, the samples listed.
    extract, exclude : path or list of str, optional
        Use only, or exclude, the variants with these IDs.
    chromosomes : str, int or list, optional
        Use only these chromosomes, as in ``"1-4,22,X"``.
    geno : float
        Exclude variants with a higher fraction of missing calls among the selected samples.
    maf, mac : float, int
        Exclude variants with a lower minor allele frequency, or count, among the selected samples.
    sets : path or dict, optional
        Also test these sets of variants: a file for PLINK's ``--set`` or ``--make-set``, or variant IDs by set name.
    n_permutations : int
        Refits of the forest on the permuted trait, for `P_IMPORTANCE`. The importance's threshold needs 19.
    n_estimators, max_features, min_samples_split, max_depth : int, optional
        As in the forests. The defaults depend on the size of the data. They do not affect `P`.
    n_regions : int, optional
        The maximum number of regions. By default 100, or as many as hold every significant variant.
    clump_r2, clump_kb : float
        A member of a region has at least this squared correlation with the lead, and lies within this distance.
    out : path, optional
        Write ``OUT.variants.tsv``, ``OUT.regions.tsv``, ``OUT.pairs.tsv``, ``OUT.html`` and ``OUT.log``, and with
        `sets` also ``OUT.sets.tsv``. Each of several traits has the prefix ``OUT.TRAIT``. The same call resumes an
        interrupted run. Files of another program or screen, and results of more permutations, are never replaced.
    random_state : int
        The same seed gives bitwise identical results, on any number of threads and on a cluster.
    n_jobs : int
        Threads on this machine; -1 is all.
    memory : int or str, optional
        The limit for each process, such as ``"16GB"``; a number is in MB. By default, 90% of the available memory.
        Genotypes that do not fit are streamed, and the forest uses the variants with the smallest `P`.
    client : dask.distributed.Client, optional
        Run on this cluster, whose workers must have the genotype files at the same path.
    verbose : bool
        Print the log. It also goes to the logger ``permforest.gwas``.

    Returns
    -------
    Screen, or dict of Screen
        If `pheno_name` is a list, the result of each trait by its name.
    """
    settings = ScreenSettings(
        filters=VariantFilters(
            chromosomes=None if chromosomes is None else split_chromosome_list(chromosomes),
            extract=None if extract is None else IdList.from_argument(extract, "extract"),
            exclude=None if exclude is None else IdList.from_argument(exclude, "exclude"),
            geno=geno,
            maf=maf,
            mac=mac,
        ),
        sets=None if sets is None else SetDefinitions.from_argument(sets),
        forest=ForestOptions(n_estimators, max_features, min_samples_split, max_depth),
        clumping=ClumpingOptions(n_regions, clump_r2, clump_kb),
        n_permutations=validate_integer("n_permutations", n_permutations, 0, MAX_REPETITIONS),
        seed=validate_integer("random_state", random_state, 0, MAX_SEED),
    )
    memory_limit = None if memory is None else parse_memory(memory)
    executor = create_executor(n_jobs, client)
    genotypes = genotypes if isinstance(genotypes, Genotypes) else open_genotypes(genotypes)
    cohorts = select_samples(
        genotypes,
        pheno=pheno,
        pheno_name=pheno_name,
        event=event,
        covar=covar,
        covar_name=covar_name,
        covar_categorical=covar_categorical,
        keep=keep,
        remove=remove,
        trait_type=trait_type,
        one=one,
        minus_nine=minus_nine,
    )
    is_single_trait = pheno_name is None or isinstance(pheno_name, str)
    if is_single_trait and len(cohorts) > 1:
        raise ValueError(f"pheno_name={pheno_name!r} selects {len(cohorts)} traits: pass a list to screen several")

    with ExitStack() as stack:
        if verbose:
            stack.enter_context(print_log())
        outputs: list[OutputFiles | None] = [None] * len(cohorts)
        if out is not None:
            input_paths = _list_input_paths(genotypes, [pheno, covar, keep, remove, extract, exclude, sets])
            outputs = [
                stack.enter_context(lock_output_files(OutputFiles(prefix, sets is not None), input_paths))
                for prefix in build_trait_prefixes(out, [cohort.trait_name for cohort in cohorts])
            ]
        budget = MemoryBudget.from_limit(memory_limit, executor, len(cohorts))
        # Only now, with all else checked, are VCF files decoded.
        if (loaded := load_variants(genotypes, executor.threads)) is not genotypes:
            cohorts = [replace(cohort, genotypes=cohort.genotypes.copy_variants(loaded)) for cohort in cohorts]
        stack.enter_context(executor.share_data(loaded.calls.files))  # Workers keep what they have decoded.
        plans = [
            plan_screen(cohort, settings, output, ScreenLog(issues_warnings=not verbose), budget, executor)
            for cohort, output in zip(cohorts, outputs, strict=True)
        ]
        screens = run_screens(plans, executor)
    return screens[cohorts[0].trait_name] if is_single_trait else screens


def _list_input_paths(genotypes: Genotypes, arguments: list[object]) -> list[Path]:
    paths = [path for file in genotypes.calls.files for path in (file.path, file.sample_path, file.variant_path)]
    return paths + [Path(argument) for argument in arguments if isinstance(argument, str | PathLike)]
