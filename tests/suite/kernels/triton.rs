//! The corpus's Triton and Gluon kernels; `tools/corpus/triton_kernels.py` is their source.

use fastrand::Rng;

use super::gpu::{Gpu, Verdict};
use super::host::{
    Array, BF16, E2M1, E4M3, E5M2, F16, F32, Format, I8, I32, dot, product, rng, transposed,
};
use super::{Test, check, corpus_object};
use crate::machine::Grid;

pub fn object(name: &str) -> Vec<u8> {
    corpus_object("triton39", &format!("{name}.hsaco"))
}

/// Triton's kernels take two more pointers, to scratch memory that these do not use.
fn launch(gpu: &mut Gpu, kernel: &str, grid: Grid, pointers: &[u64], numbers: &[usize]) -> Verdict {
    let numbers = numbers.iter().map(|&number| number as u64);
    let arguments: Vec<_> = pointers
        .iter()
        .copied()
        .chain(numbers)
        .chain([0, 0])
        .collect();
    gpu.launch(kernel, grid, &arguments)
}

/// As many workgroups as cover the sizes with square tiles.
fn tiles(sizes: [usize; 2], tile: usize, threads: u32) -> Grid {
    Grid::new(sizes.map(|size| size.div_ceil(tile) as u32), threads)
}

/// `formats` are those of A, B and C. K takes the pipelined loop round more than once.
pub fn gemm(formats: [Format; 3], [m, n, k]: [usize; 3], tile: usize, threads: u32) -> impl Test {
    let rng = &mut rng();
    let (a, b) = (
        Array::random(formats[0], m * k, rng),
        Array::random(formats[1], n * k, rng),
    );
    let limit = if formats[2] == E4M3 {
        448.
    } else {
        f64::INFINITY
    };
    let expected = product(&a.rows(k), &b.rows(k));
    move |gpu: &mut Gpu| {
        let c = gpu.output(
            formats[2],
            expected.iter().map(|sum| sum.clamp(-limit, limit)),
        );
        let pointers = [gpu.upload(&a), gpu.upload(&b), c.address];
        launch(
            gpu,
            "gemm",
            tiles([m, n], tile, threads),
            &pointers,
            &[m, n, k],
        )?;
        gpu.expect(&c)
    }
}

/// Its tensor loads and stores cut the tiles off at the edges of the matrices.
pub fn tensor_gemm([input, result]: [Format; 2], [m, n, k]: [usize; 3], tile: usize) -> impl Test {
    let rng = &mut rng();
    let (a, b) = (
        Array::random(input, m * k, rng),
        Array::random(input, k * n, rng),
    );
    let columns = transposed(&b.values, n);
    let expected = product(&a.rows(k), &columns.chunks(k).collect::<Vec<_>>());
    move |gpu: &mut Gpu| {
        let c = gpu.output(result, expected.clone());
        let pointers = [gpu.upload(&a), gpu.upload(&b), c.address];
        launch(
            gpu,
            "gemm_descriptors",
            tiles([m, n], tile, 128),
            &pointers,
            &[m, n, k],
        )?;
        gpu.expect(&c)
    }
}

/// The K of GEMMs with scales. Each row of small floats or scales has K bytes, whatever it needs.
const K: usize = 768;

/// Elements, their scales, and the rows that the two stand for. Blocks of 32 have E8M0 scales, and
/// blocks of 16 have E4M3 scales.
fn scaled_rows(
    format: Format,
    block: usize,
    count: usize,
    rng: &mut Rng,
) -> (Array, Array, Vec<Vec<f64>>) {
    let length = 8 * K / format.bits();
    let elements = Array::random(format, count * length, rng);
    let scales = match block {
        32 => Array::drawn_from(I8, count * K, &[125., 126., 127.], rng),
        _ => Array::drawn_from(E4M3, count * K, &[0.5, 0.75, 1., 1.5], rng),
    };
    let factor = |scale: f64| {
        if block == 32 {
            (scale - 127.).exp2()
        } else {
            scale
        }
    };
    let scaled = |(row, scales): (&[f64], &[f64])| {
        (0..K).map(|k| row[k] * factor(scales[k / block])).collect()
    };
    let rows = elements
        .rows(length)
        .into_iter()
        .zip(scales.rows(K))
        .map(scaled)
        .collect();
    (elements, scales, rows)
}

fn microscaled_gemm(formats: [Format; 2], block: usize, tile: usize) -> impl Test {
    let rng = &mut rng();
    let [(a, a_scales, rows), (b, b_scales, columns)] =
        formats.map(|format| scaled_rows(format, block, tile, rng));
    let expected = product(&rows, &columns);
    move |gpu: &mut Gpu| {
        let c = gpu.output(BF16, expected.clone());
        let inputs = [&a, &b, &a_scales, &b_scales].map(|array| gpu.upload(array));
        let pointers = [&inputs[..], &[c.address]].concat();
        launch(
            gpu,
            "gemm_microscaled",
            Grid::new([1, 1], 128),
            &pointers,
            &[tile, K],
        )?;
        gpu.expect(&c)
    }
}

/// It widens its MXFP8 weights to bf16 with scaled conversions.
fn gemm_with_scaled_weights(gpu: &mut Gpu) -> Verdict {
    let (rng, size) = (&mut rng(), 64);
    let a = Array::random(BF16, size * K, rng);
    let (b, scales, columns) = scaled_rows(E4M3, 32, size, rng);
    let c = gpu.output(BF16, product(&a.rows(K), &columns));
    let pointers = [
        gpu.upload(&a),
        gpu.upload(&b),
        gpu.upload(&scales),
        c.address,
    ];
    launch(
        gpu,
        "gemm_scaled_weights",
        Grid::new([1, 1], 128),
        &pointers,
        &[size, K],
    )?;
    gpu.expect(&c)
}

/// The scores are small integers, so the weights are powers of two, which every format holds.
fn attention(format: Format, length: usize, tile: usize, is_causal: bool) -> impl Test {
    const D: usize = 128;
    const SCALE: f32 = 0.5;
    let rng = &mut rng();
    let sparse = |one: f64| [0., 0., 0., 0., 0., 0., 0., 0., 0., 0., one, -one];
    let [q, k] = [2., 1.].map(|one| Array::drawn_from(format, length * D, &sparse(one), rng));
    let v = Array::random(format, length * D, rng);
    let (keys, columns) = (k.rows(D), transposed(&v.values, D));
    let mut expected = Vec::new();
    for (row, query) in q.rows(D).into_iter().enumerate() {
        let seen = &keys[..if is_causal { row + 1 } else { length }];
        let weights: Vec<_> = seen
            .iter()
            .map(|key| (dot(query, key) * f64::from(SCALE)).exp2())
            .collect();
        let mass: f64 = weights.iter().sum();
        expected.extend(
            columns
                .chunks(length)
                .map(|column| dot(&weights, column) / mass),
        );
    }
    // E4M3 loses the weights below 2^-9.
    let slack = if format == E4M3 { 0.05 } else { 1e-4 };
    move |gpu: &mut Gpu| {
        let o = gpu.output(BF16, expected.clone());
        let pointers = [gpu.upload(&q), gpu.upload(&k), gpu.upload(&v), o.address];
        let numbers = [length, SCALE.to_bits() as usize];
        launch(
            gpu,
            "attention",
            tiles([length, 1], tile, 128),
            &pointers,
            &numbers,
        )?;
        gpu.expect_within(&o, slack)
    }
}

pub fn transpose(gpu: &mut Gpu) -> Verdict {
    let (rows, columns) = (128, 192);
    let x = Array::new(F32, (0..rows * columns).map(|index| index as f64));
    let y = gpu.output(F32, transposed(&x.values, columns));
    let pointers = [gpu.upload(&x), y.address];
    launch(
        gpu,
        "transpose",
        tiles([rows, columns], 64, 128),
        &pointers,
        &[rows, columns],
    )?;
    gpu.expect(&y)
}

fn scaled_sum(gpu: &mut Gpu) -> Verdict {
    let (rng, count, alpha) = (&mut rng(), 1520, 2.5_f32);
    let [x, y] = [(); 2].map(|()| Array::random(F32, count, rng));
    let sums = x
        .values
        .iter()
        .zip(&y.values)
        .map(|(x, y)| f64::from(alpha) * x + y);
    let y = gpu.in_place(&y, sums);
    let pointers = [gpu.upload(&x), y.address];
    launch(
        gpu,
        "axpy",
        Grid::new([2, 1], 128),
        &pointers,
        &[count, alpha.to_bits() as usize],
    )?;
    gpu.expect(&y)
}

fn softmax(gpu: &mut Gpu) -> Verdict {
    let columns = 3008;
    let x = Array::random(BF16, 2 * columns, &mut rng());
    let expected = x.rows(columns).into_iter().flat_map(|row| {
        let mass: f64 = row.iter().map(|x| x.exp()).sum();
        row.iter().map(move |x| x.exp() / mass)
    });
    let y = gpu.output(BF16, expected);
    let pointers = [gpu.upload(&x), y.address];
    launch(
        gpu,
        "row_softmax",
        Grid::new([2, 1], 256),
        &pointers,
        &[columns],
    )?;
    gpu.expect_within(&y, 1e-8)
}

fn quantize(gpu: &mut Gpu) -> Verdict {
    let (rng, columns) = (&mut rng(), 1504);
    let x = Array::new(
        BF16,
        (0..2 * columns).map(|index| (rng.f64() - 0.5) * (3 + index / columns) as f64),
    );
    let scale = |row: &[f64]| row.iter().fold(0., |most, x| x.abs().max(most)) / 448.;
    let rows = x.rows(columns);
    let scales = gpu.output(F32, rows.iter().map(|row| scale(row)));
    let quantized = rows.iter().flat_map(|row| {
        std::iter::repeat(scale(row))
            .zip(*row)
            .map(|(scale, x)| x / scale)
    });
    let q = gpu.output(E4M3, quantized);
    let pointers = [gpu.upload(&x), q.address, scales.address];
    launch(
        gpu,
        "quantize_rows",
        Grid::new([2, 1], 128),
        &pointers,
        &[columns],
    )?;
    gpu.expect(&scales)?;
    gpu.expect_within(&q, 1e-4)
}

fn one_cluster(workgroups: u32) -> Grid {
    Grid {
        cluster: (workgroups > 1).then_some(workgroups),
        ..Grid::new([1, 1], 128)
    }
}

fn multicast(kernel: &str, factor: f64, workgroups: u32) -> impl Test {
    move |gpu: &mut Gpu| {
        let x = Array::random(F16, 64 * 64, &mut rng());
        let y = gpu.output(F16, x.values.iter().map(|x| factor * x));
        let pointers = [gpu.upload(&x), y.address];
        launch(gpu, kernel, one_cluster(workgroups), &pointers, &[64])?;
        gpu.expect(&y)
    }
}

fn sum_of_tiles(workgroups: u32) -> impl Test {
    move |gpu: &mut Gpu| {
        let (rows, columns) = (192, 80);
        let x = Array::random(F16, rows * columns, &mut rng());
        let sum = |at: usize| {
            x.values[at / 64 * columns + at % 64..]
                .iter()
                .step_by(64 * columns)
                .sum()
        };
        let y = gpu.output(F32, (0..64 * 64).map(sum));
        let pointers = [gpu.upload(&x), y.address];
        launch(
            gpu,
            "tdm_column_sum",
            one_cluster(workgroups),
            &pointers,
            &[rows, columns],
        )?;
        gpu.expect(&y)
    }
}

/// Each row: an object of the corpus, the rules that it needs, and its test.
macro_rules! kernels {
    ($($name:ident: $needed:expr, $test:expr;)*) => {$(
        #[test]
        #[ignore = "needs the corpus"]
        fn $name() {
            check(&object(stringify!($name)), &$needed, $test);
        }
    )*};
}

kernels! {
    gemm_f32: [], gemm([F32; 3], [80, 64, 96], 64, 128);
    gemm_f16: [], gemm([F16; 3], [128, 144, 192], 128, 128);
    gemm_bf16_256: [], gemm([BF16; 3], [256, 240, 192], 256, 128);
    gemm_i8: [], gemm([I8, I8, I32], [112, 128, 384], 128, 128);
    gemm_e4m3_k64: ["M8"], gemm([E4M3, E4M3, BF16], [80, 128, 256], 64, 128);
    gemm_e4m3_k128: ["M3", "M8"], gemm([E4M3, E4M3, BF16], [128, 128, 384], 128, 256);
    gemm_e4m3_e5m2_256: ["M3", "M8"], gemm([E4M3, E5M2, E4M3], [256, 256, 384], 256, 128);
    gemm_tdm_f16: [], tensor_gemm([F16; 2], [144, 112, 208], 128);
    gemm_tdm_e4m3_256: ["M3", "M8"], tensor_gemm([E4M3, BF16], [240, 256, 400], 256);
    gemm_mxfp4: ["M1", "M8"], microscaled_gemm([E2M1; 2], 32, 128);
    gemm_mxfp8: ["M1", "M8"], microscaled_gemm([E4M3; 2], 32, 128);
    gemm_mxfp8_mxfp4_256: ["M1", "M8"], microscaled_gemm([E4M3, E2M1], 32, 256);
    gemm_nvfp4: ["M1", "M8"], microscaled_gemm([E2M1; 2], 16, 128);
    gemm_bf16_mxfp8: ["C2"], gemm_with_scaled_weights;
    attention_f16: [], attention(F16, 192, 64, false);
    attention_bf16_causal: [], attention(BF16, 256, 256, true);
    attention_e4m3_causal: ["M3", "M8"], attention(E4M3, 384, 128, true);
    transpose_f32: [], transpose;
    softmax_4096: [], softmax;
    quantize_e4m3: [], quantize;
    gluon_load_cluster2: ["R2"], multicast("multicast_load", 2., 2);
    gluon_load_cluster4: ["R2"], multicast("multicast_load", 2., 4);
    gluon_lds_cluster2: ["R2"], multicast("multicast_to_lds", 1., 2);
    gluon_lds_cluster4: ["R2"], multicast("multicast_to_lds", 1., 4);
    gluon_tdm_single: [], sum_of_tiles(1);
    gluon_tdm_cluster2: ["R6"], sum_of_tiles(2);
    gluon_tdm_cluster4: ["R6"], sum_of_tiles(4);
    axpy: [], scaled_sum;
}
