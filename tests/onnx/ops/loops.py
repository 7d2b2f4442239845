"""Control flow and recurrences."""

import numpy as np
from adapter import Static, fitted, op, with_elements
from value import constant, dot, full, iota, scan, stack, where

from .layers import by_heads, grouped, like, ungrouped


@op("If")
def if_op(condition, *, then_branch, else_branch):
    if condition.is_fixed:
        return then_branch() if condition.known().item() else else_branch()
    return [where(fitted(condition, {}), *pair) for pair in zip(then_branch(), else_branch(), strict=True)]


@op("Loop")
def loop(rounds: Static, goes_on, *carries, body):
    """The number of rounds decides the results' shapes, so the loop is unrolled."""
    count, rows = len(carries), []
    while len(rows) < rounds and goes_on.known().item():
        number = np.array(len(rows), np.int64)
        goes_on, *results = body(with_elements(constant(number), number), goes_on, *carries)
        carries = results[:count]
        rows.append(results[count:])
    return *carries, *(stack("round", ys).order("round", *ys[0].names) for ys in zip(*rows, strict=True))


@op("Scan")
def scan_op(*operands, body, num_scan_inputs, version):
    if version < 9:
        assert operands[0] is None, "lengths of sequences"
        rows = [[x.at(x.names[0], i) for x in operands[1:]] for i in range(operands[1].shape[0])]
        results = [scan_op(*row, body=body, num_scan_inputs=num_scan_inputs, version=9) for row in rows]
        return [stack("batch", ys).order("batch", *ys[0].names) for ys in zip(*results, strict=True)]

    def step(carries, xs):
        results = body(*carries, *xs)
        return [y.named(*x.names) for x, y in zip(carries, results, strict=False)], results[len(carries) :]

    xs = [x.rename(x.names[0], "time") for x in operands[-num_scan_inputs:]]
    carries, ys = scan("time", list(operands[:-num_scan_inputs]), xs, step)
    return *carries, *(y.order("time", *(name for name in y.names if name != "time")) for y in ys)


def recurrence(gates, states):
    """Makes an op of step(from the input, from a state, states..., further operands...), which gives new states."""

    def register(step):
        def apply(x, w, r, bias=None, lengths=None, *rest, hidden_size, layout=0, direction="forward"):
            steps = ["batch", "time"] if layout else ["time", "batch"]
            state_axes = ["batch", "direction", "unit"] if layout else ["direction", "batch", "unit"]
            x, units = x.named(*steps, "input"), {"gate": gates, "unit": hidden_size}
            w = w.named("direction", "rows", "input").split("rows", **units)
            r = r.named("direction", "rows", "previous").split("rows", **units)
            ways = w.dims["direction"]
            bias = full(0, x.dtype, direction=ways, rows=2 * gates * hidden_size) if bias is None else bias
            bias = bias.named("direction", "rows").split("rows", side=2, **units).sum("side")
            zeros = full(0, x.dtype, direction=ways, batch=x.dims["batch"], unit=hidden_size)
            given = [*rest, *[None] * states][:states]

            def advance(carries, xs):
                def recur(state):
                    return dot(state.rename("unit", "previous"), r, "previous")

                new = step(xs[0], recur, *carries, *rest[states:])
                if lengths is not None:
                    new = [where(xs[1], one, old) for one, old in zip(new, carries, strict=True)]
                return new, [new[0] if lengths is None else where(xs[1], new[0], 0)]

            # Both directions share one loop, in which the last one sees time from its end.
            time = iota("time", x.dims["time"])
            if direction != "forward":
                time = where(iota("direction", ways) == ways - 1, x.dims["time"] - 1 - time, time)
            xs = [(dot(x, w, "input") + bias).gather(time, "time")]
            if lengths is not None:
                xs.append(time < lengths.named("batch"))
            last, [ys] = scan("time", [zeros if y is None else y.named(*state_axes) for y in given], xs, advance)
            ys = ys.gather(time, "time")
            all_axes = ["batch", "time", "direction", "unit"] if layout else ["time", *state_axes]
            return ys.order(*all_axes), *(y.order(*state_axes) for y in last)

        return apply

    return register


@op("RNN")
@recurrence(gates=1, states=1)
def rnn(fresh, recur, hidden):
    return [(fresh + recur(hidden)).at("gate", 0).tanh()]


@op("GRU")
@recurrence(gates=3, states=1)
def gru(fresh, recur, hidden):
    gates = (fresh + recur(hidden)).sigmoid()
    keep, reset = gates.at("gate", 0), gates.at("gate", 1)
    return [keep * hidden + (1 - keep) * (fresh + recur(reset * hidden)).at("gate", 2).tanh()]


@op("LSTM")
@recurrence(gates=4, states=2)
def lstm(fresh, recur, hidden, cell, peepholes=None):
    sums = fresh + recur(hidden)

    def gate(number, cell):
        total = sums.at("gate", number)
        if peepholes is not None:
            size = cell.dims["unit"]
            total += cell * peepholes.named("direction", "unit").slice("unit", number * size, size)
        return total.sigmoid()

    cell = gate(2, cell) * cell + gate(0, cell) * sums.at("gate", 3).tanh()
    return [gate(1, cell) * cell.tanh(), cell]


@op("LinearAttention")
def linear_attention(
    query, key, value, state=None, decay=None, rate=None, *,
    q_num_heads, kv_num_heads, scale=0.0, update_rule="gated_delta", v_num_heads=0, chunk_size=None,
):  # fmt: skip
    q, k = by_heads(query, q_num_heads, "time", "depth"), by_heads(key, kv_num_heads, "time", "depth")
    heads = v_num_heads or kv_num_heads
    if v_num_heads:
        q, k = (x.gather(iota("head", heads) / (heads // kv_num_heads), "head") for x in (q, k))
    q, v = grouped(q, heads), by_heads(value, heads, "time", "width")
    dims = {name: (k.dims | v.dims)[name] for name in ("batch", "head", "depth", "width")}
    xs = {"q": q, "k": k, "v": v}
    if "gated" in update_rule:
        xs["decay"] = fitted(by_heads(decay, heads, "time", "depth"), k.dims)
    if "delta" in update_rule:
        xs["rate"] = fitted(rate.named("batch", "time", "head"), k.dims)

    def step(carries, elements):
        [memory], now = carries, dict(zip(xs, elements, strict=True))
        if "decay" in now:
            memory *= now["decay"].exp()
        news = now["rate"] * (now["v"] - dot(memory, now["k"], "depth")) if "rate" in now else now["v"]
        memory += dot(now["k"], news)
        return [memory], [dot(now["q"], memory, "depth") * (scale or dims["depth"] ** -0.5), memory]

    first = full(0, "f32", **dims) if state is None else state.named(*dims).cast("f32")
    [last], [y, states] = scan("time", [first], [x.cast("f32") for x in xs.values()], step)
    y = like(ungrouped(y, "time", "width"), query, "time", "width")
    kept = query.dtype if state is None else state.dtype
    return y.cast(query.dtype), last.order(*dims).cast(kept), states.order("batch", "time", *list(dims)[1:]).cast(kept)
