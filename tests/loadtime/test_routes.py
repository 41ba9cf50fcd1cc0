"""What the real loader is given, by each route and for each kind of agent and code."""

import os
import shutil
import struct
import unittest
from pathlib import Path

from support import (
    HOTSWAP_REWRITE,
    HOTSWAP_RUN,
    LIBRARY,
    LLVM,
    REQUEST,
    ROOT,
    SAMPLE,
    Case,
    on_gpus,
    rocr,
    run,
)

NO_TRAPS = [str(HOTSWAP_RUN), "--no-trap-unpatchable"]
ROUTES = ["memory", "file", "slice", "old-slice", "deprecated"]
OUT_OF_RESOURCES, INVALID_CODE_OBJECT = 0x1008, 0x1010
ET_DYN = 3


class Routes(Case):
    def test_without_the_library_both_gpus_get_the_original(self) -> None:
        self.assert_hold(self.load("memory", SAMPLE, under=[]), SAMPLE, SAMPLE)

    def test_the_a0_gets_the_offline_result_and_the_b0_the_original(self) -> None:
        for route in ROUTES:
            with self.subTest(route):
                self.assert_hold(self.load(route, SAMPLE), self.offline(SAMPLE), SAMPLE)
                self.assertEqual(self.stderr, "")

    def test_a_part_of_a_file(self) -> None:
        object_ = SAMPLE.read_bytes()
        path = self.file("host", bytes(5000) + object_ + b"tail")
        for route in ["slice", "old-slice"]:
            with self.subTest(route):
                loads = self.load(route, path, "5000", str(len(object_)))
                self.assert_hold(loads, self.offline(SAMPLE), SAMPLE)

    def test_a_second_hsa_init_is_hooked_and_rewrites_nothing_again(self) -> None:
        for route in ["memory", "slice"]:
            loads = self.load(route, SAMPLE, LOAD_TWICE="1", HOTSWAP_LOG="1")
            self.assert_hold(loads, *[self.offline(SAMPLE), SAMPLE] * 2)
            self.assertRegex(self.stderr, r"(?s): rewritten, .*: rewritten \(remembered\)")

    def test_new_bytes_have_a_true_uri_and_old_ones_keep_theirs(self) -> None:
        a0, b0 = self.load("file", SAMPLE)
        self.assertRegex(a0.uri, rf"^memory://\d+#offset={a0.elf_address:#x}&size={len(a0.elf)}$")
        self.assertEqual(b0.uri, f"file://{SAMPLE}")
        fit = self.offline(SAMPLE)
        self.assertEqual([load.uri for load in self.load("file", fit)], [f"file://{fit}"] * 2)

    def test_a_load_for_all_agents_must_suit_the_a0(self) -> None:
        # This runtime takes no such object, so its own status shows that the call reached it.
        self.assertEqual(self.load("program", SAMPLE, HOTSWAP_LOG="1")[0].status, OUT_OF_RESOURCES)
        self.assertIn("load for all agents: rewritten", self.stderr)
        loads = self.load("program", self.refused(), under=NO_TRAPS)
        self.assertEqual(loads[0].status, INVALID_CODE_OBJECT)
        loads = self.load("program", self.refused(), HOTSWAP_STEPPING="b0")
        self.assertEqual(loads[0].status, OUT_OF_RESOURCES)

    def test_the_library_works_when_only_named_or_only_preloaded(self) -> None:
        for variable, first in [("HSA_TOOLS_LIB", "rename.so"), ("LD_PRELOAD", "fakegpu.so")]:
            with self.subTest(variable):
                under = ["env", f"{variable}={rocr() / first} {LIBRARY}"]
                loads = self.load("memory", SAMPLE, under=under)
                self.assert_hold(loads, self.offline(SAMPLE), SAMPLE)

    def test_two_copies_of_the_library(self) -> None:
        other = shutil.copy(HOTSWAP_RUN, self.folder)
        shutil.copy(LIBRARY, self.folder)
        loads = self.load("slice", SAMPLE, under=[other, HOTSWAP_RUN])
        self.assert_hold(loads, self.offline(SAMPLE), SAMPLE)

    def test_openmp_dispatches_the_rewritten_kernel(self) -> None:
        program = self.folder / "openmp"
        flags = ["-O2", "-fopenmp", "-fopenmp-extensions", "--offload-arch=gfx1250", "-nogpulib"]
        run(LLVM / "clang", *flags, ROOT / "tests/rocr/openmp.c", "-o", program)
        variables = {"LD_LIBRARY_PATH": f"{rocr()}/lib", "OMP_TARGET_OFFLOAD": "mandatory"}
        # The pretend GPU prints a kernel's first word; that of the prologue is a prefetch.
        prologue = "dispatch, entry starts ee174000"
        plain = on_gpus(program, code=0, **variables).stderr
        self.assertIn("dispatch, entry starts", plain)
        self.assertNotIn(prologue, plain)
        self.assertIn(prologue, on_gpus(HOTSWAP_RUN, program, code=0, **variables).stderr)


class Agents(Case):
    def test_only_a_gfx1250_of_revision_0_is_an_a0(self) -> None:
        fit = self.offline(SAMPLE)
        for name, first in [("gfx1250-strict", fit), ("gfx1251", SAMPLE), ("gfx942", SAMPLE)]:
            with self.subTest(name):
                self.assert_hold(self.load("memory", SAMPLE, RENAME_AGENT=name), first, SAMPLE)

    def test_the_stepping_can_be_forced_on_a_gfx1250(self) -> None:
        fit = self.offline(SAMPLE)
        for stepping, name, both in [
            ("A0", "gfx1250", fit),
            ("b0", "gfx1250", SAMPLE),
            ("a0", "gfx942", SAMPLE),
        ]:
            under = [str(HOTSWAP_RUN), f"--stepping={stepping}"]
            loads = self.load("memory", SAMPLE, under=under, RENAME_AGENT=name)
            self.assert_hold(loads, both, both)


class Failures(Case):
    def assert_fails_on_a0(self, route: str, path: Path, cause: str, *part: str) -> None:
        loads = self.load(route, path, *part, under=NO_TRAPS, FAKEGPU_TOPOLOGY=f"{rocr()}/two-a0")
        self.assertEqual([load.status for load in loads], [INVALID_CODE_OBJECT] * 2)
        lines = [line for line in self.stderr.splitlines() if "hotswap: help: " not in line]
        self.assertEqual(len(lines), 2, self.stderr)
        for line in lines:
            self.assertRegex(line, f"^hotswap: error: cannot load .* on an A0: .*{cause}")

    def test_a_refusal_fails_each_load_with_its_reason(self) -> None:
        for route in ROUTES:
            with self.subTest(route):
                self.assert_fails_on_a0(
                    route, self.refused(), r"convert at 0x.*what clamp means.*\(C2-"
                )

    def test_a_site_that_cannot_be_patched_is_a_trap_by_default(self) -> None:
        path = self.kernel("_Z7convertPf", "v_cvt_pk_fp8_f16 v0, v1 clamp")
        trapped = self.offline(path, "--trap-unpatchable")
        for route in ROUTES:
            with self.subTest(route):
                self.assert_hold(self.load(route, path), trapped, path)
                count, trap, step = self.stderr.splitlines()
                self.assertRegex(count, r"^hotswap: warning: .* traps in place of 1 site")
                self.assertRegex(trap, r"trap for convert\(float\*\) at 0x.*what clamp means")
                self.assertRegex(step, "^hotswap: help: .*gfx1250-strict")
        self.assert_hold(self.load("file", trapped), trapped, trapped)
        self.assertIn("an earlier rewrite could not patch", self.stderr)

    def test_the_b0_takes_what_is_refused_for_the_a0(self) -> None:
        path = self.refused().rename(self.folder / "clear\x1b[2J")
        self.assert_hold(self.load("file", path, under=NO_TRAPS)[1:], path)
        self.assertIn(rf"cannot load {self.folder}/clear\u{{1b}}[2J on an A0", self.stderr)

    def test_damage_fails_the_load(self) -> None:
        content = SAMPLE.read_bytes()
        far_sections = self.file("far", content[:40] + struct.pack("<Q", 1 << 46) + content[48:])
        for route in ROUTES:
            with self.subTest(route):
                self.assert_fails_on_a0(route, far_sections, "damaged|unreadable memory")
                self.assert_fails_on_a0(route, self.file("text", b"no code " * 9), "text|ELF")
        self.assert_fails_on_a0("memory", self.file("half", content[:3000]), "damaged")
        self.assert_fails_on_a0("slice", SAMPLE, "past the end of its file", "0", "1000000")

    def test_other_code_fares_as_it_does_offline(self) -> None:
        # This loader takes code for both, so neither may get past unexamined.
        content = SAMPLE.read_bytes()
        for processor, flags in [("gfx12-5-generic", 0x0100005B), ("gfx1201", 0x4E)]:
            path = self.file("other", content[:48] + struct.pack("<I", flags) + content[52:])
            if run(HOTSWAP_REWRITE, path, *REQUEST, "--check", code=None).returncode == 3:
                self.assert_hold(self.load("memory", path), self.offline(path), path)
            else:
                self.assert_fails_on_a0("memory", path, processor)


@unittest.skipUnless(os.environ.get("HOTSWAP_CORPUS"), "needs the corpus")
class Corpus(Case):
    def test_every_linked_object(self) -> None:
        objects = sorted(Path(os.environ["HOTSWAP_CORPUS"]).glob("objects/*/*"))
        linked = [path for path in objects if path.read_bytes()[16] == ET_DYN]
        self.assertGreater(len(linked), 100)
        for path in linked:
            with self.subTest(path):
                self.assert_hold(self.load("memory", path), self.offline(path), path)
