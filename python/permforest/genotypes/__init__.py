"""Genotypes in bed, pgen, VCF, BCF and BGEN files."""

from permforest.genotypes.plink import read_bed
from permforest.genotypes.reading import read_genotypes
from permforest.genotypes.selection import Genotypes

__all__ = ["Genotypes", "read_bed", "read_genotypes"]
