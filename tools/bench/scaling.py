"""Measures what two ranks on this machine pay for messages, and predicts the scaling of training steps from that."""

import argparse
import json
import math
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
TRANSPORTS = {
    "shared memory": "--mca btl self,vader",
    "TCP on loopback": "--mca btl self,tcp --mca btl_tcp_if_include lo",
}
# The settings of gpt_step.cc, the rows that give each rank 1,024 tokens, and the calls of which the fastest counts.
MODELS = {
    "small GPT": ("vocab_size=256,n_positions=64,n_embd=128,n_head=4,n_layer=4", 16, "--repeat=10"),
    "GPT-2 124M": ("n_positions=256", 4, "--repeat=1"),
}
MESSAGE_ELEMENTS = [1, 1 << 14, 1 << 20, 1 << 24]
# Before each call.
MEETINGS = 2


@dataclass(frozen=True)
class Link:
    name: str
    # Of an all-reduce between two ranks: its least time, and what each byte adds.
    latency_ms: float
    ms_per_byte: float

    def behind(self, gigabits: float, latency_ms: float) -> "Link":
        """With a wire too, whose time overlaps none of the software's."""
        return Link(f"{gigabits:g} Gb/s", self.latency_ms + latency_ms, self.ms_per_byte + 8e-6 / gigabits)

    def step_ms(self, ranks: int, messages: list[int]) -> float:
        """The largest message goes round a ring, and the others by recursive doubling."""
        doublings = (MEETINGS + len(messages) - 1) * math.ceil(math.log2(ranks))
        ring = 2 * (ranks - 1) * (self.latency_ms + max(messages) / ranks * self.ms_per_byte)
        return doublings * self.latency_ms + ring


def bench(axle: Path, model: Path, *flags: str, ranks: int = 1, transport: str = "shared memory") -> Any:
    job = f"mpirun --allow-run-as-root -n {ranks} --mca pml ob1 {TRANSPORTS[transport]}".split()
    return json.loads(subprocess.check_output([*job, axle, "bench", model, "--threads=1", "--json", *flags]))


def messages_of(report: Any) -> list[Any]:
    return [launch for launch in report["launches"] if launch["kernel"] == "all_reduce"]


def compile_model(axle: Path, source: str, folder: Path, *flags: str) -> Path:
    command: list[str | Path] = [
        axle,
        "compile",
        HERE / source,
        "--cpu=native",
        "--shared",
        "--name=model",
        f"--out={folder}",
    ]
    subprocess.run([*command, *flags], check=True)
    return folder / "libmodel.so"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def measure_links(axle: Path, folder: Path) -> list[Link]:
    model = compile_model(axle, "messages.cc", folder, "--shard=batch")
    print_header("ms for an all-reduce of", *(f"{4 * elements:,} B" for elements in MESSAGE_ELEMENTS))
    links = []
    for transport in TRANSPORTS:
        times = []
        for elements in MESSAGE_ELEMENTS:
            np.save(folder / "x.npy", np.ones((2, elements), np.float32))
            report = bench(axle, model, f"--inputs=x={folder}/x.npy", "--repeat=15", ranks=2, transport=transport)
            times.append(messages_of(report)[0]["median_ms"])
        print_row(transport, *(f"{time:.3g}" for time in times))
        links.append(Link(transport, times[0], times[-1] / (4 * MESSAGE_ELEMENTS[-1])))
    return links


def check_prediction(axle: Path, folder: Path, links: list[Link]) -> None:
    settings, rows, repeat = MODELS["small GPT"]
    print_header("ms for a step of the small GPT", "measured", "predicted")
    plain, one, two = (
        compile_model(axle, "gpt_step.cc", folder / str(i), f"--set={settings},batch={rows * ranks}", *flags)
        for i, (ranks, flags) in enumerate([(1, []), (1, ["--shard=batch"]), (2, ["--shard=batch"])])
    )
    print_row("not sharded", f"{bench(axle, plain, repeat)['min_ms']:.3g}", "")
    alone = bench(axle, one, repeat)
    print_row("one rank", f"{alone['min_ms']:.3g}", "")
    for link in links:
        predicted = alone["min_ms"] + link.step_ms(2, [message["bytes"] for message in messages_of(alone)])
        measured = bench(axle, two, repeat, ranks=2, transport=link.name)["min_ms"]
        print_row(f"two ranks, {link.name}", f"{measured:.3g}", f"{predicted:.3g}")


def predict(axle: Path, folder: Path, links: list[Link], names: list[str]) -> None:
    cases = [(link, ranks) for link in links for ranks in (8, 64)]
    print_header("model", "step, ms", "gradients, MB", *(f"{ranks} on {link.name}" for link, ranks in cases))
    for name in names:
        settings, rows, repeat = MODELS[name]
        model = compile_model(axle, "gpt_step.cc", folder, f"--set={settings},batch={rows}", "--shard=batch")
        report = bench(axle, model, repeat)
        step, messages = report["min_ms"], [message["bytes"] for message in messages_of(report)]
        speed_ups = [ranks * step / (step + link.step_ms(ranks, messages)) for link, ranks in cases]
        print_row(name, f"{step:.0f}", f"{max(messages) / 1e6:.1f}", *(f"{ratio:.1f}x" for ratio in speed_ups))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axle", type=Path, required=True)
    parser.add_argument("--models", nargs="*", choices=list(MODELS), default=list(MODELS), help="whose scaling to give")
    parser.add_argument("--gigabits", nargs="+", type=float, default=[10, 100], help="each rank's link, per second")
    parser.add_argument("--latency", type=float, default=20, help="what the network adds to a hop, in microseconds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        links = measure_links(arguments.axle, folder)
        check_prediction(arguments.axle, folder, links)
        networks = [links[-1].behind(gigabits, arguments.latency / 1e3) for gigabits in arguments.gigabits]
        predict(arguments.axle, folder, networks, arguments.models)


if __name__ == "__main__":
    main()
