//! Passes over genotype files.

pub mod association;
mod bed;
pub mod dosage;
mod gather;
mod loading;
mod source;

pub use bed::{BedFile, BedReader};
pub use loading::{Imputation, count_genotypes, decode_genotypes, load_genotypes, pack_genotypes};
pub use source::{GenotypeBlock, GenotypeSource};
