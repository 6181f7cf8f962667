//! Kernels of the association scan. Every sum has a fixed order, so results are bitwise identical on any number of
//! threads and any instruction set. Matrices are row-major.

mod dense;
mod events;
mod packed;
mod pair_products;
mod pair_search;
mod products;

pub use dense::{combine_rows, dot_rows};
pub use events::{EventFamily, NullModel, ScoreDistribution};
pub use packed::PackedGenotypes;
pub use pair_search::PARTNERS_PER_VARIANT;
