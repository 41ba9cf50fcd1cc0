"""The C API, through its header."""

from pathlib import Path

from support import HOTSWAP_RUN, LIBRARY, LLVM, ROOT, SAMPLE, VALGRIND, Case, run


class CApi(Case):
    def build(self, source: str, *flags: str) -> Path:
        program = self.folder / "program"
        link = [f"-L{LIBRARY.parent}", "-lhotswap", f"-Wl,-rpath,{LIBRARY.parent}", "-pthread"]
        flags += ("-Wall", "-Werror", f"-I{ROOT}/src/loadtime")
        run("cc", *flags, ROOT / source, *link, "-o", program)
        return program

    def test_the_example(self) -> None:
        example, output = (
            self.build("examples/rewrite.c", "-std=c99", "-pedantic"),
            self.folder / "o",
        )
        self.assertEqual(run(example, SAMPLE, output).stdout, "rewritten\n")
        self.assertEqual(output.read_bytes(), self.offline(SAMPLE).read_bytes())
        self.assertEqual(run(example, output, output).stdout, "already fit\n")
        self.assertIn("what clamp means", run(example, self.refused(), output, code=1).stderr)

    def test_the_header_is_true(self) -> None:
        refused = self.refused()
        symbols = run(LLVM / "llvm-nm", "--format=posix", refused).stdout.splitlines()
        address = next(line.split()[2] for line in symbols if line.startswith("convert "))
        command = [self.build("tests/loadtime/c_api.c"), SAMPLE, self.offline(SAMPLE), refused]
        version = run(*command, address).stdout
        self.assertEqual(run(HOTSWAP_RUN, "--version").stdout, f"hotswap-run {version}")
        run(*VALGRIND, *command, address, NO_FORK="1")

    def test_nothing_else_is_exported(self) -> None:
        names = run(LLVM / "llvm-nm", "--dynamic", "--defined-only", "-j", LIBRARY).stdout.split()
        tool = ["HSA_AMD_TOOL_PRIORITY", "OnLoad", "OnUnload"]
        self.assertEqual(
            names, [*tool, "hotswap_result_free", "hotswap_rewrite", "hotswap_version"]
        )
