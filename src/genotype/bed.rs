//! PLINK 1's variant-major .bed files. They are read, not mapped, since a memory map raises SIGBUS on truncation.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::source::{CALLS_PER_BYTE, GenotypeBlock, GenotypeSource, for_each_block};
use crate::error::{Error, Result, check_indices, check_range};
use crate::parallel::ExecutionContext;

const HEADER_BYTES: u64 = 3;
/// The size limit of the part of a block that one thread reads at a time.
const MAX_TASK_BYTES: usize = 1 << 20;
/// Copying this many unused bytes costs about as much as the system calls that skip them.
const MIN_SKIPPED_BYTES: usize = 4096;

#[derive(Clone)]
pub struct BedFile {
    pub path: PathBuf,
    /// The ascending indices of the selected variants.
    pub variants: Vec<u32>,
}

/// Selected samples and variants of one or more files that have the same samples.
#[derive(Clone)]
pub struct BedReader {
    files: Vec<BedFile>,
    n_stored_samples: usize,
    selected_samples: Vec<u32>,
    bytes_per_variant: usize,
    /// The bytes of each variant that are read.
    byte_range: Range<usize>,
}

impl BedReader {
    pub fn new(files: Vec<BedFile>, n_stored_samples: usize, selected_samples: Vec<u32>) -> Result<Self> {
        check_range("n_stored_samples", n_stored_samples, 1..=u32::MAX as usize)?;
        check_indices("selected_samples", &selected_samples, n_stored_samples)?;
        let bytes_per_variant = n_stored_samples.div_ceil(CALLS_PER_BYTE);
        let byte_range = find_byte_range(&selected_samples, bytes_per_variant);
        Ok(Self { files, n_stored_samples, selected_samples, bytes_per_variant, byte_range })
    }

    /// For each variant, a checksum of its bytes in the file, including those of unselected samples.
    pub fn compute_checksums(&self, context: &ExecutionContext) -> Result<Vec<u64>> {
        let full_reader = Self { byte_range: 0..self.bytes_per_variant, ..self.clone() };
        let mut checksums = Vec::with_capacity(self.n_variants());
        for_each_block(&full_reader, context, |block| {
            checksums.extend(block.variants().map(|variant| xxh3_64(block.get_calls(variant))));
            Ok(())
        })?;
        Ok(checksums)
    }

    /// Reads `byte_range` of each of `variants` into the same range of that variant's part of `buffer`.
    fn read_variants(&self, path: &Path, variants: &[u32], mut buffer: &mut [u8]) -> io::Result<()> {
        let Self { bytes_per_variant, byte_range: Range { start, end }, .. } = *self;
        let reads_all_bytes = end - start == bytes_per_variant;
        let file = File::open(path)?;
        for run in variants.chunk_by(|&previous, &next| reads_all_bytes && previous + 1 == next) {
            let offset = HEADER_BYTES + u64::from(run[0]) * bytes_per_variant as u64 + start as u64;
            read_at_offset(&file, &mut buffer[start..(run.len() - 1) * bytes_per_variant + end], offset)?;
            buffer = &mut buffer[run.len() * bytes_per_variant..];
        }
        Ok(())
    }
}

impl GenotypeSource for BedReader {
    fn n_variants(&self) -> usize {
        self.files.iter().map(|file| file.variants.len()).sum()
    }

    fn n_stored_samples(&self) -> usize {
        self.n_stored_samples
    }

    fn selected_samples(&self) -> &[u32] {
        &self.selected_samples
    }

    fn read_block(&self, block: &mut GenotypeBlock, context: &ExecutionContext) -> Result<()> {
        let requested = block.variants();
        let variants_per_task = MAX_TASK_BYTES.div_ceil(self.bytes_per_variant);
        let mut remaining_bytes = block.as_bytes_mut();
        let mut tasks = Vec::new();
        let mut file_start = 0;
        for file in &self.files {
            let convert_index = |variant: usize| variant.saturating_sub(file_start).min(file.variants.len());
            let variants = &file.variants[convert_index(requested.start)..convert_index(requested.end)];
            for variants in variants.chunks(variants_per_task) {
                let buffer = remaining_bytes.split_off_mut(..variants.len() * self.bytes_per_variant);
                tasks.push((&file.path, variants, buffer.expect("the block has space for its variants")));
            }
            file_start += file.variants.len();
        }
        context.for_each_item(
            tasks.into_iter(),
            || (),
            |(), (path, variants, buffer)| {
                self.read_variants(path, variants, buffer).map_err(|source| convert_io_error(path, source))
            },
        )
    }
}

/// Does not use the file's position, which all readers of a path in `/dev/fd` share on macOS.
#[cfg(unix)]
fn read_at_offset(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
fn read_at_offset(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, buffer)
}

/// The bytes of a variant that contain `samples`, or all of its bytes if too few would be skipped.
fn find_byte_range(samples: &[u32], bytes_per_variant: usize) -> Range<usize> {
    let offsets = samples.iter().map(|&sample| sample as usize / CALLS_PER_BYTE);
    let range = offsets.clone().min().unwrap_or(0)..offsets.max().unwrap_or(0) + 1;
    if range.len() + MIN_SKIPPED_BYTES <= bytes_per_variant { range } else { 0..bytes_per_variant }
}

fn convert_io_error(path: &Path, source: io::Error) -> Error {
    let path = path.display().to_string();
    match source.kind() {
        ErrorKind::UnexpectedEof => Error::InvalidArgument(format!("{path} is truncated")),
        _ => Error::Io { path, source },
    }
}
