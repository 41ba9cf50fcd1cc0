"""The guide's commands print what it shows, and each link of the docs leads somewhere."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LLVM = os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin")
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).absolute()
SEPARATOR = "<end of a command>\n"


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Docs(unittest.TestCase):
    def test_the_guide_shows_real_output(self) -> None:
        guide = (ROOT / "docs/guide.md").read_text()
        blocks = "".join(re.findall(r"^```console\n(.*?)^```", guide, re.DOTALL | re.MULTILINE))
        steps = [step.partition("\n") for step in re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]]
        self.assertGreater(len(steps), 10)
        # One shell runs them all, and the separator keeps `$?` for the next command.
        script = f"separate() {{ local code=$?; printf '{SEPARATOR}'; return $code; }}\n"
        script += "".join(f"{command}\nseparate\n" for command, _, _ in steps)
        path = os.pathsep.join([str(TARGET / "debug"), LLVM, os.environ["PATH"]])
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([ROOT / "tests/docs/examples", folder], check=True)
            printed = subprocess.check_output(
                ["bash", "-c", script],
                cwd=folder,
                env=os.environ | {"PATH": path},
                stderr=subprocess.STDOUT,
                text=True,
            )
        for (command, _, shown), output in zip(steps, printed.split(SEPARATOR)[:-1], strict=True):
            pattern = ".*".join(map(re.escape, shown.split("…")))
            with self.subTest(command):
                self.assertTrue(re.fullmatch(pattern, output), f"it printed:\n{output}")

    def test_links_lead_somewhere(self) -> None:
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
            for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
                target = page.parent / path if path else page
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))
