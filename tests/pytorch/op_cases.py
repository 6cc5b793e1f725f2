"""Python expressions that cover the import rules. Each family becomes one program, with an output for each expression."""

# ruff: noqa: E501

import re
from dataclasses import dataclass

import torch
import torch.ao.quantization.fx._decomposed  # Registers PT2E's ops.
import torchvision
from torch.utils import _pytree

from .capture import Function

NAMESPACE = {
    "torch": torch,
    "F": torch.nn.functional,
    "aten": torch.ops.aten,
    "pt2e": torch.ops.quantized_decomposed,
    "vision": torchvision.ops,
    "inf": float("inf"),
}


def make_inputs(seed=0, batch=2, height=6, width=9):
    """The tensors that expressions may name. DYNAMIC_AXES lists the axes that have the given sizes."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    def integers(low, high, *shape):
        return torch.randint(low, high, shape, generator=generator)

    return {
        "x": normal(batch, height, width),
        "y": normal(batch, height, width),
        "image": normal(batch, 4, height, width),
        "i": integers(-20, 20, batch, height, width),
        "mask": normal(batch, height, width) > 0,
        "unit": torch.rand(3, 5, generator=generator) * 0.9 + 0.05,
        "a": normal(3, 5),
        "b": normal(5, 4),
        "v": normal(4),
        "w": normal(4, 4, 3, 3),
        "volume": normal(2, 4, 4, 5, 6),
        "s": normal(),
        "j": integers(1, 6, 3, 5),
        "index": integers(0, 4, 3, 5),
        "order": torch.randperm(4, generator=generator)[:3],
        "special": torch.tensor([0.0, -0.0, 1.5, -2.5, float("inf"), -float("inf"), float("nan")]),
    }


DYNAMIC_AXES = {"x": [0, 1, 2], "y": [0, 1, 2], "image": [0, 2, 3], "i": [0, 1, 2], "mask": [0, 1, 2]}


@dataclass
class Family:
    source: str
    """Expressions with semicolons or line breaks between them. `{p|q}` stands for one with `p` and one with `q`."""
    refusing_targets: tuple[str, ...] = ()
    variants: tuple[str, ...] = ("raw",)
    """Which of the raw, the decomposed and the dynamic program are tested."""

    def list_expressions(self):
        return [
            expanded
            for text in re.split("[;\n]", self.source)
            if text.strip()
            for expanded in expand_choices(text.strip())
        ]

    def make_module(self):
        expressions = self.list_expressions()

        def evaluate(**inputs):
            outputs = {}
            for expression in expressions:
                for index, leaf in enumerate(_pytree.tree_leaves(eval(expression, NAMESPACE | inputs))):
                    outputs[re.sub(r"\W+", "_", f"y{len(outputs)}_{expression}_{index}")] = leaf
            return outputs

        return Function(evaluate)

    def make_inputs(self, **sizes):
        return {
            name: tensor
            for name, tensor in make_inputs(**sizes).items()
            if re.search(rf"(?<![\w.'])({name})\b(?![=']|\()", self.source)
        }


def expand_choices(text):
    if not (match := re.search(r"\{(.*?)\}", text)):
        return [text]
    return [
        expanded for choice in match[1].split("|") for expanded in expand_choices(text.replace(match[0], choice, 1))
    ]


ALL = ("raw", "decomposed", "dynamic")
STATIC = ("raw", "decomposed")
DYNAMIC = ("raw", "dynamic")

FAMILIES = {
    "math": Family(
        """
        a.{abs|absolute|asinh|atan|cos|cosh|erf|exp|neg|sign|sgn|sin|sinh|tan|tanh|deg2rad|rad2deg|exp2|expm1|frac}()
        unit.{log|log2|log10|log1p|sqrt|rsqrt|reciprocal|atanh|logit|sinc|square}(); unit.logit(0.2); (unit + 1).acosh()
        (a * 3).{ceil|floor|round|trunc|fix}(); (a * 1e-6).{expm1|log1p}(); (a * 100).round(decimals={1|-1})
        j.{abs|neg|sign|floor|round|square|sqrt|exp|sin|isnan|isinf|bitwise_not|logical_not}()
        special.{isnan|isinf|isfinite|isposinf|isneginf}(); special[:6].signbit(); special.nan_to_num(1.0, 2.0, -3.0)
        special.nan_to_num() > 3e38; ~(a > 0)
        """,
        variants=STATIC,
    ),
    "inverse_trigonometry": Family(
        "unit.{asin|acos}(); torch.atan2(a, a.flip(0) - 0.3); torch.atan2(a, unit, out=torch.empty(3, 5))", ("tflite",)
    ),
    "activations": Family(
        """
        F.{relu|relu6|sigmoid|silu|hardswish|hardsigmoid|mish|logsigmoid|selu|elu|celu|softplus|hardtanh|leaky_relu}(a * 4)
        F.{hardshrink|softshrink|tanhshrink|softsign|gelu|rrelu}(a); F.gelu(a, approximate='tanh')
        F.{elu|celu|leaky_relu|hardshrink|softshrink}(a, 0.3); aten.elu(a, 0.5, 2.0, 3.0)
        F.softplus(a * 3, 2.0, {1.0|20.0}); F.hardtanh(a, -0.2, 0.7); F.threshold(a, 0.1, 5.0)
        F.prelu(image, {v|v[:1]}); F.glu(image, 1); F.{softmax|log_softmax}(x, {0|-1}); s.softmax(0)
        j.softmax(1, torch.float32); aten._safe_softmax(a.masked_fill(a[:, :1] > 0, -inf), 1)
        F.{dropout|alpha_dropout|dropout2d}(image, 0.5, False); F.dropout(a, 0.0, True)
        aten.native_dropout(a, 0.5, False)
        """,
        variants=STATIC,
    ),
    "arithmetic": Family(
        """
        a {+|-|*|/|//|%} {unit|0.3|2}; {2|0.7} {+|-|*|/|**} unit; torch.{add|sub|rsub}(a, unit, alpha=3)
        aten.{add|sub|mul|div}.Scalar(a, 2.5); (j - 3) {+|*|/|//|%} {j|-2}
        torch.div({a|j - 4}, {j|-2}, rounding_mode={'trunc'|'floor'}); torch.fmod({a|j - 4}, {2|j})
        unit ** {2|3|0.5|-0.5|-1|1.7|a}; j ** 2
        torch.{maximum|minimum|max|fmax|fmin|copysign|hypot|logaddexp|xlogy|heaviside}(a, unit); torch.remainder(7, j)
        torch.ones_like(a) // 0.1; a.clamp({-0.5|None}, 0.5); a.clamp(-unit, unit); a.clamp_{min|max}(0.1)
        j.clamp(2, {4|3.5}); a.lerp(unit, {0.3|0.8|unit}); a.{addcmul|addcdiv}(a, unit, value=0.5)
        torch.isclose(a, a + unit * 1e-2, 1e-3, 5e-3)
        """,
        variants=STATIC,
    ),
    "logic": Family(
        """
        j {==|!=|<|<=|>|>=} {3|2.5|index}; a {<|>=} unit; torch.logical_{and|or|xor}(index, a > 0)
        (a > 0) {&|^|+|*|==|<} (unit > 0.5); torch.bitwise_or(a > 0, {True|j > 2})
        torch.{maximum|minimum}(a > 0, j > 2); torch.where(a > 0, {a|1|2.5}, {j|0}); a.masked_fill(j > 2, {-inf|s})
        (j - 3) {<<|>>} 2
        """,
        variants=STATIC,
    ),
    "bitwise": Family(
        "(j - 3) {&|^} {index|5}; torch.bitwise_or(j, {index|5}); (j - 3) >> 64; (j - 3) {<<|>>} index",
        ("openvino",),
        STATIC,
    ),
    "promotion": Family("""
        j.int() + {j|j[0, 0]|1|s|1.5|(a > 0)}; j.to(torch.uint8) - j.to(torch.int8) * 9; j.to(torch.uint8) * 100
        (a > 0) + 1; (a > 0) * 2.5; a.half() * {s|a|1e-3|j}; a.half() * 1e-3 * 1e5; (a.bfloat16() * 0.3).float() * 0 + 1
        torch.cat([j, a]); j.int().sum(); (a > 0).sum(0); (a * 5).to(torch.{int32|int64|bool|float16}); a.type_as(j)
        a.to(j); a.to('cpu'); j.int().add_(j); a.clone().lt_(unit)
        """),
    "creation": Family(
        """
        torch.{zeros|ones}(x.shape[1], 3); torch.full((x.shape[0], 2), {7|1.5|True|x.shape[1]})
        torch.{zeros_like|ones_like}(i); torch.full_like(x, 2, dtype=torch.int32); x.new_{zeros|ones}(x.shape[2])
        i.new_full((2,), 3); torch.scalar_tensor(2.5); torch.tensor([1, 2]) + 1; torch.arange({|2, }x.shape[2])
        torch.arange(x.shape[2], 0, -2); torch.arange(0, x.shape[1], 2, dtype=torch.float32); torch.arange(0.5, 2, 0.1)
        torch.linspace(-1, 2, {1|7}); torch.linspace(0, 10, 4, dtype=torch.int64); torch.eye(x.shape[1]{|, 3})
        torch.{hann|hamming}_window(8, {True|False}); torch.empty_like(x).fill_({2|s}); torch.empty(2, 3).zero_()
        torch.empty_strided((2, 3), (1, 2)).fill_(1); x.clone().copy_(i[0]); aten.copy(x, s); aten.fill(x, 3)
        """,
        variants=ALL,
    ),
    "views": Family(
        """
        x.view(-1, x.shape[2]); x.transpose(0, 2).reshape(x.shape[2], -1); x.flatten({|1|0, 1}); s.flatten(); x.ravel()
        image.unflatten(1, (2, -1)); x.view_as(y); a[None, :, None].squeeze({|0|1|(0, 2)}); x.unsqueeze({0|-1})
        x[:, :1].expand(2, -1, 3, -1); x[:1].expand_as(y); torch.broadcast_tensors(x[:1], y[:, :1]); x.permute(2, 0, -2)
        a.{t()|T|mT}; s.t(); x.swapaxes(0, 1); x.movedim({0, -1|(0, 1), (2, 0)}); x[:, {1:|:-1|1:5:2|-3:|:|-1|2}]
        a[2:1]; a[:, -9:20]; x.narrow(2, {1|-3}, 2); image.split({3|[1, 3]}, 1); x.split([2, x.shape[2] - 2], -1)
        a.chunk({2|4}, 1); a.tensor_split({3|[1, 4]}, 1); image.unbind(1); x.diagonal({0|1|-2}, {1, 2|2, 0})
        x.unfold({1|2}, 3, 2); torch.atleast_{1|2|3}d(v); torch.atleast_2d(s, v)
        torch.meshgrid(v, x[0, 0], indexing={'ij'|'xy'}); a.as_strided((2, 2), {(2, 1)|(1, 3)}{|, 2})
        a[1:].as_strided((2, 3), (4, 1)); (a.t() + 1).as_strided((4,), (3,)); a.clone().resize_(2, 3); aten.alias(a)
        """,
        variants=ALL,
    ),
    "rearrangement": Family(
        """
        torch.cat([x, y[:, :2], x[:, :0]], {1|-2}); torch.cat([torch.empty(0), x], 1); torch.stack([x, y], {0|-1})
        torch.{vstack|hstack}([v, v]); torch.hstack([a, unit]); x.repeat({1, 2, 1|2, 1, 1, 3}); x.tile((2,))
        x.repeat_interleave(2{|, 1|, -1}); x.flip({0|1, 2}); a.{fliplr|flipud}(); a.rot90({1|2|-1})
        x.roll({2|-1, 1|(1, 20), (0, 2)}); F.pad(x, {(1, 2)|(-1, 2, 0, 1)}, value=1.5)
        F.pad(image, (2, 1, 1, 0), {'reflect'|'replicate'|'circular'}); F.pad(x, {(2, 1)|(3, -2)}, 'reflect')
        F.pad(volume, (1, 1, 2, 0, 0, 1), {'reflect'|'replicate'}); x.{tril|triu}({|1|-2}); mask.tril()
        a.diag_embed({|1|-1, 0, 2}); {v|a}.diag({|1}); F.pixel_shuffle({image|image[0]}, 2)
        F.pixel_unshuffle(volume[..., :4, :], 2); F.channel_shuffle(image, 2); i.diff({|2, 1}); x.diff(prepend=y)
        x.slice_scatter(y[:, 1:3], 1, 1, 3); x.slice_scatter(y[..., ::2], 2, step=2)
        x.select_scatter(y[:, 0], 1, {1|-1}); a.diagonal_scatter(v[:3], 1)
        a.as_strided_scatter(b[:2, :2], (2, 2), (1, 3), 1); a.clone().fill_diagonal_(3)
        """,
        variants=ALL,
    ),
    "indexing": Family(
        """
        x[:, {index|-index|index.int()}]; x[:, index, order[:, None]]; image[index % 2, :, index]
        image[:, order, :, order]; image[:, :, order[:, None], index - 2]; x.index_select(2, order); a.gather(1, index)
        x.gather(1, i.abs()[:, :2, :3] % 3); s.gather(0, index[0, 0] * 0); a.take(index); a.take_along_dim(index[:1], 1)
        F.embedding(index, b, 1); F.one_hot(index, 6); x.index_put((order % 2, order), s, True)
        a.index_put((index[0] % 3,), unit[0], True); aten.index_put(x, [None, order], y[:, :3])
        aten.index_put(image, [None, order, None, order], s); x.index_put((mask,), s{|, True})
        aten.index_put(x, [None, mask[0]], s); x.masked_scatter(mask, y); x.index_{copy|add}(1, order, y[:, :3])
        x.index_add(2, index[0], y[..., :5], alpha=2); x.index_fill(1, order, {2|s})
        """,
        variants=ALL,
    ),
    "scatter": Family(
        """
        b.scatter(1, order[None], {a|2.5}); a.scatter_add(1, index, unit); a.scatter(1, index, 2.0, reduce='add')
        j.int().scatter_add(1, index[:2], j.int())
        a.scatter_reduce(1, index, unit, {'sum'|'mean'}, include_self={True|False}); torch.histc(a, 5, -1, 1)
        F.embedding_bag(index[0], b, torch.tensor([0, 2, 2]), mode={'sum'|'mean'}{|, padding_idx=1})
        F.embedding_bag(index, b, mode='sum', per_sample_weights=a)
        F.embedding_bag(index[0], b, torch.tensor([0, 2, 5]), include_last_offset=True)
        """,
        variants=STATIC,
    ),
    "scatter_extremes": Family(
        """
        a.scatter_reduce(1, index, unit, {'prod'|'amax'|'amin'}, include_self={True|False})
        F.embedding_bag(index[0], b, torch.tensor([0, 2, 2]), mode='max')
        """,
        ("tflite",),
    ),
    "data_dependent_sizes": Family(
        """
        mask.nonzero(); torch.where(mask); x[mask]; x[:, mask[0]]; x.masked_select(mask[0]); x[mask].reshape(-1, 1) * 2
        x.index_put((mask,), y[mask]); a.repeat_interleave(index[0], 1); torch.repeat_interleave(index[0])
        torch.arange(j[0, 0].item()); a * s.item(); index[0].bincount(minlength=2)
        """,
        variants=DYNAMIC,
    ),
    "unique": Family(
        "i.unique(return_inverse=True, return_counts=True); (index // 3).unique(dim=1)", ("tflite", "openvino")
    ),
    "reductions": Family(
        """
        x.{sum|mean|amax|amin|var|std|logsumexp|nansum}({1|(0, -1), keepdim=True})
        x.{sum|mean|max|min|var|norm|median|argmax|argmin|count_nonzero}(); s.sum(0); a.prod({|1})
        mask.{any|all}({|1|(0, 2), True}); i.any(0); aten.any.dims(mask, []); x.aminmax(dim=1)
        x.var(1, {False|correction=2}); torch.{var_mean|std_mean}(x, 2)
        torch.linalg.vector_norm(x, {2|1|0|inf|-inf|3}, 1); torch.linalg.norm(a{|, 'fro'|, 1, 0}); x.norm(2, -1, True)
        F.normalize(x); {x|i|mask}.cumsum(1); a.cumprod(1); a.trace(); F.cosine_similarity(x, y[:1], 2)
        F.pairwise_distance(a, unit); torch.cdist(x, y, {2.0|1.0}); F.pdist(b)
        F.{mse_loss|l1_loss}(x, y, reduction={'mean'|'none'})
        """,
        variants=ALL,
    ),
    "sorting": Family(
        """
        x.{max|min}({1|-1, True}); {i|mask}.int().argmax(2); x.argmin(keepdim=True); s.max(0); x.topk(3, {-1|1, False})
        x.sort({|1, True}); i.sort(stable=True, descending={True|False}); x.argsort(1); x.kthvalue(2, 1)
        x.median(2, True); j.{cummax|cummin}(1); torch.bucketize(i, torch.tensor([-3, 0, 5]), right={True|False})
        torch.searchsorted(a.sort()[0], unit, side='right', out_int32=True); torch.isin(i, {j|3}, invert={True|False})
        """,
        variants=ALL,
    ),
    "products": Family(
        """
        F.linear({a|a[0]}, b.t(){|, v}); F.linear(a, unit[0]); x @ y.mT; a @ b; a[0] @ b; a.mv(unit[0]); v.dot(v)
        x.bmm(y.mT); torch.addmm({v|a[:, :4]}, a, b{|, beta=0.5, alpha=2|, beta=0}); torch.addmv(v[:3], a, unit[0])
        torch.{baddbmm|addbmm}(s, x, y.mT, alpha=0.5); v.outer(j[0]); b.addr(a[0], v, alpha=2)
        torch.einsum({'bij,bkj->bik'|'...j,...j'}, x, y); torch.tensordot(x, y, ([0, 2], [0, 2])); a.inner(unit)
        torch.linalg.vecdot(x, y); F.bilinear(a[:, :3], unit[:, :3], w[0], v); torch.linalg.cross(a, unit, dim=0)
        F.scaled_dot_product_attention(image, image.flip(2), image + 1{|, is_causal=True|, scale=0.2|, (x @ y.mT)[:, None]|, (x @ y.mT > 2)[:, None]})
        F.scaled_dot_product_attention(image[:, :, :3], image[:, :2], image[:, 2:], is_causal=True, enable_gqa=True)
        F.scaled_dot_product_attention(x, y, y)
        """,
        variants=ALL,
    ),
    "normalization": Family(
        """
        F.batch_norm(image, v, v.abs() + 0.1{|, v + 1, v}); F.batch_norm(b, v, v.exp(), eps=0.1)
        F.batch_norm(image, None, None, v, v, True); F.instance_norm(image{|, weight=v, bias=v})
        F.instance_norm(image, v, v.exp(), use_input_stats=False); F.group_norm(image, 2{|, v, v + 1, 0.1})
        F.layer_norm(b, (4,){|, v|, None, v|, v, v, 0.1}); F.layer_norm(volume, (5, 6))
        F.rms_norm(b * 1e-3, (4,){|, v, 1e-5}); aten.native_layer_norm(b, [4], v, v, 1e-5)
        aten.native_group_norm(volume, v, v, 2, 4, 120, 2, 1e-5); torch._weight_norm(w, v.view(4, 1, 1, 1))
        F.local_response_norm(image, 3)
        """,
        variants=ALL,
    ),
    "convolution": Family(
        """
        F.conv2d(image, w{|, v, 2, 1|, None, 1, (2, 1), (2, 1)|, padding='same'|, padding='valid'})
        F.conv2d(image, w[:, :2, :2], v, padding='same', groups=2); F.conv2d(image[0], w)
        F.conv1d(image[:, :, 0], w[..., 0], v, 2, 1); F.conv3d(volume, w[..., None], v, padding=1)
        F.conv_transpose2d(image, w{|, v, 2, 1, 1}); F.conv_transpose1d(image[:, :, 0], w[:, :2, 0], v, 2, groups=2)
        F.unfold(image, {2|(2, 3), (2, 1), 1, 2}); F.fold(F.unfold(volume[:, :, 0], 3, 1, 1, 2), (5, 6), 3, 1, 1, 2)
        """,
        variants=ALL,
    ),
    "pooling": Family(
        """
        F.{max|avg}_pool2d(image, {2|3, 2, 1}); F.max_pool2d(image[0], 2, 1, dilation=2); F.avg_pool1d(x, 3, 2)
        F.max_pool1d(a, 3, 2); F.avg_pool2d(image, 3, 2, 1, {False, False|divisor_override=2})
        F.adaptive_{avg|max}_pool2d(image, {1|(4, 2)}); F.adaptive_avg_pool2d(volume[0], (7, 3))
        F.adaptive_avg_pool1d(x, 4); F.adaptive_avg_pool3d(volume, (2, 3, 3))
        """,
        variants=ALL,
    ),
    "static_pooling": Family(
        """
        F.{max|avg}_pool2d(image, 3, 2, {0|1}, ceil_mode=True)
        F.avg_pool2d(image, 3, 2, 1, True, {False|divisor_override=2}); F.{max|avg}_pool3d(volume, 2)
        F.adaptive_{avg|max}_pool2d(image, 3); F.max_pool{1d(x|2d(image|3d(volume}, 2, return_indices=True)
        F.adaptive_max_pool2d(image, (4, 2), True)
        F.max_unpool2d(*F.max_pool2d(image, 2, return_indices=True), 2, output_size=(6, 9))
        """,
        ("tflite",),
        STATIC,
    ),
    "interpolation": Family(
        """
        F.interpolate(image, {(7, 20)|scale_factor=2|scale_factor=3|scale_factor=0.5}, mode={'nearest'|'nearest-exact'|'bilinear'|'bicubic'})
        F.interpolate(x, 13, mode={'nearest'|'linear'})
        F.interpolate(image, {(1, 4)|(11, 12)}, mode={'bilinear'|'bicubic'}, align_corners=True)
        F.interpolate(image, (1, 4), mode='bilinear')
        """,
        variants=DYNAMIC,
    ),
    "static_interpolation": Family("""
        F.interpolate(image, scale_factor={1.7|(0.7, 2)|(1.1, 1.5)}, mode={'nearest'|'bilinear'|'bicubic'})
        F.interpolate(image, {(4, 3)|(8, 5)}, mode={'bilinear'|'bicubic'}, antialias=True)
        F.interpolate(volume, (5, 7, 3), mode={'nearest'|'trilinear'})
        F.affine_grid(x[:, :2, :3], (2, 4, 5, 3), {True|False})
        F.grid_sample(image, volume[:, 0, :, :, :2], {'bilinear'|'nearest'|'bicubic'}, {'zeros', True|'border', False|'reflection', False})
        """),
    "numbers": Family(
        """
        i + (x.shape[2] {+|-|*|//|%} {4|x.shape[1]}); i + (x.shape[1] - 20) {//|%} 4
        i + torch.sym_{max|min}(x.shape[1], 7); i - -x.shape[1] ** 2; x.numel(); x.shape[1] * 2
        x * (x.shape[2] {/ x.shape[1]|** -0.5|* 0.5}); i + torch.sym_int(x.shape[2] * 0.7)
        x * torch.sym_sqrt(x.shape[1]); i + aten.sym_stride.int(x, 0)
        i + torch.sym_ite((x.shape[1] {<|>=|==|!=} 6) & torch.sym_not(x.shape[0] > 2), x.shape[1], x.shape[2])
        F.pad(x, (0, -x.shape[2] % 4)); x[..., : x.shape[2] // 2]
        """,
        ("tflite", "openvino"),
        ("dynamic",),
    ),
    "complex": Family(
        """
        torch.view_as_real(torch.view_as_complex(b.view(5, 2, 2)) {*|+|-|/} torch.polar(unit[0], a[0])[:, None])
        torch.complex(a, unit).{real|imag|abs()|conj().imag|exp().real|t()[1:].sum(0).imag}
        torch.view_as_real(torch.fft.{fft|ifft|rfft|fft2|rfft2|fftn}(x{|, norm='ortho'}).resolve_conj())
        torch.view_as_real(torch.fft.rfft(x, {4|12}, 1, 'forward')); torch.fft.irfft{|2|n}(torch.complex(x, y))
        torch.fft.irfft(torch.fft.rfft(x) * 2, 9)
        torch.stft(x.flatten(1), 16, 4, 12, torch.hann_window(12), return_complex=True).abs()
        """,
        variants=STATIC,
    ),
    "gradients": Family(
        """
        aten._adaptive_avg_pool2d_backward(image[..., :4, :2], image)
        aten.avg_pool2d_backward(image[..., :3, :5], image, [3, 3], [2, 2], [1, 1], False, {True, None|False, None|True, 2})
        aten.max_pool2d_with_indices_backward(image[..., :4, :7], image, [3, 3], [1, 1], [0, 0], [1, 1], False, F.max_pool2d(image, 3, 1, return_indices=True)[1])
        aten.convolution_backward(image[..., :3, :5], image, w[:, :2], [4], [2, 2], [1, 1], [1, 1], False, [0, 0], 2, [True] * 3)
        aten.convolution_backward(image, image[..., :3, :5], w, [4], [2, 2], [1, 1], [1, 1], True, [1, 0], 1, [True] * 3)
        aten.embedding_dense_backward(x[0, :5], index[0], 6, {-1, False|1, True})
        aten.native_layer_norm_backward(b.cos(), b, [4], *aten.native_layer_norm(b, [4], v, v, 1e-5)[1:], v, v, [True] * 3)
        aten.native_group_norm_backward(image.cos(), image, *aten.native_group_norm(image, v, v, 2, 4, 54, 2, 1e-5)[1:], v, 2, 4, 54, 2, [True] * 3)
        """,
        ("tflite",),
    ),
    "quantization": Family(
        """
        pt2e.quantize_per_tensor(a, 0.013, {3, -128, 127, torch.int8|0, -50, 50, torch.int8|120, 0, 255, torch.uint8})
        pt2e.dequantize_per_tensor(j.to(torch.int8), 0.1, 2, -128, 127, torch.int8)
        pt2e.quantize_per_channel(a, torch.tensor([0.01, 0.02, 0.03]), torch.tensor([0, 1, -2]), 0, -127, 127, torch.int8)
        pt2e.dequantize_per_channel(j.to(torch.int8), torch.tensor([0.1, 0.2, 0.3]), {None|torch.tensor([0, 1, -2])}, 0, -128, 127, torch.int8)
        pt2e.dequantize_per_channel_group(j[:, :4].to(torch.int8), unit[:, :2], index[:, :2].to(torch.int8), -8, 7, torch.int8, 2, torch.float32)
        torch.fake_quantize_per_tensor_affine(a, 0.1, 2, 0, 15)
        torch.fake_quantize_per_channel_affine(a, torch.tensor([0.1, 0.2, 0.3]), torch.zeros(3).int(), 0, -8, 7)
        pt2e.quantize_per_tensor.tensor(a, *pt2e.choose_qparams.tensor(a, -128, 127, 1e-6, torch.int8), -128, 127, torch.int8)
        """,
        ("tflite", "openvino"),
    ),
    "detection": Family(
        """
        vision.nms(torch.cat([b[:, :2] * 0.3, b[:, 2:].abs() + 1], 1), a[0], 0.4)
        vision.roi_align(image, torch.cat([index[:, :1] % 2, unit[:, :2] * 3, unit[:, 2:4] * 5 + 4], 1), (2, 3), 0.8, {2, True|-1, False})
        """,
        ("tflite",),
    ),
    "deformable_convolution": Family(
        "vision.deform_conv2d(image, torch.cat([image] * 5, 1)[:, 2:] * 2, w[:, :2], v, padding=1{|, mask=torch.cat([image] * 3, 1)[:, 3:]})"
    ),
    "determinant": Family("torch.linalg.det(w)"),
    "region_pooling": Family(
        "vision.roi_pool(image, torch.cat([index[:, :1] % 2, unit[:, :2] * 3, unit[:, 2:4] * 5 + 4], 1), (2, 3), 0.8)",
        ("tflite", "openvino"),
    ),
}
