//! Kernels from published wheels, all with two-address LDS accesses.

use super::compiled::sorted;
use super::gpu::Gpu;
use super::host::{Array, F32, F64, Format, I32, I64, rng};
use super::{Test, check, corpus_object};
use crate::machine::Grid;

const DIMENSIONS: usize = 3;

/// With integer coordinates, so that distances are exact.
fn points(format: Format, count: usize, rng: &mut fastrand::Rng) -> Array {
    Array::new(
        format,
        (0..count * DIMENSIONS).map(|_| rng.i32(-1000..1000).into()),
    )
}

fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

fn indices(indices: impl IntoIterator<Item = usize>) -> Array {
    Array::new(I64, indices.into_iter().map(|index| index as f64))
}

/// Farthest-point sampling: each sample is the point that lies farthest from the earlier ones.
fn farthest_points(kernel: &str, format: Format) -> impl Test {
    const SAMPLES: usize = 5;
    let (bounds, starts) = ([0, 300, 500], [7, 11]);
    let cloud = points(format, bounds[2], &mut rng());
    let (rows, mut expected) = (cloud.rows(DIMENSIONS), Vec::new());
    for batch in 0..2 {
        let mut samples = vec![bounds[batch] + starts[batch]];
        while samples.len() < SAMPLES {
            let distance = |point: &usize| {
                samples
                    .iter()
                    .map(|&sample| squared_distance(rows[sample], rows[*point]) as u64)
                    .min()
            };
            samples.push(
                (bounds[batch]..bounds[batch + 1])
                    .max_by_key(distance)
                    .unwrap(),
            );
        }
        expected.extend(samples.into_iter().map(|sample| sample as f64));
    }
    move |gpu: &mut Gpu| {
        let distances = Array::new(format, vec![1e38; bounds[2]]);
        let inputs = [
            &cloud,
            &indices(bounds),
            &indices([0, SAMPLES, 2 * SAMPLES]),
            &indices(starts),
            &distances,
        ];
        let inputs = inputs.map(|array| gpu.upload(array));
        let out = gpu.output(I64, expected.clone());
        gpu.launch(
            kernel,
            Grid::new([2, 1], 256),
            &[&inputs[..], &[out.address, DIMENSIONS as u64]].concat(),
        )?;
        gpu.expect(&out)
    }
}

/// For each point of x, the nearest point of y in the same batch.
pub fn nearest_points(kernel: &str, format: Format) -> impl Test {
    let (x_bounds, y_bounds, rng) = ([0, 2, 3], [0, 1200, 1900], &mut rng());
    let (x, y) = (
        points(format, x_bounds[2], rng),
        points(format, y_bounds[2], rng),
    );
    let (queries, candidates) = (x.rows(DIMENSIONS), y.rows(DIMENSIONS));
    let nearest = |query: usize| {
        let batch = usize::from(query >= x_bounds[1]);
        let distance = |point: &usize| squared_distance(queries[query], candidates[*point]) as u64;
        (y_bounds[batch]..y_bounds[batch + 1])
            .min_by_key(distance)
            .unwrap() as f64
    };
    let expected: Vec<_> = (0..x_bounds[2]).map(nearest).collect();
    move |gpu: &mut Gpu| {
        let inputs =
            [&x, &y, &indices(x_bounds), &indices(y_bounds)].map(|array| gpu.upload(array));
        let out = gpu.output(I64, expected.clone());
        let arguments = [&inputs[..], &[out.address, 2, DIMENSIONS as u64]].concat();
        gpu.launch(kernel, Grid::new([x_bounds[2] as u32, 1], 1024), &arguments)?;
        gpu.expect(&out)
    }
}

/// The `k` largest of each row, in order, and where they were.
fn top_k(k: usize) -> impl Test {
    const LENGTH: usize = 2560;
    let kernel = format!("_ZN15stream_executor4rocm3RunILm{k}EfjEEvPT0_iS3_Pji");
    let mut values: Vec<_> = (0..2 * LENGTH).map(|index| index as f64 - 1000.).collect();
    rng().shuffle(&mut values);
    let data = Array::new(F32, values);
    let mut best = Vec::new();
    for row in data.rows(LENGTH) {
        let mut row: Vec<_> = row.iter().copied().zip(0_u32..).collect();
        row.sort_by(|a, b| b.0.total_cmp(&a.0));
        best.extend_from_slice(&row[..k]);
    }
    move |gpu: &mut Gpu| {
        let values = gpu.output(F32, best.iter().map(|(value, _)| *value));
        let places = gpu.output(I32, best.iter().map(|(_, place)| f64::from(*place)));
        let arguments = [
            gpu.upload(&data),
            LENGTH as u64,
            values.address,
            places.address,
            k as u64,
        ];
        gpu.launch(&kernel, Grid::new([2, 1], 128), &arguments)?;
        gpu.expect(&values)?;
        gpu.expect(&places)
    }
}

pub const NEAREST_F32: &str = "_Z14nearest_kernelIfEvPKT_S2_PKlS4_Plll";

pub fn torch_cluster(name: &str) -> Vec<u8> {
    corpus_object("torch-cluster-rocm", name)
}

#[test]
#[ignore = "needs the corpus"]
fn torch_cluster_farthest_points() {
    let object = torch_cluster("fps_cuda.00.co");
    check(
        &object,
        &[],
        farthest_points("_Z10fps_kernelIfEvPKT_PKlS4_S4_PS0_Pll", F32),
    );
    check(
        &object,
        &[],
        farthest_points("_Z10fps_kernelIdEvPKT_PKlS4_S4_PS0_Pll", F64),
    );
}

#[test]
#[ignore = "needs the corpus"]
fn torch_cluster_nearest_points() {
    let object = torch_cluster("nearest_cuda.00.co");
    check(&object, &[], nearest_points(NEAREST_F32, F32));
    check(
        &object,
        &[],
        nearest_points("_Z14nearest_kernelIdEvPKT_S2_PKlS4_Plll", F64),
    );
}

#[test]
#[ignore = "needs the corpus"]
fn xla_top_k() {
    let object = corpus_object("jax-rocm7-pjrt", "xla_rocm_plugin.44.co");
    for k in [2, 4, 8] {
        check(&object, &[], top_k(k));
    }
}

/// Each workgroup sorts 1,024 keys, and the last one what is left.
#[test]
#[ignore = "needs the corpus"]
fn rocprim_radix_sort() {
    const KERNEL: &str = "_ZN7rocprim17ROCPRIM_400500_NS6detail17trampoline_kernelINS0_13kernel_\
        configILj256ELj4ELj4294967295EEENS1_37radix_sort_block_sort_config_selectorIiNS0_10empty_\
        typeEEEZNS1_21radix_sort_block_sortIS4_Lb0EPKiPiPS6_SC_NS0_19identity_decomposerEEE10hip\
        Error_tT1_T2_T3_T4_jRjT5_jjP12ihipStream_tbEUlT_E_NS1_11comp_targetILNS1_3genE0ELNS1_11\
        target_archE4294967295ELNS1_3gpuE0ELNS1_3repE0EEENS1_44radix_sort_block_sort_config_static_\
        selectorELNS0_4arch9wavefront6targetE0EEEvSF_";
    let object = corpus_object("jax-rocm7-pjrt", "xla_rocm_plugin.12.co");
    check(&object, &[], |gpu: &mut Gpu| {
        let (rng, count, bits) = (&mut rng(), 1700, 32);
        let keys = Array::new(I32, (0..count).map(|_| rng.i32(..).into()));
        let out = gpu.output(I32, keys.values.chunks(1024).flat_map(sorted));
        // One structure: keys and values, in and out; the count; the first bit and how many.
        let arguments = [gpu.upload(&keys), out.address, 0, 0, count, bits << 32];
        gpu.launch(KERNEL, Grid::new([2, 1], 256), &arguments)?;
        gpu.expect(&out)
    });
}
