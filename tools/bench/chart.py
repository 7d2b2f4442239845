"""Draws the speed-ups in the Markdown tables of the standard input as an SVG chart, on the standard output."""

import math
import re
import sys
from html import escape

ROW_HEIGHT = 15
CHARACTER_WIDTH = 6.7
PLOT_WIDTH = 420
TOP = 44
AHEAD, BEHIND, INK, GRID = "#2f7ebd", "#d9730d", "#24292f", "#d8dee4"


def read_speed_ups(lines: list[str]) -> list[tuple[str, float]]:
    """Each row's first cell, with the first that looks like 1.23x."""
    matches = (re.match(r"\| *([^|]+?) *\|(?:.*?\|)?? *\**(\d+\.\d+)x\** *\|", line) for line in lines)
    return [(match[1].strip("`"), float(match[2])) for match in matches if match]


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(speed_ups: list[tuple[str, float]]) -> str:
    """Bars start at 1x on a logarithmic scale, so that twice as fast is as long as half as fast."""
    powers = [math.log2(max(ratio, 0.01)) for _, ratio in speed_ups]
    least, most = math.floor(min(0, *powers)), math.ceil(max(1, *powers))
    left = 24 + CHARACTER_WIDTH * max(len(name) for name, _ in speed_ups)
    width, bottom = left + PLOT_WIDTH + 50, TOP + ROW_HEIGHT * len(speed_ups)

    def x_of(power: float) -> float:
        return left + PLOT_WIDTH * (power - least) / (most - least)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 8}" font-family="monospace"'
        f' font-size="11" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(width / 2, 16, "Axle's speed-up over the fastest peer", "middle"),
    ]
    for tick in range(least, most + 1):
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP - 4}V{bottom}" stroke="{GRID if tick else INK}"/>')
        parts.append(text(x_of(tick), TOP - 8, f"{2**tick:g}x", "middle"))
    for i, ((name, ratio), power) in enumerate(zip(speed_ups, powers, strict=True)):
        y = TOP + ROW_HEIGHT * i
        start, end = sorted([x_of(0), x_of(power)])
        colour = AHEAD if power >= 0 else BEHIND
        parts.append(f'<rect x="{start:.0f}" y="{y + 2}" width="{end - start:.0f}" height="11" fill="{colour}"/>')
        parts += [text(left - 10, y + 11, name, "end"), text(end + 4, y + 11, f"{ratio:.2f}x", "start")]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    found = read_speed_ups(sys.stdin.readlines())
    if not found:
        sys.exit("the input has no table row with a speed-up such as 1.23x")
    print(draw(found))
