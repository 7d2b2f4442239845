"""Fits the polynomials of the vectorised math and prints polynomials.h. Needs mpmath."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.prec = 400
Real = Any
NODES = 200
REWEIGHTINGS = 30


@dataclass(frozen=True)
class Fit:
    name: str
    formula: str
    target: Callable[[Real], Real]
    # What an error of the polynomial is multiplied by to give the relative error of the function's result.
    weight: Callable[[Real], Real]
    low: Real
    high: Real
    terms: tuple[int, int]  # for f32 and for f64


def solve(points: list[Real], values: list[Real], weights: list[Real], powers: range) -> list[Real]:
    """The coefficients of the given powers, by weighted least squares."""
    moments = [mp.fdot(weights, [x**k for x in points]) for k in range(2 * powers.stop)]
    right = [mp.fdot(weights, [v * x**k for x, v in zip(points, values, strict=True)]) for k in powers]
    return list(mp.lu_solve(mp.matrix([[moments[i + j] for j in powers] for i in powers]), right))


def fit(spec: Fit, terms: int, precision: int) -> tuple[list[Real], Real]:
    """Lawson's iteration towards the minimax fit. Later coefficients make up for the rounding of earlier ones."""
    middle, radius = (spec.high + spec.low) / 2, (spec.high - spec.low) / 2
    points = [middle + radius * mp.cos(mp.pi * (i + 0.5) / NODES) for i in range(NODES)]
    values = [spec.target(x) for x in points]
    scales = [abs(spec.weight(x)) for x in points]
    weights = [s * s for s in scales]
    for _ in range(REWEIGHTINGS):
        exact = solve(points, values, weights, range(terms))[::-1]
        errors = [abs(mp.polyval(exact, x) - v) * s for x, v, s in zip(points, values, scales, strict=True)]
        weights = [w * e / max(errors) for w, e in zip(weights, errors, strict=True)]
    rounded = []
    for power in range(terms):
        first = solve(points, values, weights, range(power, terms))[0]
        with mp.workprec(precision):
            rounded.append(+first)
        values = [v - rounded[-1] * x**power for x, v in zip(points, values, strict=True)]
    return rounded, max(abs(v) * s for v, s in zip(values, scales, strict=True))


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: function(mp.sqrt(z))


FITS = [
    Fit(
        name="exp",
        formula="exp(r) = 1 + r + r^2 P(r) for |r| <= ln(2) / 2",
        target=lambda r: (mp.expm1(r) - r) / r**2,
        weight=lambda r: r**2 / mp.expm1(r),
        low=-mp.ln2 / 2,
        high=mp.ln2 / 2,
        terms=(5, 11),
    ),
    Fit(
        name="log",
        formula="log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2) for |s| <= 3 - sqrt(8)",
        target=of_square(lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5),
        weight=lambda z: z**2 / 2,
        low=mp.mpf(0),
        high=(3 - mp.sqrt(8)) ** 2,
        terms=(2, 8),
    ),
    Fit(
        name="erf_near",
        formula="erf(x) = x + x P(x^2) for |x| <= 1",
        target=of_square(lambda x: mp.erf(x) / x - 1),
        weight=of_square(lambda x: x / mp.erf(x)),
        low=mp.mpf(0),
        high=mp.mpf(1),
        terms=(7, 12),
    ),
    Fit(
        name="erf_far",
        formula="erf(1 + t) = 1 - exp(P(t)) for 0 <= t <= 5",
        target=lambda t: mp.log(mp.erfc(1 + t)),
        weight=lambda t: mp.erfc(1 + t),
        low=mp.mpf(0),
        high=mp.mpf(5),
        terms=(7, 18),
    ),
    Fit(
        name="sin",
        formula="sin(r) = r + r^3 P(r^2) for |r| <= pi / 4",
        target=of_square(lambda r: (mp.sin(r) - r) / r**3),
        weight=of_square(lambda r: r**3 / mp.sin(r)),
        low=mp.mpf(0),
        high=(mp.pi / 4) ** 2,
        terms=(3, 6),
    ),
    Fit(
        name="cos",
        formula="cos(r) = 1 + r^2 P(r^2) for |r| <= pi / 4",
        target=of_square(lambda r: (mp.cos(r) - 1) / r**2),
        weight=of_square(lambda r: r**2 / mp.cos(r)),
        low=mp.mpf(0),
        high=(mp.pi / 4) ** 2,
        terms=(4, 7),
    ),
]


def main() -> None:
    print("// The coefficients of the vectorised math, lowest power first, as fit_polynomials.py prints them.")
    print("#pragma once\n\n#include <array>\n\nnamespace axle::lower::polynomials {")
    for spec in FITS:
        print(f"\n// {spec.formula}")
        for suffix, terms, precision in zip(("f32", "f64"), spec.terms, (24, 53), strict=True):
            coefficients, error = fit(spec, terms, precision)
            numbers = ", ".join(f"{float(c):.{9 if precision == 24 else 17}g}" for c in coefficients)
            print(f"// Relative error {float(error):.1e}")
            print(f"inline constexpr std::array {spec.name}_{suffix} = {{{numbers}}};")
    print("\n}  // namespace axle::lower::polynomials")


if __name__ == "__main__":
    main()
