"""Triton and Gluon kernels of the kinds ML libraries ship, compiled with no GPU.

Usage: triton_kernels.py OUTPUT_DIR ARCH. The kernels are compiled, never run.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource


@triton.jit
def axpy(x: tl.tensor, y: tl.tensor, n: tl.tensor, alpha: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, alpha * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def row_softmax(x: tl.tensor, y: tl.tensor, cols: tl.tensor, BLOCK: tl.constexpr) -> None:
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + c
    v = tl.load(x + at, c < cols, float("-inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v))
    tl.store(y + at, e / tl.sum(e), c < cols)


@triton.jit
def quantize_rows(
    x: tl.tensor, q: tl.tensor, scales: tl.tensor, cols: tl.tensor, BLOCK: tl.constexpr
) -> None:
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + c
    v = tl.load(x + at, c < cols, 0.0).to(tl.float32)
    scale = tl.max(tl.abs(v)) / 448.0
    tl.store(scales + tl.program_id(0), scale)
    tl.store(q + at, (v / scale).to(q.dtype.element_ty), c < cols)


@triton.jit
def transpose(
    x: tl.tensor, y: tl.tensor, rows: tl.tensor, cols: tl.tensor, T: tl.constexpr
) -> None:
    r = tl.program_id(0) * T + tl.arange(0, T)
    c = tl.program_id(1) * T + tl.arange(0, T)
    tl.store(
        y + c[:, None] * rows + r[None, :], tl.trans(tl.load(x + r[:, None] * cols + c[None, :]))
    )


@triton.jit
def gemm(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
    ACC: tl.constexpr,
) -> None:
    m = tl.program_id(0) * TM + tl.arange(0, TM)
    n = tl.program_id(1) * TN + tl.arange(0, TN)
    total = tl.zeros((TM, TN), ACC)
    for start in range(0, K, TK):
        k = start + tl.arange(0, TK)
        left = tl.load(a + m[:, None] * K + k[None, :], m[:, None] < M)
        right = tl.load(b + n[None, :] * K + k[:, None], n[None, :] < N)
        total = tl.dot(left, right, total, out_dtype=ACC)
    tl.store(
        c + m[:, None] * N + n[None, :],
        total.to(c.dtype.element_ty),
        (m[:, None] < M) & (n[None, :] < N),
    )


@triton.jit
def gemm_descriptors(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
) -> None:
    da = tl.make_tensor_descriptor(a, [M, K], [K, 1], [TM, TK])
    db = tl.make_tensor_descriptor(b, [K, N], [N, 1], [TK, TN])
    dc = tl.make_tensor_descriptor(c, [M, N], [N, 1], [TM, TN])
    m, n = tl.program_id(0) * TM, tl.program_id(1) * TN
    total = tl.zeros((TM, TN), tl.float32)
    for k in range(0, K, TK):
        total = tl.dot(da.load([m, k]), db.load([k, n]), total)
    dc.store([m, n], total.to(c.dtype.element_ty))


@triton.jit
def gemm_microscaled(
    a: tl.tensor,
    b: tl.tensor,
    sa: tl.tensor,
    sb: tl.tensor,
    c: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    T: tl.constexpr,
    TK: tl.constexpr,
    FA: tl.constexpr,
    FB: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    PA: tl.constexpr = 2 if FA == "e2m1" else 1
    PB: tl.constexpr = 2 if FB == "e2m1" else 1
    m = tl.program_id(0) * T + tl.arange(0, T)
    n = tl.program_id(1) * T + tl.arange(0, T)
    total = tl.zeros((T, T), tl.float32)
    for step in range(K // TK):
        ka = step * (TK // PA) + tl.arange(0, TK // PA)
        kb = step * (TK // PB) + tl.arange(0, TK // PB)
        ks = step * (TK // GROUP) + tl.arange(0, TK // GROUP)
        total = tl.dot_scaled(
            tl.load(a + m[:, None] * K + ka[None, :]),
            tl.load(sa + m[:, None] * K + ks[None, :]),
            FA,
            tl.load(b + n[None, :] * K + kb[:, None]),
            tl.load(sb + n[:, None] * K + ks[None, :]),
            FB,
            total,
        )
    tl.store(c + m[:, None] * N + n[None, :], total.to(c.dtype.element_ty))


@triton.jit
def gemm_scaled_weights(
    a: tl.tensor,
    b: tl.tensor,
    sb: tl.tensor,
    c: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
    FA: tl.constexpr,
    FB: tl.constexpr,
) -> None:
    PB: tl.constexpr = 2 if FB == "e2m1" else 1
    m = tl.program_id(0) * TM + tl.arange(0, TM)
    n = tl.program_id(1) * TN + tl.arange(0, TN)
    total = tl.zeros((TM, TN), tl.float32)
    for step in range(K // TK):
        ka = step * TK + tl.arange(0, TK)
        kb = step * (TK // PB) + tl.arange(0, TK // PB)
        ks = step * (TK // 32) + tl.arange(0, TK // 32)
        total = tl.dot_scaled(
            tl.load(a + m[:, None] * K + ka[None, :]),
            None,
            FA,
            tl.load(b + n[None, :] * K + kb[:, None]),
            tl.load(sb + n[:, None] * K + ks[None, :]),
            FB,
            total,
        )
    tl.store(c + m[:, None] * N + n[None, :], total.to(c.dtype.element_ty))


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    TQ: tl.constexpr,
    TK: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> None:
    head = tl.program_id(1) * length * D
    rows, d = tl.program_id(0) * TQ + tl.arange(0, TQ), tl.arange(0, D)
    query = tl.load(q + head + rows[:, None] * D + d[None, :])
    peak, mass = tl.full((TQ,), float("-inf"), tl.float32), tl.zeros((TQ,), tl.float32)
    total = tl.zeros((TQ, D), tl.float32)
    for start in range(0, length, TK):
        cols = start + tl.arange(0, TK)
        score = tl.dot(query, tl.load(k + head + cols[None, :] * D + d[:, None])) * scale
        if CAUSAL:
            score = tl.where(rows[:, None] >= cols[None, :], score, -1e30)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp2(score - new_peak[:, None]), tl.exp2(peak - new_peak)
        value = tl.load(v + head + cols[:, None] * D + d[None, :])
        total = tl.dot(weight.to(value.dtype), value, total * decay[:, None])
        peak, mass = new_peak, mass * decay + tl.sum(weight, 1)
    tl.store(
        o + head + rows[:, None] * D + d[None, :], (total / mass[:, None]).to(o.dtype.element_ty)
    )


@triton.jit(noinline=True)
def bump(counter: tl.tensor, amount: tl.tensor) -> None:
    tl.atomic_add(counter, amount)


@triton.jit
def print_and_call(x: tl.tensor, counter: tl.tensor) -> None:
    first = tl.load(x + tl.program_id(0))
    tl.device_print("first", first)
    bump(counter, first)


@gluon.jit
def multicast_load(x: gl.tensor, y: gl.tensor, cols: gl.tensor, LAYOUT: gl.constexpr) -> None:
    r = gl.arange(0, 64, gl.SliceLayout(1, LAYOUT))
    c = gl.arange(0, 64, gl.SliceLayout(0, LAYOUT))
    at = r[:, None] * cols + c[None, :]
    gl.store(y + at, gl.load(x + at) * 2)


@gluon.jit
def multicast_to_lds(
    x: gl.tensor, y: gl.tensor, cols: gl.tensor, LAYOUT: gl.constexpr, SHARED: gl.constexpr
) -> None:
    r = gl.arange(0, 64, gl.SliceLayout(1, LAYOUT))
    c = gl.arange(0, 64, gl.SliceLayout(0, LAYOUT))
    at = r[:, None] * cols + c[None, :]
    tile = gl.allocate_shared_memory(x.dtype.element_ty, [64, 64], SHARED)
    gl.amd.gfx1250.cluster.arrive()
    gl.amd.gfx1250.cluster.wait()
    gl.amd.gfx1250.async_copy.global_to_shared(tile, x + at)
    gl.amd.gfx1250.async_copy.commit_group()
    gl.amd.gfx1250.async_copy.wait_group(0)
    gl.store(y + at, tile.load(LAYOUT))


@gluon.jit
def tdm_column_sum(
    x: gl.tensor,
    y: gl.tensor,
    rows: gl.tensor,
    cols: gl.tensor,
    LAYOUT: gl.constexpr,
    SHARED: gl.constexpr,
) -> None:
    source = gl.amd.gfx1250.tdm.make_tensor_descriptor(x, [rows, cols], [cols, 1], [64, 64], SHARED)
    tiles = gl.allocate_shared_memory(x.dtype.element_ty, [2, 64, 64], SHARED)
    total = gl.zeros([64, 64], gl.float32, LAYOUT)
    gl.amd.gfx1250.tdm.async_load(source, [0, 0], tiles.index(0))
    for step in range(rows // 64):
        gl.amd.gfx1250.tdm.async_load(source, [(step + 1) * 64, 0], tiles.index((step + 1) % 2))
        gl.amd.gfx1250.tdm.async_wait(1)
        total += tiles.index(step % 2).load(LAYOUT).to(gl.float32)
    gl.amd.gfx1250.tdm.async_wait(0)
    r = gl.arange(0, 64, gl.SliceLayout(1, LAYOUT))
    c = gl.arange(0, 64, gl.SliceLayout(0, LAYOUT))
    gl.store(y + r[:, None] * 64 + c[None, :], total)


# The configurations that are also built for the gfx1250-strict target.
STRICT = {
    "axpy",
    "transpose_f32",
    "gemm_e4m3_k64",
    "gemm_tdm_f16",
    "gluon_load_cluster2",
    "gluon_lds_cluster2",
    "gluon_tdm_cluster2",
}


def emit(
    name: str,
    kernel: triton.JITFunction,
    arguments: str,
    options: dict[str, int] | None = None,
    **constants: object,
) -> None:
    """Compile one configuration; pointers and i32 arguments are taken as multiples of 16."""
    if sys.argv[2].endswith("-strict") and name not in STRICT:
        return
    types = arguments.split()
    signature = dict(zip(kernel.arg_names, types, strict=False)) | {
        c: "constexpr" for c in constants
    }
    aligned = {
        (i,): [["tt.divisibility", 16]] for i, t in enumerate(types) if t[0] == "*" or t == "i32"
    }
    source = (GluonASTSource if kernel.is_gluon() else ASTSource)(
        kernel, signature, constants, aligned
    )
    binary = triton.compile(source, target=GPUTarget("hip", sys.argv[2], 32), options=options or {})
    (Path(sys.argv[1]) / f"{name}.hsaco").write_bytes(binary.asm["hsaco"])


def main() -> None:
    emit("axpy", axpy, "*fp32 *fp32 i32 fp32", BLOCK=1024)
    emit("softmax_4096", row_softmax, "*bf16 *bf16 i32", {"num_warps": 8}, BLOCK=4096)
    emit("quantize_e4m3", quantize_rows, "*bf16 *fp8e4nv *fp32 i32", BLOCK=2048)
    emit("transpose_f32", transpose, "*fp32 *fp32 i32 i32", T=64)
    emit("print_and_call", print_and_call, "*i32 *i32")
    sizes = "i32 i32 i32"
    for name, a, b, c, acc, tile, depth, warps in [
        ("f16", "fp16", "fp16", "fp16", tl.float32, 128, 64, 4),
        ("bf16_256", "bf16", "bf16", "bf16", tl.float32, 256, 64, 4),
        ("f32", "fp32", "fp32", "fp32", tl.float32, 64, 32, 4),
        ("i8", "i8", "i8", "i32", tl.int32, 128, 128, 4),
        ("e4m3_k64", "fp8e4nv", "fp8e4nv", "bf16", tl.float32, 64, 64, 4),
        ("e4m3_k128", "fp8e4nv", "fp8e4nv", "bf16", tl.float32, 128, 128, 8),
        ("e4m3_e5m2_256", "fp8e4nv", "fp8e5", "fp8e4nv", tl.float32, 256, 128, 4),
    ]:
        emit(
            f"gemm_{name}",
            gemm,
            f"*{a} *{b} *{c} {sizes}",
            {"num_warps": warps},
            TM=tile,
            TN=tile,
            TK=depth,
            ACC=acc,
        )
    emit("gemm_tdm_f16", gemm_descriptors, f"*fp16 *fp16 *fp16 {sizes}", TM=128, TN=128, TK=64)
    emit(
        "gemm_tdm_e4m3_256",
        gemm_descriptors,
        f"*fp8e4nv *fp8e4nv *bf16 {sizes}",
        {"num_stages": 3},
        TM=256,
        TN=256,
        TK=128,
    )
    for name, fa, fb, scale, group, tile in [
        ("mxfp4", "e2m1", "e2m1", "u8", 32, 128),
        ("mxfp8", "e4m3", "e4m3", "u8", 32, 128),
        ("mxfp8_mxfp4_256", "e4m3", "e2m1", "u8", 32, 256),
        ("nvfp4", "e2m1", "e2m1", "fp8e4nv", 16, 128),
    ]:
        emit(
            f"gemm_{name}",
            gemm_microscaled,
            f"*u8 *u8 *{scale} *{scale} *bf16 i32 i32",
            T=tile,
            TK=256,
            FA=fa,
            FB=fb,
            GROUP=group,
        )
    emit(
        "gemm_bf16_mxfp8",
        gemm_scaled_weights,
        "*bf16 *u8 *u8 *bf16 i32 i32",
        TM=64,
        TN=64,
        TK=128,
        FA="bf16",
        FB="e4m3",
    )
    for name, t, rows, cols, causal in [
        ("f16", "fp16", 64, 64, False),
        ("bf16_causal", "bf16", 256, 64, True),
        ("e4m3_causal", "fp8e4nv", 128, 128, True),
    ]:
        emit(
            f"attention_{name}",
            attention,
            f"*{t} *{t} *{t} *bf16 i32 fp32",
            TQ=rows,
            TK=cols,
            D=128,
            CAUSAL=causal,
        )
    # A zero basis in the CTA layout makes two workgroups of a cluster read the same data.
    for name, ctas, bases, width in [
        ("single", 1, [], 8),
        ("cluster2", 2, [[0, 0]], 2),
        ("cluster4", 4, [[1, 0], [0, 0]], 8),
    ]:
        layout = gl.BlockedLayout([1, width], [4, 8], [4, 1], [1, 0], bases)
        shared = gl.SwizzledSharedLayout(1, 1, 1, [1, 0], bases)
        options = {"num_ctas": ctas}
        emit(
            f"gluon_tdm_{name}",
            tdm_column_sum,
            "*fp16 *fp32 i32 i32",
            options,
            LAYOUT=layout,
            SHARED=shared,
        )
        if bases:
            emit(f"gluon_load_{name}", multicast_load, "*fp16 *fp16 i32", options, LAYOUT=layout)
            emit(
                f"gluon_lds_{name}",
                multicast_to_lds,
                "*fp16 *fp16 i32",
                options,
                LAYOUT=layout,
                SHARED=shared,
            )


if __name__ == "__main__":
    main()
