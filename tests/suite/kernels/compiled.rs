//! The kernels of `sources/algorithms.cl`, as clang compiles them with and without optimisation.

use std::sync::LazyLock;

use super::gpu::{Gpu, Verdict};
use super::host::{Array, F16, F32, F64, I8, I32, I64, dot, rng, transposed};
use super::{Test, check, opencl};
use crate::machine::Grid;

const SOURCE: &str = include_str!("sources/algorithms.cl");

pub static OPTIMISED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    opencl(
        SOURCE,
        &["-O3", "-mllvm", "-amdgpu-kernarg-preload-count=4"],
    )
});
static UNOPTIMISED: LazyLock<Vec<u8>> = LazyLock::new(|| opencl(SOURCE, &["-O0"]));

pub fn workgroups(count: u32) -> Grid {
    Grid::new([count, 1], 128)
}

/// `needed` is for the optimised code.
#[track_caller]
fn check_both(needed: &[&str], test: impl Test) {
    check(&OPTIMISED, needed, &test);
    check(&UNOPTIMISED, &[], &test);
}

pub fn transposes(gpu: &mut Gpu) -> Verdict {
    let x = Array::new(F32, (0..64 * 96).map(f64::from));
    let y = gpu.output(F32, transposed(&x.values, 96));
    let arguments = [gpu.upload(&x), y.address, 64, 96];
    gpu.launch("transpose", Grid::new([3, 2], 128), &arguments)?;
    gpu.expect(&y)
}

#[test]
fn transpose() {
    check_both(&[], transposes);
}

#[test]
fn prefix_sums() {
    check_both(&[], |gpu: &mut Gpu| {
        let x = Array::random(I32, 256, &mut rng());
        let x = gpu.in_place(
            &x,
            (0..256).map(|at| x.values[at / 128 * 128..=at].iter().sum()),
        );
        gpu.launch("prefix_sums", workgroups(2), &[x.address])?;
        gpu.expect(&x)
    });
}

pub fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

#[test]
fn bitonic_sort() {
    check_both(&[], |gpu: &mut Gpu| {
        let rng = &mut rng();
        let x = Array::new(I64, (0..256).map(|_| (rng.i64(..) >> 24) as f64));
        let x = gpu.in_place(&x, sorted(&x.values));
        gpu.launch("bitonic_sort", workgroups(1), &[x.address])?;
        gpu.expect(&x)
    });
}

#[test]
fn histogram() {
    check_both(&[], |gpu: &mut Gpu| {
        let x = Array::random(I8, 700, &mut rng());
        let count = |bin| {
            x.values
                .iter()
                .filter(|&&x| (x as i32 + 128) / 16 == bin)
                .count() as f64
        };
        let expected = (0..16).map(count).chain(sorted(&x.values).pop());
        let counters = gpu.in_place(&Array::new(I32, [0.; 17]), expected);
        let arguments = [gpu.upload(&x), 700, counters.address];
        gpu.launch("histogram", workgroups(2), &arguments)?;
        gpu.expect(&counters)
    });
}

#[test]
fn medians_in_scratch() {
    check_both(&[], |gpu: &mut Gpu| {
        let x = Array::random(I32, 40 * 9, &mut rng());
        let y = gpu.output(I32, x.rows(9).into_iter().map(|row| sorted(row)[4]));
        let arguments = [gpu.upload(&x), y.address, 9];
        gpu.launch("medians", Grid::new([1, 1], 40), &arguments)?;
        gpu.expect(&y)
    });
}

#[test]
fn flat_pointers() {
    check_both(&["R8"], |gpu: &mut Gpu| {
        let x = Array::random(I32, 128, &mut rng());
        let sum =
            |thread: usize| x.values[thread] + (13_000 + [3, 5, 1][thread % 3] * thread) as f64;
        let x = gpu.in_place(&x, (0..128).map(sum));
        gpu.launch("flat_pointers", workgroups(1), &[x.address])?;
        gpu.expect(&x)
    });
}

#[test]
fn recursion_and_long_division() {
    check_both(&[], |gpu: &mut Gpu| {
        let rng = &mut rng();
        let x = Array::new(
            I64,
            (0..64).map(|_| (rng.i64(-99..99) * 0x1_2345_6789) as f64),
        );
        let expected = x.rows(2).into_iter().flat_map(|pair| {
            let (mut a, mut b, mut depth) = (pair[0] as i64, pair[1] as i64, 0.);
            while b != 0 {
                (a, b, depth) = (b, a % b, depth + 1.);
            }
            [a as f64, depth]
        });
        let y = gpu.output(I64, expected);
        let arguments = [gpu.upload(&x), y.address];
        gpu.launch("euclid", Grid::new([1, 1], 32), &arguments)?;
        gpu.expect(&y)
    });
}

#[test]
fn normalized_rows() {
    check_both(&[], |gpu: &mut Gpu| {
        let x = Array::random(F64, 256, &mut rng());
        let rows = x.rows(128).into_iter();
        let x = gpu.in_place(
            &x,
            rows.flat_map(|row| row.iter().map(|x| x / dot(row, row).sqrt())),
        );
        gpu.launch("normalize_rows", workgroups(2), &[x.address])?;
        gpu.expect(&x)
    });
}

#[test]
fn convolution_of_a_buffer() {
    check_both(&[], |gpu: &mut Gpu| {
        let x = Array::random(F16, 128, &mut rng());
        let sums =
            |at: usize| [[1., 2., 3., 4.], [-0.5; 4]].map(|taps| dot(&taps, &x.values[at..]));
        let y = gpu.output(F16, (0..128).flat_map(sums));
        let arguments = [gpu.upload(&x), y.address, 128];
        gpu.launch("convolve", workgroups(1), &arguments)?;
        gpu.expect(&y)
    });
}

/// 128 records of 13 bytes, and for each the XOR of the integers at its bytes 0 and 8.
pub fn records_and_checksums() -> (Array, Vec<f64>) {
    let records = Array::random(I8, 13 * 128, &mut rng());
    let field = |bytes: &[u8]| i32::from_le_bytes(*bytes.first_chunk().unwrap());
    let checksum = |record: &[u8]| f64::from(field(record) ^ field(&record[8..]));
    let checksums = records.bytes.chunks(13).map(checksum).collect();
    (records, checksums)
}

#[test]
fn unaligned_records() {
    check_both(&["R4"], |gpu: &mut Gpu| {
        let (records, checksums) = records_and_checksums();
        let y = gpu.output(I32, checksums);
        let arguments = [gpu.upload(&records), y.address];
        gpu.launch("packed_records", workgroups(1), &arguments)?;
        gpu.expect(&y)
    });
}
