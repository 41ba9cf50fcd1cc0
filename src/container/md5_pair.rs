//! The MD5 of two buffers at once.
//!
//! A rewritten bundle is hashed before and after, and with the `md-5` crate that is half of all the
//! time spent on a large library. Each step of MD5 waits for the last, so a core has room to run a
//! second sum in the gaps. The crate takes over where the shorter buffer ends.

use md5::block_api::compress;

type Md5Block = [u8; 64];
type Md5State = [u32; 4];

const START: Md5State = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];

/// The table T of RFC 1321.
#[rustfmt::skip]
static SINES: [u32; 64] = [
    0xd76a_a478, 0xe8c7_b756, 0x2420_70db, 0xc1bd_ceee,
    0xf57c_0faf, 0x4787_c62a, 0xa830_4613, 0xfd46_9501,
    0x6980_98d8, 0x8b44_f7af, 0xffff_5bb1, 0x895c_d7be,
    0x6b90_1122, 0xfd98_7193, 0xa679_438e, 0x49b4_0821,
    0xf61e_2562, 0xc040_b340, 0x265e_5a51, 0xe9b6_c7aa,
    0xd62f_105d, 0x0244_1453, 0xd8a1_e681, 0xe7d3_fbc8,
    0x21e1_cde6, 0xc337_07d6, 0xf4d5_0d87, 0x455a_14ed,
    0xa9e3_e905, 0xfcef_a3f8, 0x676f_02d9, 0x8d2a_4c8a,
    0xfffa_3942, 0x8771_f681, 0x6d9d_6122, 0xfde5_380c,
    0xa4be_ea44, 0x4bde_cfa9, 0xf6bb_4b60, 0xbebf_bc70,
    0x289b_7ec6, 0xeaa1_27fa, 0xd4ef_3085, 0x0488_1d05,
    0xd9d4_d039, 0xe6db_99e5, 0x1fa2_7cf8, 0xc4ac_5665,
    0xf429_2244, 0x432a_ff97, 0xab94_23a7, 0xfc93_a039,
    0x655b_59c3, 0x8f0c_cc92, 0xffef_f47d, 0x8584_5dd1,
    0x6fa8_7e4f, 0xfe2c_e6e0, 0xa301_4314, 0x4e08_11a1,
    0xf753_7e82, 0xbd3a_f235, 0x2ad7_d2bb, 0xeb86_d391,
];

pub(super) fn md5_pair(buffers: [&[u8]; 2]) -> [[u8; 16]; 2] {
    let [first, second] = buffers.map(|buffer| buffer.as_chunks::<64>().0);
    let (mut states, sines) = ([START; 2], &SINES);
    for (first, second) in first.iter().zip(second) {
        compress_pair(&mut states, [first, second], sines);
    }
    let done = first.len().min(second.len());
    [0, 1].map(|index| finish(states[index], buffers[index], done))
}

fn compress_pair(states: &mut [Md5State; 2], blocks: [&Md5Block; 2], sines: &[u32; 64]) {
    let mut sums = *states;
    round::<0>(&mut sums, blocks, sines);
    round::<1>(&mut sums, blocks, sines);
    round::<2>(&mut sums, blocks, sines);
    round::<3>(&mut sums, blocks, sines);
    for (state, sum) in states
        .as_flattened_mut()
        .iter_mut()
        .zip(sums.as_flattened())
    {
        *state = state.wrapping_add(*sum);
    }
}

/// Inlined, the rounds run out of registers and take a sixth longer.
#[inline(never)]
fn round<const ROUND: usize>(
    states: &mut [Md5State; 2],
    blocks: [&Md5Block; 2],
    sines: &[u32; 64],
) {
    let (stride, skew, turns) = [
        (1, 0, [7, 12, 17, 22]),
        (5, 1, [5, 9, 14, 20]),
        (3, 5, [4, 11, 16, 23]),
        (7, 0, [6, 10, 15, 21]),
    ][ROUND];
    let mix = |b: u32, c: u32, d: u32| match ROUND {
        0 => d ^ (b & (c ^ d)),
        1 => (c & !d).wrapping_add(b & d),
        2 => b ^ (c ^ d),
        _ => c ^ (b | !d),
    };
    let [mut first, mut second] = *states;
    // Written out by a macro, so that every index and rotation is a constant.
    macro_rules! steps {
        ($($step:literal)*) => {$(
            let advance = |[a, b, c, d]: Md5State, block: &Md5Block| {
                let word = u32::from_le_bytes(block.as_chunks().0[($step * stride + skew) % 16]);
                let ready = a.wrapping_add(word).wrapping_add(sines[16 * ROUND + $step]);
                let turned = ready.wrapping_add(mix(b, c, d)).rotate_left(turns[$step % 4]);
                [d, turned.wrapping_add(b), b, c]
            };
            (first, second) = (advance(first, blocks[0]), advance(second, blocks[1]));
        )*};
    }
    steps!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    *states = [first, second];
}

/// The digest of `buffer`, given the state after its first `done` blocks.
fn finish(mut state: Md5State, buffer: &[u8], done: usize) -> [u8; 16] {
    let (blocks, rest) = buffer.as_chunks();
    compress(&mut state, &blocks[done..]);
    let mut tail = [rest, &[0x80]].concat();
    tail.resize((tail.len() + 8).next_multiple_of(64) - 8, 0);
    tail.extend((buffer.len() as u64 * 8).to_le_bytes());
    compress(&mut state, tail.as_chunks().0);
    std::array::from_fn(|byte| state[byte / 4].to_le_bytes()[byte % 4])
}

#[cfg(test)]
mod tests {
    use md5::{Digest, Md5};

    #[test]
    fn both_sums_equal_the_crates() {
        let mut random = fastrand::Rng::with_seed(5);
        for size in 0..300 {
            let buffers = [size, random.usize(..600)]
                .map(|size| (0..size).map(|_| random.u8(..)).collect::<Vec<_>>());
            let expected = buffers.each_ref().map(|b| <[u8; 16]>::from(Md5::digest(b)));
            assert_eq!(super::md5_pair([&buffers[0], &buffers[1]]), expected);
        }
    }
}
