"""Small Triton kernels over every format that dot, dot_scaled and casts take.

Usage: triton_sweep.py OUTPUT_DIR ARCH. The kernels are compiled, never run.
"""

# Triton's decorators have no types.
# mypy: allow-untyped-decorators

from itertools import product

import triton
import triton.language as tl
from triton.experimental.gluon import language as gl
from triton_kernels import (
    emit,
    gemm,
    gemm_descriptors,
    gemm_microscaled,
    gemm_scaled_weights,
    multicast_load,
    multicast_to_lds,
    tdm_column_sum,
)

SIZES = "i32 i32 i32"
FP8 = ["fp8e4nv", "fp8e5"]
MICROSCALED = ["e4m3", "e5m2", "e2m1"]


@triton.jit
def cast(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n).to(y.dtype.element_ty), i < n)


@triton.jit
def gemm_scaled_activations(
    a: tl.tensor,
    sa: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    K: tl.tensor,
    T: tl.constexpr,
    TK: tl.constexpr,
    FA: tl.constexpr,
    FB: tl.constexpr,
) -> None:
    PA: tl.constexpr = 2 if FA == "e2m1" else 1
    rows = tl.arange(0, T)
    total = tl.zeros((T, T), tl.float32)
    for step in range(K // TK):
        ka = step * (TK // PA) + tl.arange(0, TK // PA)
        ks = step * (TK // 32) + tl.arange(0, TK // 32)
        kb = step * TK + tl.arange(0, TK)
        total = tl.dot_scaled(
            tl.load(a + rows[:, None] * K + ka[None, :]),
            tl.load(sa + rows[:, None] * K + ks[None, :]),
            FA,
            tl.load(b + rows[None, :] * K + kb[:, None]),
            None,
            FB,
            total,
        )
    tl.store(c + rows[:, None] * T + rows[None, :], total)


def dots() -> None:
    forms = [(t, t, "fp32") for t in ("fp16", "bf16", "fp32")]
    forms += [("fp16", "fp16", "fp16"), ("fp64", "fp64", "fp64"), ("i8", "i8", "i32")]
    forms += product(FP8, FP8, ["fp32", "fp16"])
    accumulators = {"fp16": tl.float16, "fp32": tl.float32, "fp64": tl.float64, "i32": tl.int32}
    for a, b, c in forms:
        depths = (16, 32) if a in ("fp32", "fp64") else (64, 128)
        for tile, depth in zip((16, 32), depths, strict=True):
            emit(
                f"dot_{a}_{b}_{c}_{tile}x{depth}",
                gemm,
                f"*{a} *{b} *{c} {SIZES}",
                TM=tile,
                TN=tile,
                TK=depth,
                ACC=accumulators[c],
            )


def scaled_dots() -> None:
    forms = [(a, b, "u8", 32) for a, b in product(MICROSCALED, MICROSCALED)]
    forms.append(("e2m1", "e2m1", "fp8e4nv", 16))
    for (a, b, scale, group), tile in product(forms, (32, 64)):
        emit(
            f"scaled_{a}_{b}_blocks{group}_{tile}",
            gemm_microscaled,
            f"*u8 *u8 *{scale} *{scale} *bf16 i32 i32",
            T=tile,
            TK=128,
            FA=a,
            FB=b,
            GROUP=group,
        )
    for wide, narrow in product(("bf16", "fp16"), MICROSCALED):
        for rows, columns, depth, warps in (16, 32, 64, 1), (64, 64, 128, 4):
            emit(
                f"scaled_{wide}_{narrow}_{rows}x{columns}",
                gemm_scaled_weights,
                f"*{wide} *u8 *u8 *{wide} i32 i32",
                {"num_warps": warps},
                TM=rows,
                TN=columns,
                TK=depth,
                FA=wide,
                FB=narrow,
            )
        emit(
            f"scaled_{narrow}_{wide}",
            gemm_scaled_activations,
            f"*u8 *u8 *{wide} *fp32 i32",
            T=32,
            TK=128,
            FA=narrow,
            FB=wide,
        )
    # This one takes VGPRs from several banks.
    emit(
        "scaled_bf16_e4m3_128x128",
        gemm_scaled_weights,
        "*bf16 *u8 *u8 *bf16 i32 i32",
        {"num_warps": 2},
        TM=128,
        TN=128,
        TK=128,
        FA="bf16",
        FB="e4m3",
    )


def casts() -> None:
    pairs = list(product(("fp32", "fp16", "bf16"), FP8))
    pairs += [("fp32", "fp16"), ("fp32", "bf16"), ("fp64", "fp32"), ("fp32", "i8")]
    for pair in pairs:
        for source, result in pair, pair[::-1]:
            emit(f"cast_{source}_{result}", cast, f"*{source} *{result} i32", BLOCK=1024)


def descriptors() -> None:
    for t, (tile, stages) in product(("fp16", "bf16", *FP8), ((32, 1), (64, 3))):
        emit(
            f"descriptors_{t}_{tile}",
            gemm_descriptors,
            f"*{t} *{t} *bf16 {SIZES}",
            {"num_stages": stages},
            TM=tile,
            TN=tile,
            TK=128 if t in FP8 else 64,
        )


def clusters() -> None:
    # A zero basis makes two workgroups of a cluster read the same data.
    for t, bases in product(("fp16", "fp32"), ([[0, 0]], [[0, 0], [1, 0]], [[0, 0]] * 3)):
        options = {"num_ctas": 2 ** len(bases)}
        name = f"cluster{options['num_ctas']}_{t}"
        layout = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0], bases)
        shared = gl.SwizzledSharedLayout(1, 1, 1, [1, 0], bases)
        emit(f"{name}_load", multicast_load, f"*{t} *{t} i32", options, LAYOUT=layout)
        for suffix, kernel, arguments in [
            ("lds", multicast_to_lds, f"*{t} *{t} i32"),
            ("tdm", tdm_column_sum, f"*{t} *fp32 i32 i32"),
        ]:
            emit(f"{name}_{suffix}", kernel, arguments, options, LAYOUT=layout, SHARED=shared)


if __name__ == "__main__":
    for family in dots, scaled_dots, casts, descriptors, clusters:
        family()
