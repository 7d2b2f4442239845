"""The manual is true: its programs are the examples' own, its commands print what it says, and its links lead there."""

import doctest
import os
import re
import shutil
import subprocess
import sys
import textwrap
import unittest
from pathlib import Path

from harness import ROOT, Case

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


def links(page):
    """Each link within the project, as a path and an anchor."""
    for target, anchor in re.findall(r"\]\(([^:#()]*)(?:#([^()]*))?\)", re.sub(r"`[^`]*`", "", prose(page))):
        yield (page.parent / target).resolve() if target else page, anchor


class Manual(Case):
    def test_the_readme_model_compiles_and_its_mistake_does_not(self):
        (model,), (message,) = blocks(README, "cpp"), blocks(README, "text")
        self.assertIn("loss", self.axle("check", self.write("bigram.cc", model)))
        self.write("bigram.cc", model.replace("targets, next)", "targets, vocab)"))
        self.assert_refused(["check", "bigram.cc"], " ".join(message.split()) + "\n")

    def test_the_tutorial_shows_the_files(self):
        files = [path.read_text() for path in (ROOT / "examples/tutorial").iterdir() if path.is_file()]
        shown = blocks(TUTORIAL, "c|cpp|cmake|python")
        self.assertGreaterEqual(len(shown), len(files))
        for block in shown:
            self.assertTrue(any(block in file or textwrap.indent(block, "  ") in file for file in files), block)

    def test_the_tutorial_runs_from_an_installation(self):
        prefix = self.install()
        examples = shutil.copytree(prefix / "share/doc/axle/examples", self.folder / "examples")
        path = os.pathsep.join([str(prefix / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(TUTORIAL, "console")), re.MULTILINE)
        self.assertGreater(len(steps), 5)
        for command, expected in steps:
            result = subprocess.run(
                f"exec 2>&1; {command}",
                shell=True,
                cwd=examples / "tutorial",
                env={**os.environ, "PATH": path},
                capture_output=True,
                text=True,
            )
            matches = doctest.OutputChecker().check_output(expected, result.stdout, doctest.ELLIPSIS)
            self.assertTrue(matches, f"{command}\n{result.stdout}")
            self.assertEqual(result.returncode, "axle: " in expected, f"{command}\n{result.stdout}")

    def test_links_lead_somewhere_and_every_page_is_two_from_the_readme(self):
        pages = sorted(ROOT.glob("docs/*.md"))
        listed = {target for target, _ in links(README) if target in pages}
        reached = listed | {target for page in listed for target, _ in links(page)}
        self.assertEqual(set(pages) - reached, set())
        for page in [README, ROOT / "CHANGELOG.md", *pages]:
            for target, anchor in links(page):
                with self.subTest(page=page.name, target=target.name, anchor=anchor):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))


if __name__ == "__main__":
    unittest.main()
