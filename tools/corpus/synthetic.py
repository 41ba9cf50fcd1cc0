"""Shared parts of the generators of synthetic code objects, which compute nothing useful."""

import random
from collections.abc import Iterable
from pathlib import Path

from corpuslib import LLVM, run

MIX = [  # weight, text; a, b and c are distinct even VGPR numbers, s an SGPR number
    (20, "v_add_f32 v{a}, v{b}, v{c}"),
    (12, "v_fma_f32 v{a}, v{b}, v{c}, v{a}"),
    (8, "v_and_b32 v{a}, {k}, v{b}"),
    (8, "v_dual_mov_b32 v{a}, v{b} :: v_dual_mov_b32 v{c1}, s{s}"),
    (10, "s_add_co_i32 s{s}, s{s}, {k}"),
    (8, "s_delay_alu instid0(VALU_DEP_1)"),
    (6, "v_cmp_lt_u32 vcc_lo, v{a}, v{b}"),
    (4, "s_wait_dscnt 0"),
    (4, "global_load_b32 v{a}, v{b}, s[4:5] offset:{o}\ns_wait_loadcnt 0"),
    (3, "ds_load_b32 v{a}, v{b} offset:{o}"),
    (
        1,
        "s_clause 1\nglobal_store_b32 v{a}, v{b}, s[4:5]\nglobal_store_b32 v{a}, v{c}, s[4:5] offset:4\ns_wait_xcnt 0",
    ),
    (1, "ds_load_2addr_b32 v[{a}:{a1}], v{b} offset0:{o} offset1:255"),
    (1, "ds_store_2addr_stride64_b32 v{a}, v{b}, v{c} offset0:{o} offset1:255"),
]


def clang(folder: Path, *args: str | Path) -> None:
    run(
        LLVM / "clang",
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx1250",
        "-nostdlib",
        *args,
        cwd=folder,
    )


def write_block(path: Path, rng: random.Random) -> int:
    """Write about 8 KB of position-independent code that branches both ways; return its size."""
    lines = []
    for label in range(50):
        lines.append(f".L{label}:")
        for text in rng.choices([t for _, t in MIX], [w for w, _ in MIX], k=20):
            a, b, c = rng.sample(range(2, 62, 2), 3)
            lines.append(
                text.format(
                    a=a,
                    b=b,
                    c=c,
                    a1=a + 1,
                    c1=c + 1,
                    s=rng.randrange(6, 28),
                    k=rng.randrange(1 << 20),
                    o=rng.randrange(255),
                )
            )
        lines.append(f"s_cbranch_{rng.choice(['scc0', 'vccz', 'execz'])} .L{rng.randrange(50)}")
    (path.parent / "block.s").write_text("\n".join(lines) + "\n")
    clang(path.parent, "-c", "block.s")
    run(LLVM / "llvm-objcopy", f"--dump-section=.text={path}", "block.o", cwd=path.parent)
    return path.stat().st_size


def function(name: str, align: int, body: str) -> str:
    return f".p2align {align}\n.type {name},@function\n{name}:\n{body}.size {name}, .-{name}\n"


def kernel(number: int, body: str) -> str:
    name = f"kernel{number}"
    return f".protected {name}\n.globl {name}\n" + function(name, 8, body)


def link(
    folder: Path,
    output: Path,
    text: Iterable[str],
    kernels: int,
    *,
    constants: str = "",
    data: str = "",
    objects: Iterable[str] = (),
) -> None:
    """Link `text` with a descriptor and metadata for each of kernel0, kernel1, ..."""
    descriptors = [
        f".p2align 6\n.amdhsa_kernel kernel{n}\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n"
        ".amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 32\n.end_amdhsa_kernel\n"
        for n in range(kernels)
    ]
    metadata = [
        f"  - {{.name: kernel{n}, .symbol: kernel{n}.kd, .sgpr_count: 34, .vgpr_count: 64, "
        ".kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, "
        ".private_segment_fixed_size: 0, .wavefront_size: 32, .max_flat_workgroup_size: 256}\n"
        for n in range(kernels)
    ]
    parts = [
        ".text\n",
        *text,
        ".p2alignl 7, 0xbf9f0000\n.fill 96, 4, 0xbf9f0000\n",
        f".rodata\n.p2align 6\n{constants}",
        *descriptors,
        f".data\n.p2align 3\n{data}",
        ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:\n",
        *metadata,
        ".end_amdgpu_metadata\n",
    ]
    (folder / "all.s").write_text("".join(parts))
    clang(folder, "all.s", *objects, "-o", output.absolute())
