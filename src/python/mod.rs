//! The `permforest._core` module. `_core.pyi` documents it.

mod association;
mod data;
mod effects;
mod forest;
mod genotype;
mod inspection;
mod params;
mod runner;
mod selection;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::error::Error;

pyo3::create_exception!(permforest._core, InfiniteValueError, PyValueError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::InfiniteValue { row, column } => InfiniteValueError::new_err((row, column)),
            Error::InvalidArgument(_) | Error::Deserialization(_) => PyValueError::new_err(error.to_string()),
            Error::OutOfMemory(message) => PyMemoryError::new_err(message),
            Error::Io { .. } => PyOSError::new_err(error.to_string()),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        }
    }
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        InfiniteValueError,
        association::{
            PyPackedGenotypes, combine_rows, compute_chi_square_log_tails, compute_exp, compute_log,
            compute_saddlepoint_log_p, dot_rows, estimate_firth_effects,
        },
        data::{PyOutcome, PyTable},
        effects::{sum_local_differences, sum_prediction_changes},
        forest::{PyForest, fit_forest},
        genotype::{PyBedReader, convert_probabilities, pack_calls, select_dosages, summarize_dosages},
        inspection::PyPermutationEvaluator,
        selection::run_conditional_tests,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn compute_chi_square_log_survival(statistic: f64, df: f64) -> f64 {
        crate::chi_square::compute_log_survival(statistic, df)
    }
}
