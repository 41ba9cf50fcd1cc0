//! The kernels of `sources/stepping.cl`, which use what only B0 has.

use std::sync::LazyLock;

use super::compiled::workgroups;
use super::gpu::{Gpu, Verdict};
use super::host::{Array, E2M1, E4M3, E5M2, F16, F32, Format, I32, product, rng};
use super::{Test, check, opencl};
use crate::machine::Grid;

pub static OBJECT: LazyLock<Vec<u8>> =
    LazyLock::new(|| opencl(include_str!("sources/stepping.cl"), &["-O3"]));

/// `formats` are those of A, B and C. The sums are exact even in an f16.
pub fn gemm(kernel: &str, formats: [Format; 3], rows: usize) -> impl Test {
    const K: usize = 384;
    let (rng, elements) = (&mut rng(), [-2., -1.5, -1., -0.5, 0., 0.5, 1., 1.5, 2.]);
    let a = Array::drawn_from(formats[0], rows * K, &elements, rng);
    let b = Array::drawn_from(formats[1], 64 * K, &elements, rng);
    let expected = product(&a.rows(K), &b.rows(K));
    move |gpu: &mut Gpu| {
        let c = gpu.output(formats[2], expected.clone());
        let arguments = [
            gpu.upload(&a),
            gpu.upload(&b),
            c.address,
            formats[0].size(K) as u64 / 16,
        ];
        gpu.launch(kernel, workgroups(1), &arguments)?;
        gpu.expect(&c)
    }
}

#[test]
fn gemm_of_bytes() {
    check(
        &OBJECT,
        &["M3", "M8"],
        gemm("gemm_fp8_bf8", [E4M3, E5M2, F32], 16),
    );
}

#[test]
fn gemm_with_f16_result() {
    check(
        &OBJECT,
        &["M4"],
        gemm("gemm_fp8_to_f16", [E4M3, E4M3, F16], 16),
    );
}

#[test]
fn gemm_with_32_rows() {
    check(
        &OBJECT,
        &["M5", "M8"],
        gemm("gemm_fp4", [E2M1, E2M1, F32], 32),
    );
}

/// UE5M3 has four significant bits, over a range that E4M3 lacks.
#[test]
fn scales_rounded_to_ue5m3() {
    check(&OBJECT, &["C1"], |gpu: &mut Gpu| {
        let rng = &mut rng();
        let x = Array::new(F32, (0..256).map(|_| (30. * rng.f64() - 14.).exp2()));
        let rounded = x.values.iter().map(|x| {
            let step = (x.log2().floor() - 3.).exp2();
            (x / step).round_ties_even() * step
        });
        let x = gpu.in_place(&x, rounded);
        gpu.launch("round_scales", workgroups(1), &[x.address])?;
        gpu.expect(&x)
    });
}

/// Each of a cluster's two workgroups writes `picked` times its own number.
fn multicasts(gpu: &mut Gpu, kernel: &str, x: &Array, picked: &[f64]) -> Verdict {
    let y = gpu.output(
        I32,
        [1., 2.]
            .into_iter()
            .flat_map(|factor| picked.iter().map(move |x| factor * x)),
    );
    let arguments = [gpu.upload(x), y.address];
    gpu.launch(
        kernel,
        Grid {
            cluster: Some(2),
            ..workgroups(1)
        },
        &arguments,
    )?;
    gpu.expect(&y)
}

pub fn shares_a_table(gpu: &mut Gpu) -> Verdict {
    let table = Array::random(I32, 512, &mut rng());
    let backwards: Vec<_> = table.values.rchunks(4).flatten().copied().collect();
    multicasts(gpu, "shared_table", &table, &backwards)
}

pub fn shares_a_tile(gpu: &mut Gpu) -> Verdict {
    let matrix = Array::random(I32, 16 * 20, &mut rng());
    let backwards: Vec<_> = (0..128)
        .rev()
        .map(|at| matrix.values[at / 8 * 20 + at % 8])
        .collect();
    multicasts(gpu, "shared_tile", &matrix, &backwards)
}

#[test]
fn asynchronous_multicast() {
    check(&OBJECT, &["R2"], shares_a_table);
}

#[test]
fn tensor_multicast() {
    check(&OBJECT, &["R6"], shares_a_tile);
}
