"""The graphs of `axle dump` as Graphviz reads them, and its page as a browser shows it."""

import json
import re
import unittest
from html.parser import HTMLParser
from urllib.parse import urlencode

from harness import AWKWARD, BIGRAM, BUILD, SMALL, Case

RECURRENT = BUILD / "tests/tools/recurrent.mlir"
MARKUP = "</script><!--<img src=x onerror=alert(1)>&amp;{{data}}"


class Dot(Case):
    def draw(self, *arguments):
        """The text of each node and box as it is drawn, and the edges between the first lines of those."""
        graph = json.loads(self.execute("dot", "-Tjson", input=self.axle("dump", *arguments, "--format=dot")).stdout)
        texts = [[step["text"] for step in node["_ldraw_"] if step["op"] == "T"] for node in graph["objects"]]
        return texts, {(texts[edge["tail"]][0], texts[edge["head"]][0]) for edge in graph["edges"]}

    def test_ops_have_their_types_lines_and_operands(self):
        texts, edges = self.draw(SMALL, "--function=divide")
        self.assertIn(["input divisor", "i32[row = up_to(8)]", "small.cc:16"], texts)
        self.assertLessEqual(
            {("input numerator", "divide"), ("input divisor", "divide"), ("divide", "output quotient")}, edges
        )
        self.assertNotIn(["forward"], texts)

    def test_launches_lead_from_inputs_to_outputs(self):
        for stage in ["fused", "tiles"]:
            with self.subTest(stage):
                texts, edges = self.draw(BIGRAM, f"--stage={stage}")
                self.assertTrue(any("next = 256, reduced" in lines for lines in texts), texts)
                reached = {"param table"}
                for _ in edges:
                    reached |= {head for tail, head in edges if tail in reached}
                self.assertIn("output loss", reached)

    def test_a_loop_is_a_box(self):
        for stage, title in [("axle", "scan along time"), ("tiles", "for each of up_to(time, 100)")]:
            texts, _ = self.draw(RECURRENT, f"--stage={stage}")
            self.assertTrue(any(lines[0].startswith(title) for lines in texts), texts)

    def test_names_stay_text(self):
        texts, _ = self.draw(AWKWARD, "--function=reset")
        self.assertIn('param */ "gewichté" $name\\x0a#error ??/', [lines[0] for lines in texts])


class Texts(HTMLParser):
    """Finds the text of elements by the ids and classes of them and around them."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        names = {tag, f"#{attributes.get('id')}", *attributes.get("class", "").split()}
        self.elements.append({"names": names, "around": set().union(*(e["names"] for e in self.open)), "text": ""})
        if tag not in ("meta", "link", "input", "img"):
            self.open.append(self.elements[-1])

    def handle_endtag(self, tag):
        self.open.pop()

    def handle_data(self, data):
        for element in self.open:
            element["text"] += data

    def __call__(self, around, name):
        return [e["text"] for e in self.elements if name in e["names"] and around in e["around"]]


class Page(Case):
    def dump(self, *arguments):
        page = self.axle("dump", *arguments, "--format=html")
        self.write("page.html", page)
        return json.loads(Texts(page)("body", "#data")[0])

    def browse(self, **address):
        # The sandbox cannot start as root, as in a container.
        flags = ["--no-sandbox", "--disable-gpu", "--window-size=1900,1200", "--enable-logging=stderr", "--dump-dom"]
        url = f"{(self.folder / 'page.html').as_uri()}#{urlencode(address)}"
        result = self.execute("chromium-headless-shell", *flags, f"--user-data-dir={self.folder}", url, timeout=120)
        self.assertNotIn("CONSOLE", result.stderr)
        return Texts(result.stdout)

    def test_a_line_leads_to_its_ops_launches_and_code(self):
        self.dump(BIGRAM)
        page = self.browse(line="0.15", tab="asm")
        self.assertIn("nn::sparse_cross_entropy_mean(logits", page("#source", "chosen")[0])
        self.assertTrue(any("sparse_cross_entropy_mean" in row for row in page("#graph", "marked")))
        self.assertFalse(any("table" in row for row in page("#graph", "marked")))
        self.assertTrue(page("#launches", "marked"))
        self.assertIn("next 256 reduced", page("#detail", "pill"))
        self.assertRegex(page("#detail", "pre")[0], r"(?s)^kernel_\d+:.*\tret")
        self.assertTrue(page("#workspace", "marked"))

    def test_figures_are_those_of_a_call(self):
        self.dump(BIGRAM)
        for batch, token in [(1, 3), (64, 512)]:
            with self.subTest(batch=batch, token=token):
                self.write_npy("ids.npy", "I32", [batch, token], [0] * batch * token)
                report = json.loads(self.axle("bench", BIGRAM, "--inputs=ids=ids.npy", "--json", "--repeat=1"))
                page = self.browse(**{"extent.batch": batch, "extent.token": token})
                shown = page("header", "#totals")[0] + page("#workspace", "quiet")[0]
                figures = [
                    float(n) * 1000 ** " kMG".index(p or " ") for n, p in re.findall(r"(\d[\d.]*) ([kMG]?)", shown)
                ]
                work = [sum(launch[key] for launch in report["launches"]) for key in ("bytes", "operations")]
                for found, wanted in zip(
                    figures[:4], [report["kernels"], *work, report["workspace_bytes"]], strict=True
                ):
                    self.assertAlmostEqual(found, wanted, delta=wanted / 200, msg=shown)

    def test_a_loop_counts_each_round(self):
        self.dump(RECURRENT)
        self.write_npy("x.npy", "F32", [7, 8], [0] * 56)
        report = json.loads(self.axle("bench", RECURRENT, "--inputs=x=x.npy", "--json", "--repeat=1"))
        self.assertIn(7, [group["launches"] for group in report["profile"]])
        page = self.browse(**{"extent.time": 7})
        self.assertRegex(page("header", "#totals")[0], f"^{report['kernels']} launches")
        self.assertRegex(" ".join(page("#launches", "row")), r"for each of \|time\|.*kernel_\d+ \u00d77 .*tanh")
        self.assertTrue(any("window" in row for row in page("#graph", "row")))

    def test_names_and_sources_stay_text(self):
        self.write("model.cc", f"// {MARKUP}\n" * 20)
        text = re.sub(r'"[^"]*bigram\.cc"', '"model.cc"', BIGRAM.read_text()).replace('"table"', f'"{MARKUP}"')
        self.dump(self.write("model.mlir", text))
        page = self.browse(find=MARKUP)
        self.assertIn(MARKUP, page("#source", "code")[0])
        self.assertIn(MARKUP, page("#graph", "marked")[0])
        self.assertIn(MARKUP, page("#detail", "link"))
        self.assertEqual(page("body", "img"), [])

    def test_only_sources_are_copied_in(self):
        self.write("notes.txt", "private\n" * 20)
        text = re.sub(r'"[^"]*bigram\.cc"', '"notes.txt"', BIGRAM.read_text())
        self.assertEqual(self.dump(self.write("model.mlir", text))["files"], [{"name": "notes.txt", "text": None}])

    def test_each_kernel_has_its_own_code(self):
        for flags, stages in [
            (["--stage=llvm"], ["asm", "llvm"]),
            (["--target=cuda", "--stage=kernels"], ["kernels", "ptx"]),
        ]:
            for kernel in self.dump(BIGRAM, *flags)["kernels"]:
                self.assertEqual(sorted(kernel["code"]), [*stages, "tiles"])
                for code in kernel["code"].values():
                    self.assertEqual(set(re.findall(r"kernel_\d+", code)), {kernel["name"]})


if __name__ == "__main__":
    unittest.main()
