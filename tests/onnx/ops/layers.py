"""Softmax, norms, losses and attention, through Axle's own layers wherever one fits."""

import math

from adapter import fitted, op
from value import concat, dot, full, iota, record, stack, where

from .reductions import restored
from .shapes import padded


@op("Softmax")
def softmax(x, *, axis=-1):
    return x.softmax(x.names[axis])


@op("LogSoftmax")
def log_softmax(x, *, axis=-1):
    return x.log_softmax(x.names[axis])


def normalised(layer, x, weights, names, epsilon):
    """Axle's norms take one axis."""
    dims = {name: x.dims[name] for name in names}
    operands = [x, *(fitted(weight, dims).broadcast(**dims) for weight in weights)]
    result = record(layer, *(y.merge("channel", *names) for y in operands), axes=["channel"], eps=str(epsilon))
    return result.split("channel", **dims).order(*x.names)


@op("LayerNormalization")
def layer_norm(x, scale, bias, *, axis=-1, epsilon=1e-5):
    names = x.names[axis:]
    statistics = x.mean(*names), (x.variance(*names) + epsilon).rsqrt()
    return normalised("nn::layer_norm", x, [scale, bias], names, epsilon), *(restored(y, x, True) for y in statistics)


@op("RMSNormalization")
def rms_norm(x, scale, *, axis=-1, epsilon=1e-5):
    return normalised("nn::rms_norm", x, [scale], x.names[axis:], epsilon)


def standardised(x, names, epsilon):
    return normalised("nn::layer_norm", x, [full(1, x.dtype), full(0, x.dtype)], names, epsilon)


@op("InstanceNormalization")
def instance_norm(x, scale, bias, *, epsilon=1e-5):
    return standardised(x, x.names[2:], epsilon) * scale.named(x.names[1]) + bias.named(x.names[1])


@op("GroupNormalization")
def group_norm(x, scale, bias, *, num_groups, epsilon=1e-5):
    channel = x.names[1]
    groups = x.split(channel, group=num_groups, member=x.shape[1] // num_groups)
    x = standardised(groups, groups.names[2:], epsilon).merge(channel, "group", "member")
    return x * scale.named(channel) + bias.named(channel)


@op("BatchNormalization")
def batch_norm(x, *channels, epsilon=1e-5, momentum=0.9, training_mode=0):
    scale, bias, *kept = (tensor.named(x.names[1]) for tensor in channels)
    others = [x.names[0], *x.names[2:]]
    used = (x.mean(*others), x.variance(*others)) if training_mode else kept
    running = (momentum * old + (1 - momentum) * new for old, new in zip(kept, used, strict=True))
    return (x - used[0]) * (used[1] + epsilon).rsqrt() * scale + bias, *running


@op("MeanVarianceNormalization")
def mean_variance_norm(x, *, axes=(0, 2, 3), epsilon=1e-9):
    names = [x.names[axis] for axis in axes]
    return (x - x.mean(*names)) / (x.variance(*names).sqrt() + epsilon)


@op("LpNormalization")
def lp_norm(x, *, axis=-1, p=2):
    norm = (abs(x) ** p).sum(x.names[axis]) ** (1 / p)
    return where(norm == 0, 0, x / norm)


def weighted_loss(losses, targets, weights, ignore_index, reduction):
    counts = full(1, losses.dtype, **targets.dims)
    if weights is not None:
        counts = weights.named("class").gather(counted(targets, ignore_index), "class").cast(losses.dtype)
    if ignore_index is not None:
        counts = where(targets == ignore_index, 0, counts)
    losses = (losses * counts).order(*targets.names)
    if reduction == "none":
        return losses
    return losses.sum(*losses.names) / (counts.sum(*counts.names) if reduction == "mean" else 1)


def counted(targets, ignore_index):
    return targets if ignore_index is None else where(targets == ignore_index, 0, targets)


@op("NegativeLogLikelihoodLoss")
def negative_log_likelihood(x, targets, weights=None, *, ignore_index=None, reduction="mean"):
    x = x.named(targets.names[0], "class", *targets.names[1:])
    return weighted_loss(-x.gather(counted(targets, ignore_index), "class"), targets, weights, ignore_index, reduction)


@op("SoftmaxCrossEntropyLoss")
def cross_entropy(x, targets, weights=None, *, ignore_index=None, reduction="mean"):
    x = x.named(targets.names[0], "class", *targets.names[1:])
    options = {"axes": ["class"]} | ({} if ignore_index is None else {"ignore": str(ignore_index)})
    if weights is None and reduction == "mean":
        return record("nn::sparse_cross_entropy_mean", x, targets, **options).cast(x.dtype), x.log_softmax("class")
    losses = record("nn::sparse_cross_entropy", x, targets, **options)
    return weighted_loss(losses, targets, weights, ignore_index, reduction).cast(x.dtype), x.log_softmax("class")


def by_heads(x, heads, token, depth):
    """[batch, head, token, depth], from that or from [batch, token, head * depth]."""
    if len(x.dims) == 4:
        return x.named("batch", "head", token, depth)
    x = x.named("batch", token, "channel").split("channel", head=heads, **{depth: x.shape[2] // heads})
    return x.order("batch", "head", token, depth)


def grouped(x, heads):
    """Gives the queries that share a head of keys an axis that the keys lack."""
    return x.rename("head", "all").split("all", head=heads, member=x.dims["head"] // heads) if "head" in x.dims else x


def ungrouped(x, *rest):
    return x.merge("all", "head", "member").rename("all", "head").order("batch", "head", *rest)


def like(x, model, token, depth):
    """The reverse of by_heads."""
    return x if len(model.dims) == 4 else x.merge("channel", "head", depth).order("batch", token, "channel")


@op("Attention")
def attention(
    query, key, value, mask=None, past_key=None, past_value=None, lengths=None, *,
    outputs, q_num_heads=None, kv_num_heads=None, scale=None, is_causal=0, softcap=0.0, qk_matmul_output_mode=0,
    left_window_size=-1, right_window_size=-1, softmax_precision=None,
):  # fmt: skip
    q = by_heads(query, q_num_heads, "query", "depth")
    k, v = by_heads(key, kv_num_heads, "key", "depth"), by_heads(value, kv_num_heads, "key", "width")
    if past_key is not None:
        k, v = (concat("key", [past.named(*x.names), x]) for past, x in ((past_key, k), (past_value, v)))
    keys, hidden = iota("key", k.dims["key"], "i64"), -math.inf

    conditions = [] if lengths is None else [keys < lengths.named("batch")]
    start = k.dims["key"] - key.shape[-2] if lengths is None else lengths.named("batch") - q.dims["query"]
    queries = iota("query", q.dims["query"], "i64") + start
    if is_causal or right_window_size >= 0:
        conditions.append(queries + (0 if is_causal else right_window_size) >= keys)
    if left_window_size >= 0:
        conditions.append(queries - left_window_size <= keys)
    if mask is not None:
        mask = mask.named(*["batch", "head", "query", "key"][-len(mask.dims) :])
        mask = padded(mask, "key", 0, k.dims["key"] - mask.dims["key"], hidden if mask.is_float else False)
        mask = grouped(fitted(mask, q.dims | keys.dims), k.dims["head"])
    for is_visible in conditions:
        mask = is_visible if mask is None else where(is_visible, mask, hidden if mask.is_float else False)

    q, stages = grouped(q, k.dims["head"]), None
    if softcap or outputs > 3:
        scores = dot(q, k, "depth") * (scale or q.dims["depth"] ** -0.5)
        capped = (scores / softcap).tanh() * softcap if softcap else scores
        masked = capped if mask is None else capped + mask if mask.is_float else where(mask, capped, hidden)
        stages = [scores, capped, masked, where(masked.max("key") == hidden, 0, masked.softmax("key"))]
        y = dot(stages[-1], v, "key")
    else:
        options = {} if scale is None else {"scale": str(scale)}
        y = record("nn::attention", q, k, v, *([] if mask is None else [mask]), axes=["depth", "key"], **options)
    y = like(ungrouped(y, "query", "width"), query, "query", "width")
    return y, k, v, stages and ungrouped(stages[qk_matmul_output_mode], "query", "key")


@op("FlexAttention")
def flex_attention(query, key, value, *, scale=None, score_mod=None, prob_mod=None):
    heads, names = key.shape[1], ["batch", "head", "query", "key"]
    q = grouped(by_heads(query, None, "query", "depth"), heads)
    scores = dot(q, by_heads(key, None, "key", "depth"), "depth", dtype="f64" if q.dtype == "f64" else "f32")
    scores = ungrouped(scores * (scale or query.shape[3] ** -0.5), "query", "key")
    shares = (score_mod(scores)[0].named(*names) if score_mod else scores).softmax("key")
    shares = prob_mod(shares)[0].named(*names) if prob_mod else shares
    y = dot(grouped(shares, heads), by_heads(value, None, "key", "width").cast(shares.dtype), "key")
    return ungrouped(y, "query", "width").cast(query.dtype)


@op("RotaryEmbedding")
def rotary_embedding(tensor, cos, sin, positions=None, *, interleaved=0, num_heads=0, rotary_embedding_dim=0):
    x = by_heads(tensor, num_heads, "token", "depth")
    turned = rotary_embedding_dim or x.dims["depth"]
    if positions is None:
        cos, sin = (table.named("batch", "token", "pair") for table in (cos, sin))
    else:
        cos, sin = (t.named("place", "pair").gather(positions.named("batch", "token"), "place") for t in (cos, sin))
    parts = {"pair": turned // 2, "side": 2} if interleaved else {"side": 2, "pair": turned // 2}
    pairs = x.slice("depth", 0, turned).split("depth", **parts)
    first, second = pairs.at("side", 0), pairs.at("side", 1)
    pairs = stack("side", [first * cos - second * sin, first * sin + second * cos])
    return like(x.write(pairs.merge("depth", *parts), "depth", full(0, "i32")), tensor, "token", "depth")
