"""Genome-wide screening, from PLINK files to regions and a Manhattan plot."""

from permforest.gwas.results import Screen
from permforest.gwas.screening import screen
from permforest.gwas.simulation import simulate

__all__ = ["Screen", "screen", "simulate"]
