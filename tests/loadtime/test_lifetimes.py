"""The library in a long-running host: threads, memory, fork and dlopen."""

import os
from pathlib import Path

from support import HOTSWAP_RUN, ROOT, SAMPLE, VALGRIND, Case, Finished, Word, on_gpus, rocr


class Lifetimes(Case):
    def scenario(
        self, name: str, count: int = 0, path: Path = SAMPLE, *under: Word, **variables: str
    ) -> Finished:
        """Run a part of tests/rocr/scenarios.c, which compares each load with the offline result."""
        client: list[Word] = [rocr() / "scenarios", name, path, self.offline(path), str(count)]
        return on_gpus(HOTSWAP_RUN, *under, *client, code=0, **variables)

    def test_threads_that_ask_at_once_share_one_rewrite(self) -> None:
        log = self.scenario("race", HOTSWAP_LOG="1").stderr
        self.assertEqual((log.count(": rewritten,"), log.count("(remembered)")), (1, 15))

    def test_a_second_gpu_shares_it_too(self) -> None:
        loads = self.load("file", SAMPLE, FAKEGPU_TOPOLOGY=f"{rocr()}/two-a0", HOTSWAP_LOG="1")
        self.assertEqual(self.stderr.count(": rewritten,"), 1)
        self.assertEqual(loads[0].elf_address, loads[1].elf_address)

    def test_memory_does_not_grow_over_10000_loads(self) -> None:
        before, after = (
            line.split() for line in self.scenario("churn", 10_000).stdout.splitlines()
        )
        allocated, resident = (int(new) - int(old) for old, new in zip(before, after, strict=True))
        # The runtime itself keeps a pointer for every executable that it ever made.
        self.assertLess(allocated, 256 << 10)
        self.assertLess(resident, 4 << 20)

    def keep(self, path: Path, *under: Word) -> str:
        other = {"OTHER_INPUT": str(SAMPLE), "OTHER_EXPECTED": str(self.offline(SAMPLE))}
        return self.scenario("keep", 300, path, *under, **other).stdout.strip()

    def test_bytes_outlive_the_cache_and_the_shutdown(self) -> None:
        self.assertEqual(self.keep(SAMPLE), "0x0")

    def fails_late(self) -> Path:
        data = ".data\n.quad undefined\n.text"
        return self.kernel("late", "s_nop 0", "-Wl,-z,undefs", after=data)

    def test_bytes_outlive_a_load_that_fails_late(self) -> None:
        variable_undefined = "0x1015"
        self.assertEqual(self.keep(self.fails_late()), variable_undefined)

    def test_a_child_forked_after_a_load_can_load(self) -> None:
        self.scenario("fork")

    def test_a_child_does_not_wait_for_a_rewrite_that_its_parent_began(self) -> None:
        slow = self.kernel("slow", ".fill 4000000, 4, 0xbf800000\nv_cvt_pk_fp8_f16 v0, v1 clamp")
        on_gpus(
            HOTSWAP_RUN, "--no-trap-unpatchable", rocr() / "scenarios", "fork-during", slow, slow
        )

    def test_a_constructor_can_load_while_its_library_is_opened(self) -> None:
        library = {"LIBRARY": f"{rocr()}/constructor.so", "CONSTRUCTOR_LOADS": str(SAMPLE)}
        done = self.scenario("dlopen", 0, SAMPLE, "timeout", "60", HOTSWAP_LOG="1", **library)
        self.assertIn(": rewritten,", done.stderr)

    def test_no_memory_for_the_result_fails_one_load_only(self) -> None:
        large = self.kernel("large", "s_nop 0", after=".rodata\n.zero 100 << 20\n.text")
        # On one core, since a thread for each of many would use up the memory first.
        one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
        done = self.scenario("starve", 50 << 20, large, *one_core)
        self.assertEqual(done.stdout.strip(), "0x1008")
        self.assertRegex(done.stderr, r"^hotswap: error: .* out of memory for \d+ bytes\n$")

    def test_valgrind_finds_nothing(self) -> None:
        valgrind = [*VALGRIND, f"--suppressions={ROOT}/tests/rocr/valgrind.supp"]
        under = [str(HOTSWAP_RUN), "--log", f"--dump={self.folder}", *valgrind]
        for route in ["slice", "deprecated"]:
            loads = self.load(route, SAMPLE, under=under, LOAD_TWICE="1")
            self.assert_hold(loads, *[self.offline(SAMPLE), SAMPLE] * 2)
        self.load("file", self.refused(), under=under)
        self.scenario("churn", 100, SAMPLE, *valgrind)
        self.keep(self.fails_late(), *valgrind)
