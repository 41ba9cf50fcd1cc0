"""hotswap-run, and what happens when the library cannot do its job."""

import json
import shutil
import sys
from pathlib import Path

from support import (
    HOTSWAP_REWRITE,
    HOTSWAP_RUN,
    LIBRARY,
    REQUEST,
    SAMPLE,
    Case,
    Word,
    on_gpus,
    rocr,
    run,
)

NOT_HOOKED = 125
# Stands for a runtime with another table. Its arguments are the library, a version and a size.
OTHER_RUNTIME = """
import ctypes, sys
core = (ctypes.c_uint32 * 1024)(int(sys.argv[2]), int(sys.argv[3]))
ctypes.CDLL(sys.argv[1]).OnLoad((ctypes.c_uint64 * 8)(0, 0, ctypes.addressof(core)))
print("ran on")
"""


def environment(*command: Word, **variables: str) -> dict[str, str]:
    """The variables that `command` gives to the program that it runs."""
    entries = run(*command, "env", "-0", code=0, **variables).stdout.split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


class Command(Case):
    def install(self, prefix: str) -> tuple[Path, Path]:
        """Copy the command and the library to where pip puts them."""
        places = (
            self.folder / prefix / "bin/hotswap-run",
            self.folder / prefix / "lib/libhotswap.so",
        )
        for built, place in zip([HOTSWAP_RUN, LIBRARY], places, strict=True):
            place.parent.mkdir(parents=True)
            shutil.copy(built, place)
        return places

    def test_the_program_keeps_its_arguments_and_exit_code(self) -> None:
        script = 'printf "%s|" "$@"; exit 7'
        done = run(HOTSWAP_RUN, "sh", "-c", script, "sh", "--log", "--", "a b", "--help", code=7)
        self.assertEqual((done.stdout, done.stderr), ("--log|--|a b|--help|", ""))

    def test_what_cannot_be_run_is_named(self) -> None:
        self.assertIn(r"cannot run no\u{1b}ne", run(HOTSWAP_RUN, "no\x1bne", code=127).stderr)
        self.assertIn("Permission denied", run(HOTSWAP_RUN, SAMPLE, code=126).stderr)
        for arguments in [[], ["--log"], ["--stepping=c0", "true"], ["--bad", "true"]]:
            self.assertNotEqual(run(HOTSWAP_RUN, *arguments, code=2).stderr, "")

    def test_the_variables(self) -> None:
        hostile = {"HSA_HOTSWAP_ENABLE": "1", "HSA_TOOLS_ROCPROFILER_V1_TOOLS": "0"}
        given = environment(HOTSWAP_RUN, HOTSWAP_RUN, HSA_TOOLS_LIB='"a b.so" c.so', **hostile)
        expected = {
            "HSA_TOOLS_LIB": f'"a b.so" c.so {LIBRARY}',
            "LD_PRELOAD": str(LIBRARY),
            "HSA_TOOLS_ROCPROFILER_V1_TOOLS": "1",
            "HSA_HOTSWAP_DISABLE": "1",
            "HSA_HOTSWAP_ENABLE": "0",
            "HSA_DISABLE_GFX12_STRICT": "1",
        }
        self.assertEqual({name: given[name] for name in expected}, expected)
        chosen = environment(HOTSWAP_RUN, HSA_DISABLE_GFX12_STRICT="0")
        self.assertEqual(chosen["HSA_DISABLE_GFX12_STRICT"], "0")

    def test_a_script_with_tools_of_its_own_does_not_displace_the_library(self) -> None:
        under = [str(HOTSWAP_RUN), "env", f"HSA_TOOLS_LIB={rocr()}/rename.so"]
        self.assert_hold(self.load("memory", SAMPLE, under=under), self.offline(SAMPLE), SAMPLE)

    def test_any_prefix_works_and_prints_right(self) -> None:
        command, _ = self.install("a \"b\" \\c:'$d' `e`")
        link = self.folder / "link"
        link.symlink_to(command)
        self.assert_hold(self.load("memory", SAMPLE, under=[link]), self.offline(SAMPLE), SAMPLE)
        options = ["--log", "--stepping=a0", f"--dump={self.folder}/$x y"]
        script = run(command, *options, "--print-env").stdout
        printed = environment("sh", "-c", script + 'exec "$@"', "sh")
        self.assertEqual(printed, environment("sh", "-c", 'exec "$@"', "sh", command, *options))

    def test_lines_for_a_dockerfile(self) -> None:
        lines = run(HOTSWAP_RUN, "--dump", '/a "$b"', "--print-env", "docker").stdout.splitlines()
        self.assertEqual(lines[0], f'ENV HSA_TOOLS_LIB="{LIBRARY}"')
        self.assertEqual(lines[-1], r'ENV HOTSWAP_DUMP="/a \"\$b\""')
        done = run(HOTSWAP_RUN, "--dump", "/a\nRUN b", "--print-env", "docker", code=NOT_HOOKED)
        self.assertEqual(done.stdout, "")

    def test_the_log_has_a_line_for_each_load(self) -> None:
        self.load("file", SAMPLE, under=[HOTSWAP_RUN, "--log"])
        hooked, a0, b0 = self.stderr.splitlines()
        self.assertEqual(hooked, "hotswap: hooked the HSA runtime")
        self.assertRegex(a0, f"rewritten, .*: {SAMPLE.stat().st_size} bytes from {SAMPLE}")
        self.assertIn("passed on", b0)
        self.load("file", SAMPLE, HOTSWAP_LOG="0")
        self.assertEqual(self.stderr, "")

    def test_a_dump_has_the_input_the_result_and_the_commands_report(self) -> None:
        refused, traps = self.refused(), ["--trap-unpatchable"]
        cases = [
            (SAMPLE, traps, True),
            (refused, traps, True),
            (refused, [], False),
            (self.offline(SAMPLE), traps, False),
        ]
        for number, (path, options, is_changed) in enumerate(cases):
            dump = self.folder / f"new/{number}"
            under = [str(HOTSWAP_RUN), f"--dump={dump}"]
            self.load("memory", path, under=under, HOTSWAP_TRAP_UNPATCHABLE=str(len(options)))
            (report,) = (json.loads(report.read_text()) for report in dump.glob("*.json"))
            copy, output = report["files"][0]["path"], report.pop("output")
            self.assertEqual(Path(copy).read_bytes(), path.read_bytes())
            self.assertEqual(len(list(dump.iterdir())), 3 if is_changed else 2)
            if is_changed:
                expected = self.offline(path, *options)
                self.assertEqual(Path(output).read_bytes(), expected.read_bytes())
            done = run(HOTSWAP_REWRITE, copy, *REQUEST, *options, "--report", "-", code=None)
            offline = json.loads(done.stdout)
            self.assertEqual(report, {field: offline[field] for field in report})

    def assert_stops(self, cause: str, *command: Word, **variables: str) -> None:
        done = run(*command, "echo", "ran on", code=NOT_HOOKED, **variables)
        self.assertEqual(done.stdout, "")
        self.assertRegex(done.stderr, f"^hotswap: error: .*{cause}")

    def test_nothing_runs_without_a_usable_library(self) -> None:
        command, library = self.install("prefix")
        library.write_bytes(b"no library " * 100)
        self.assert_stops("cannot use .*invalid ELF header", command)
        for source, cause in [
            ("int other;", "another library"),
            ('char *hotswap_version(void) { return "0.0.1"; }', "has version 0.0.1"),
        ]:
            run("cc", "-shared", "-fPIC", self.file("other.c", source.encode()), "-o", library)
            self.assert_stops(cause, command)
        library.unlink()
        self.assert_stops(f"cannot find the library .*{library}", command)

    def test_nothing_runs_with_settings_that_cannot_work(self) -> None:
        for tools in ['"open', "escape\\"]:
            self.assert_stops("HSA_TOOLS_LIB ends", HOTSWAP_RUN, HSA_TOOLS_LIB=tools)
        self.assert_stops("cannot write to", HOTSWAP_RUN, f"--dump={SAMPLE}/folder")
        client: list[Word] = [rocr() / "load", "memory", SAMPLE, self.folder / "out"]
        done = on_gpus(HOTSWAP_RUN, *client, code=NOT_HOOKED, HOTSWAP_STEPPING="a1")
        self.assertIn("HOTSWAP_STEPPING must be a0 or b0, not 'a1'", done.stderr)

    def test_the_program_stops_if_the_runtime_cannot_be_hooked(self) -> None:
        python = [sys.executable, "-c", OTHER_RUNTIME, str(LIBRARY)]
        self.assertEqual(run(*python, "2", "984").stdout, "ran on\n")
        for major, size in [("2", "976"), ("3", "1016")]:
            self.assert_stops(f"cannot hook .*version {major}, {size} bytes", *python, major, size)
