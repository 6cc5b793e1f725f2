"""Checks each imported op against TensorFlow: in `nnx run`, converted to ONNX, and converted back to TensorFlow."""

import pytest

from ..conformance.tensorflow_runtime import call_in_tensorflow
from .support import check_targets, run_nnx
from .tensorflow_support import MODELS_MODULE, make_graph_case, make_port_name_options

BOXES = (
    "feed([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, -0.1, 1, 0.9], [0, 2, 1, 3], [1, 2.1, 0, 3.1], [0, 5, 1, 6]], 'float32')"
)
SCORES = "feed([0.9, 0.75, 0.6, 0.95, 0.5, 0.3])"

OPS = {
    "functions": "[f(x(2, 3)) for f in (tf.abs, tf.negative, tf.sign, tf.floor, tf.math.ceil, tf.exp, tf.sin, tf.cos, tf.tan, tf.atan, tf.sinh, tf.cosh, tf.tanh, tf.asinh, tf.math.erf, tf.square, tf.math.reciprocal, tf.math.expm1)]",
    "functions with a domain": "[f(feed([0.1, 0.5, 0.9])) for f in (tf.sqrt, tf.math.rsqrt, tf.math.log, tf.math.log1p, tf.asin, tf.acos, tf.atanh, lambda a: tf.acosh(a + 1), lambda a: op.Inv(x=a))]",
    "functions prone to cancellation": "[tf.math.expm1(feed([1e-6, -1e-7])), tf.math.log1p(feed([1e-6, -1e-7])), tf.math.log(tf.math.erfc(feed([-2.0, 0.3, 1.4, 1.6, 3, 6])))]",
    "rounding": "[f(feed([-2.5, -0.5, 0.5, 1.5, 1.7])) for f in (tf.round, tf.math.rint)]",
    "activations": "[f(x(2, 5) * 4) for f in (tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.selu, tf.nn.leaky_relu, tf.nn.softplus, tf.nn.softsign, tf.sigmoid, tf.nn.gelu, tf.nn.silu, tf.nn.softmax, tf.nn.log_softmax)]",
    "arithmetic": "[f(x(2, 1, 3), x(4, 1)) for f in (tf.add, tf.subtract, tf.multiply, tf.realdiv, tf.maximum, tf.minimum, tf.math.floordiv, tf.math.floormod, tf.truncatemod, tf.truncatediv, tf.atan2, tf.math.squared_difference)]",
    "more arithmetic": "[tf.add_n([x(2), x(2), x(2)]), tf.pow(tf.abs(x(3)), x(3)), op.Add(x=x(2), y=x(2)), op.ClipByValue(t=x(9), clip_value_min=-0.5, clip_value_max=0.3), op.BiasAddV1(value=x(2, 3), bias=w(3)), tf.nn.bias_add(x(2, 3, 3, 3), w(3), 'NCHW')]",
    "zero-guarded arithmetic": "[f(feed([0.0, 2, 0, 3]), feed([0.0, 4, 1, 2])) for f in (tf.math.divide_no_nan, tf.math.multiply_no_nan, tf.math.xdivy, tf.math.xlogy, tf.math.xlog1py)]",
    "comparisons": "[f(feed([1, 2, 3]), feed([2, 2, 2])) for f in (tf.equal, tf.not_equal, tf.less, tf.less_equal, tf.greater, tf.greater_equal)] + [op.ApproximateEqual(x=feed([1.0, 2]), y=feed([1.000001, 2.1]))]",
    "logic": "[f(x(8) > 0, x(8) > 0) for f in (tf.logical_and, tf.logical_or, tf.math.logical_xor)] + [f(feed([1.0, np.inf, -np.inf, np.nan])) for f in (tf.math.is_nan, tf.math.is_inf, tf.math.is_finite)]",
    "selection": "[v1.where(feed([True, False]), x(2, 2), x(2, 2)), tf.where(feed([True, False]), x(2, 2), x(1)), tf.where(x(3, 4) > 0)]",
    "bits": "b = tf.bitwise\n[f(feed([-7, 12, 300]), feed([1, 2, 5])) for f in (b.bitwise_and, b.bitwise_or, b.bitwise_xor, b.left_shift, b.right_shift)] + [b.invert(feed([3, -4]))]",
    "casts": "[tf.cast(x(5) * 9, kind) for kind in ('int32', 'int64', 'bool', 'float16', 'float64', 'int8')] + [tf.bitcast(x(3), 'int32')]",
    "identity ops": "[tf.stop_gradient(x(2)), tf.identity_n([x(2), x(3)]), tf.debugging.check_numerics(x(2), ''), tf.ensure_shape(x(2), [2]), op.Snapshot(input=x(2)), x(2) * v1.placeholder_with_default(2.0, [])]",
    "shapes": "a = x(-2, 3, 4)\n[tf.shape(a), tf.shape(a, 'int64'), tf.size(a), op.Rank(input=a), tf.shape_n([a, x(-5)]), tf.zeros_like(a), op.OnesLike(x=a), tf.fill(tf.shape(a)[:2], 3.0), tf.broadcast_dynamic_shape(tf.shape(a), [5, 1, 1, 1])]",
    "views": "[tf.reshape(x(-2, 6), [-1, 3]), tf.squeeze(x(1, 3, 1)), tf.squeeze(x(1, 3, 1), [-1]), tf.expand_dims(x(2, 3), -2), tf.transpose(x(2, 3, 4), [2, 0, 1]), op.Reshape(tensor=x(1), shape=tf.zeros([0], 'int32'))]",
    "concatenation and splitting": "[tf.concat([x(2, 3), x(2, 1)], -1), op.Concat(concat_dim=0, values=[x(2), x(3)]), tf.stack([x(2), x(2)], 1), tf.unstack(x(2, 3), axis=1)[:2], tf.split(x(2, 6), 3, 1)[1], tf.split(x(7), [2, -1, 1])]",
    "slices": "a = x(-4, 5, 6)\n[a[1], a[::-1, 1:-1, ::2], a[..., None, -1], a[:, 4:1:-2], a[feed(1):feed(3)], a[:, feed(-2)], tf.slice(a, [1, 0, 2], [2, -1, 3]), tf.reverse(a, [0, -1]), tf.roll(a, [1, -7], [0, 2])]",
    "repeats": "[tf.tile(x(2, 3), [2, 2]), tf.broadcast_to(x(3, 1), [2, 3, 4]), tf.range(feed(2), feed(11), 3), tf.range(1.0, feed(-1.0), -0.5), op.LinSpace(start=feed(1.0), stop=2.0, num=5)]",
    "pads": "[tf.pad(x(3, 4), [[1, 2], [0, 2]], mode, 1.5 if mode == 'CONSTANT' else 0) for mode in ('CONSTANT', 'REFLECT', 'SYMMETRIC')] + [tf.pad(x(2, 2), feed([[1, 0], [2, 1]]))]",
    "blocks": "[tf.nn.depth_to_space(x(1, 2, 3, 8), 2), tf.nn.space_to_depth(x(1, 4, 6, 2), 2), tf.space_to_batch(x(2, 5, 4, 1), [3, 2], [[1, 0], [0, 2]]), tf.batch_to_space(x(6, 2, 2, 1), [3, 2], [[1, 0], [0, 1]]), op.SpaceToBatch(input=x(1, 4, 2, 1), paddings=[[0, 0], [1, 1]], block_size=2), op.BatchToSpace(input=x(4, 2, 2, 1), crops=[[0, 1], [0, 0]], block_size=2)]",
    "reductions": "[f(x(2, 3, 4), axes, keep) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.math.reduce_euclidean_norm) for axes, keep in (([0, -1], True), (None, False))] + [f(x(4, 3) > 0, 1) for f in (tf.reduce_all, tf.reduce_any)] + [tf.nn.l2_loss(x(2, 3))]",
    "indices and sorting": "[tf.argmax(x(3, 4), 1), tf.argmin(x(3, 4), 0, 'int32'), tf.math.top_k(x(2, 6), 3), tf.math.top_k(x(6), feed(2)), tf.sort(x(5)), tf.unique_with_counts(feed([4, 1, 4, 2, 1])), tf.searchsorted(feed([[1.0, 2, 2, 5]]), feed([[2.0, 0, 9]])), tf.searchsorted(feed([[1.0, 2, 2, 5]]), feed([[2.0, 0, 9]]), 'right')]",
    "cumulative reductions": "[tf.cumsum(x(2, 4), 1), tf.cumsum(x(4), 0, True, True), tf.math.cumprod(x(2, 4), -1, True)]",
    "gathers": "[tf.gather(x(4, 3), feed([[2, 0]]), axis=1), tf.gather(x(2, 3, 4), feed([[1, 3], [0, 2]]), axis=2, batch_dims=1), op.Gather(params=x(4, 2), indices=feed([3, 1])), tf.gather_nd(x(3, 4, 2), feed([[2, 1], [0, 3]])), tf.one_hot(feed([0, 2, -1, 5]), 3), tf.one_hot(feed([[1, 0]]), 2, 4, 1, axis=1), tf.reverse_sequence(x(2, 4, 2), feed([3, 1]), 1, 0)]",
    "scatters": "[tf.scatter_nd(feed([[1], [3], [1]]), x(3, 2), [4, 2]), op.SparseToDense(sparse_indices=feed([[0, 1], [2, 0]]), output_shape=[3, 2], sparse_values=x(2), default_value=7.0)] + [f(x(3, 4), feed([[0, 1], [2, 3]]), x(2)) for f in (tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub, tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min)]",
    "segments": "m = tf.math\n[f(x(4, 2), feed([0, 0, 2, 2])) for f in (m.segment_sum, m.segment_mean, m.segment_prod, m.segment_max, m.segment_min)] + [f(x(4, 2), feed([1, -1, 1, 0]), 3) for f in (m.unsorted_segment_sum, m.unsorted_segment_prod, m.unsorted_segment_max, m.unsorted_segment_min)] + [f(x(4, 2), feed([3, 0, 1]), feed([0, 0, 2]), count) for f in (tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n) for count in (None, 4)]",
    "partitions": "[tf.dynamic_partition(x(4, 2), feed([1, 0, 1, 1]), 2), tf.dynamic_stitch([[0, 2], [1, 2]], [x(2, 3), x(2, 3)]), tf.dynamic_stitch([feed([2, 0]), feed(1)], [x(2, 3), x(3)]), op.ListDiff(x=feed([1, 2, 3, 2]), y=feed([2, 5]))]",
    "bins": "[op.Bincount(arr=feed([1, 1, 3, 9]), size=5, weights=tf.zeros([0])), op.DenseBincount(input=feed([1, 1, 3]), size=4, weights=x(3)), op.Bucketize(input=feed([-1.0, 0, 0.5, 9]), boundaries=[0.0, 1.0])]",
    "diagonals": "l = tf.linalg\n[l.band_part(x(2, 3, 4), 1, -1), l.band_part(x(3, 3), 0, 1), l.diag(x(2, 3)), l.diag(x(2), num_rows=2, num_cols=3, padding_value=5), l.diag_part(x(2, 3, 4)), l.set_diag(x(2, 3), x(2)), l.tensor_diag(x(2, 2))]",
    "matrix products": "[tf.matmul(x(3, 2), x(4, 3), True, True), tf.matmul(x(2, 1, 3, 4), x(5, 2, 4), adjoint_b=True), op.BatchMatMul(x=x(2, 3, 4), y=x(2, 4, 2)), tf.einsum('bij,jk->bki', x(2, 3, 4), w(4, 5)), tf.einsum('...hd,...kd->...hk', x(-2, 3, 4), x(2, 5, 4))]",
    "convolutions": "[tf.nn.conv2d(x(-2, 7, 6, 4), w(3, 2, 4, 3), [2, 1], 'SAME'), tf.nn.conv2d(x(1, 7, 6, 4), w(3, 3, 2, 6), 1, [[0, 0], [1, 2], [0, 1], [0, 0]], dilations=2), tf.nn.conv2d(x(1, 4, 4, 48), w(3, 3, 48, 32), 1, 'VALID'), tf.nn.conv1d(x(2, 9, 3), w(3, 3, 2), 2, 'VALID'), tf.nn.conv3d(x(1, 4, 5, 4, 2), w(2, 3, 2, 2, 3), [1, 1, 2, 1, 1], 'SAME'), tf.nn.conv2d(x(1, -7, -6, 2), w(3, 3, 2, 2), 2, 'SAME'), tf.nn.depthwise_conv2d(x(1, 6, 5, 3), w(3, 3, 3, 2), [1, 2, 2, 1], 'SAME')]",
    "transposed convolutions": "[tf.nn.conv2d_transpose(x(2, 3, 4, 2), w(3, 3, 5, 2), [2, 6, 7, 5], 2, 'SAME'), tf.nn.conv2d_transpose(x(1, 3, 3, 2), w(2, 3, 1, 2), [1, 7, 8, 1], 2, 'VALID'), tf.nn.conv3d_transpose(x(1, 2, 2, 2, 2), w(3, 3, 3, 1, 2), [1, 4, 3, 4, 1], 2, 'SAME')]",
    "transposed convolution with dynamic dimensions": "a = x(-1, -3, -4, 2)\ns = tf.shape(a)\ntf.nn.conv2d_transpose(a, w(3, 3, 5, 2), tf.stack([s[0], s[1] * 2, s[2] * 2, 5]), 2, 'SAME')",
    "pools": "[f(x(-2, 7, 6, 3), [3, 2], 2, padding) for f in (tf.nn.max_pool2d, tf.nn.avg_pool2d) for padding in ('SAME', 'VALID')] + [f(x(1, 4, 5, 4, 2), 3, 2, 'SAME') for f in (tf.nn.max_pool3d, tf.nn.avg_pool3d)] + [op.MaxPoolV2(input=x(1, 4, 4, 2), ksize=[1, 2, 2, 1], strides=[1, 1, 2, 1], padding='VALID')]",
    "max pool indices": "[tf.nn.max_pool_with_argmax(x(2, 5, 4, 3), 2, 2, 'SAME', include_batch_in_index=includes_batch) for includes_batch in (False, True)]",
    "patches": "[tf.image.extract_patches(x(2, 6, 5, 2), [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], 'SAME'), tf.nn.dilation2d(x(1, 5, 5, 2), w(2, 3, 2), [1, 2, 1, 1], 'SAME', 'NHWC', [1, 1, 2, 1])]",
    "batch norms": "[f(x=x(2, 3, 4, 3), scale=w(3), offset=w(3), mean=w(3), variance=w(3) ** 2, is_training=training, data_format=layout, exponential_avg_factor=0.3)[: 3 if training else 1] for f, layout in ((op.FusedBatchNorm, 'NHWC'), (op.FusedBatchNormV3, 'NCHW')) for training in (False, True)] + [tf.nn.lrn(x(1, 2, 2, 7), 2, 1.5, 0.3, 0.7)]",
    "losses": "[op.SoftmaxCrossEntropyWithLogits(features=x(3, 4), labels=tf.nn.softmax(x(3, 4))), op.SparseSoftmaxCrossEntropyWithLogits(features=x(3, 4), labels=feed([3, 0, 1]))]",
    "recurrent blocks": "lstm = lambda: dict(cs_prev=x(2, 3), h_prev=x(2, 3), w=w(7, 12), wci=w(3), wcf=w(3), wco=w(3), b=w(12))\n[op.BlockLSTM(seq_len_max=np.int64(3), x=x(4, 2, 4), use_peephole=True, cell_clip=0.8, **lstm())[6], op.BlockLSTMV2(seq_len_max=feed(4, 'int64'), x=x(4, 2, 4), **lstm()), op.LSTMBlockCell(x=x(2, 4), **lstm()), op.GRUBlockCell(x=x(2, 4), h_prev=x(2, 3), w_ru=w(7, 6), w_c=w(7, 3), b_ru=w(6), b_c=w(3))]",
    "resizes": "[f(images=x(1, 3, 5, 2), size=[7, 4], align_corners=corners, half_pixel_centers=centers) for f in (op.ResizeBilinear, op.ResizeNearestNeighbor, op.ResizeBicubic) for corners, centers in ((False, False), (True, False), (False, True))] + [tf.image.resize(feed(np.arange(12).reshape(1, 3, 4, 1), 'uint8'), [5, 5]), tf.image.adjust_contrast(x(1, 3, 3, 2), 1.5)]",
    "crops": "[tf.image.crop_and_resize(x(2, 5, 6, 3), feed([[0.1, 0.2, 0.7, 0.9], [0.8, -0.3, 0.1, 1.2]]), feed([1, 0]), size, method, 2.5) for size, method in (([3, 4], 'bilinear'), ([1, 3], 'bilinear'), ([3, 4], 'nearest'))]",
    "non-max suppression": f"b, s = {BOXES}, {SCORES}\n[op.NonMaxSuppression(boxes=b, scores=s, max_output_size=2), op.NonMaxSuppressionV2(boxes=b, scores=s, max_output_size=5, iou_threshold=0.5), tf.image.non_max_suppression(b, s, 5, 0.5, 0.3), op.NonMaxSuppressionV4(boxes=b, scores=s, max_output_size=5, iou_threshold=0.5, score_threshold=0.0, pad_to_max_output_size=True), tf.image.non_max_suppression_with_scores(b, s, 5)]",
    "combined non-max suppression": "[tf.image.combined_non_max_suppression(tf.sigmoid(x(2, 6, box_class_count, 4)), tf.sigmoid(x(2, 6, 3)), 2, total, 0.2, 0.4) for box_class_count, total in ((1, 4), (3, 20))]",
    "fake quantization": "q = tf.quantization\n[q.fake_quant_with_min_max_args(x(40), -1.1, 0.7), q.fake_quant_with_min_max_vars(x(40), 0.2, 1.5, 4, True), q.fake_quant_with_min_max_vars(x(40), feed(-0.9), feed(1.3)), q.fake_quant_with_min_max_vars_per_channel(x(2, 70), -abs(w(70)), abs(w(70))), q.quantize_and_dequantize_v2(x(40), -1.0, 1.4, range_given=True), q.quantize_and_dequantize_v2(x(3, 9), [0.0] * 3, [0.0] * 3, narrow_range=True, axis=0)]",
    "ties of fake quantization": "q, a = tf.quantization, feed(np.arange(-40, 40).reshape(-1, 2) / 16, 'float32')\n[q.fake_quant_with_min_max_args(a, -16, 15.875), q.fake_quant_with_min_max_vars(a, 0.0, 6.0), q.fake_quant_with_min_max_vars(a, feed(-1.0), feed(1.0), 4), q.fake_quant_with_min_max_vars_per_channel(a, [-16.0, 0], [15.875, 0]), q.fake_quant_with_min_max_args(q.fake_quant_with_min_max_args(a, -8, 7.9375), -16, 15.875)] + [q.quantize_and_dequantize_v2(a, feed(-15.875), 15.875, range_given=True, narrow_range=True, round_mode=mode) for mode in ('HALF_TO_EVEN', 'HALF_UP')]",
    "indices out of range": "i, ignore = feed([[0, 1], [3, 0], [-1, 2], [2, 3], [1, 4]]), dict(bad_indices_policy='IGNORE')\n[op.GatherNd(params=x(-3, 4, 2), indices=i, **ignore), op.ScatterNd(indices=i, updates=x(5), shape=[3, 4], **ignore)] + [f(tensor=x(3, 4, 2), indices=i, updates=x(5, 2), **ignore) for f in (op.TensorScatterUpdate, op.TensorScatterAdd, op.TensorScatterSub, op.TensorScatterMax, op.TensorScatterMin)]",
    "shapes that do not broadcast": "[f(x=x(2), y=x(3), incompatible_shape_error=False) for f in (op.Equal, op.NotEqual)]",
    "dequantization": "[tf.quantization.dequantize(tf.constant(np.array([0, 3, 100], kind.as_numpy_dtype)), -1.3, 2.0, mode) + x(3) for kind in (tf.quint8, tf.qint8) for mode in ('MIN_COMBINED', 'MIN_FIRST', 'SCALED')]",
    "audio": "power = op.AudioSpectrogram(input=x(-700, 2), window_size=200, stride=90, magnitude_squared=True)\n[op.AudioSpectrogram(input=x(40, 1), window_size=16, stride=8), op.Mfcc(spectrogram=power, sample_rate=16000, filterbank_channel_count=20)]",
    "Fourier transforms": "s = tf.signal\nz, c = s.rfft(x(2, 8)), tf.complex(x(4, 4), x(4, 4))\n[tf.abs(z), tf.math.angle(z), s.irfft(z * tf.exp(1j * tf.cast(x(5), 'complex64'))), tf.math.real(s.ifft(s.fft(c)[::-1] / c)), tf.math.imag(tf.math.conj(s.fft2d(c)) + c), s.irfft2d(s.rfft2d(x(4, 6)) * 2), tf.abs(s.stft(x(40), 8, 4))]",
}  # fmt: skip

GRADIENTS = {
    "activations": "[gradients(f, x(2, 6) * 4) for f in (tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.sigmoid, tf.tanh, tf.nn.softmax)]",
    "roots": "[gradients(f, feed([0.3, 2, 5])) for f in (tf.sqrt, tf.math.rsqrt, tf.math.reciprocal)]",
    "broadcasts": "a = x(-3, 4)\n[gradients(tf.multiply, a, x(4)), gradients(tf.nn.bias_add, a, x(4)), gradients(lambda a: tf.reduce_mean(a, 1), a), gradients(lambda a: tf.reduce_max(a, 1), a), gradients(lambda a, b: tf.concat([a, b], 0), a, x(-2, 4))]",
    "slices": "[gradients(f, x(4, 5)) for f in (lambda a: a[1:, ::-2], lambda a: a[None, 2], tf.transpose, lambda a: tf.gather(a, [1, 1, 3]), lambda a: tf.pad(a, [[2, 1], [0, 3]], 'REFLECT'), lambda a: tf.tile(a, [2, 1]))]",
    "pools": "[gradients(lambda a: f(a, 3, 2, padding), x(2, 7, 6, 2)) for f in (tf.nn.max_pool2d, tf.nn.avg_pool2d) for padding in ('SAME', 'VALID')] + [gradients(lambda a: f(a, 2, 2, 'SAME'), x(1, 3, 4, 4, 2)) for f in (tf.nn.max_pool3d, tf.nn.avg_pool3d)] + [gradients(lambda a: tf.nn.max_pool2d(a, 2, 1, 'VALID'), feed(np.ones((1, 3, 3, 1)), 'float32'))]",
    "convolutions": "[gradients(lambda a, f: tf.nn.conv2d(a, f, stride, padding), x(-2, 7, 6, 2), x(3, 2, 2, 3)) for stride, padding in ((1, 'SAME'), (2, 'SAME'), (3, 'VALID'), (2, [[0, 0], [1, 1], [0, 1], [0, 0]]))] + [gradients(lambda a, f: tf.nn.depthwise_conv2d(a, f, [1, 2, 2, 1], 'SAME'), x(2, 5, 6, 3), x(3, 3, 3, 2)), gradients(lambda a, f: tf.nn.conv3d(a, f, [1, 1, 2, 1, 1], 'SAME'), x(2, 3, 4, 3, 2), x(2, 3, 2, 2, 2))]",
    "normalization": "[gradients(lambda a: tf.nn.lrn(a, 2, 1.5, 0.3, 0.7), x(1, 2, 2, 6))] + [gradients(lambda a, s, o: v1.nn.fused_batch_norm(a, s, o, *statistics, is_training=not statistics)[0], x(2, 3, 2, 4), x(4), x(4)) for statistics in ([], [w(4), w(4) ** 2])]",
    "a classifier": """
        image, kernel, bias, matrix = x(-3, 8, 8, 2), x(3, 3, 2, 4), x(4), x(64, 5)
        features = tf.nn.max_pool2d(tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(image, kernel, 1, 'SAME'), bias)), 2, 2, 'VALID')
        logits = tf.reshape(features, [-1, 64]) @ matrix * 0.1
        loss = tf.reduce_mean(op.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=tf.argmin(logits, 1))[0])
        [loss, tf.gradients(loss, [image, kernel, bias, matrix])]
        """,
}  # fmt: skip

CONTROL_FLOW_CASES = {
    "branch": "[tf.cond(feed(flag), lambda: (a * 2, a[:1]), lambda: (a + w(3), a[1:])) for a in [x(3)] for flag in (True, False)]",
    "consecutive branches on one condition": "p, a = feed(True), x(3)\nb = tf.cond(p, lambda: a * 2, lambda: a)\ntf.cond(p, lambda: b + a, lambda: -b)",
    "nested branches": "a, n = x(3), feed(1)\ntf.cond(feed(True), lambda: tf.cond(n > 2, lambda: a, lambda: tf.exp(a)), lambda: tf.ones(3))",
    "constant condition": "a = x(3)\ntf.cond(v1.placeholder_with_default(False, []), lambda: tf.linalg.inv(a[:1, None])[0], lambda: a + 1)",
    "cases": "a = x(2)\n[tf.switch_case(feed(index), [lambda: a, lambda: a * 2, lambda: a * 3]) for index in (0, 1, 7)]",
    "counted loop": "m = w(3, 3)\ntf.while_loop(lambda i, a: i < 5, lambda i, a: (i + 1, tf.tanh(a @ m) + tf.cast(i, 'float32')), (feed(2), x(-2, 3)))",
    "loop with a data-dependent condition": "tf.while_loop(lambda i, a: tf.reduce_sum(a) < 100, lambda i, a: (i + 1, a * 2), (0, tf.abs(x(3))))",
    "loop with zero iterations": "n = feed(-1)\ntf.while_loop(lambda i, a: i < n, lambda i, a: (i + 1, a * 2), (0, x(3)))",
    "state that grows": "tf.while_loop(lambda a: tf.size(a) < 9, lambda a: [tf.concat([a, a * 2], 0)], [x(2)], [tf.TensorShape([None])])",
    "branch in nested loops": """
        inner = lambda i, a: tf.while_loop(lambda j, b: j < i, lambda j, b: (j + 1, tf.cond(j % 2 > 0, lambda: b * 2, lambda: b - 1)), (0, a))[1]
        tf.while_loop(lambda i, a: i < 4, lambda i, a: (i + 1, inner(i, a)), (0, x(3)))
        """,
    "scan": "m = w(3, 3)\na = x(-4, -2, 3)\n[tf.scan(lambda state, row: tf.tanh(state @ m + row), a, a[0] * 0), tf.scan(tf.add, x(4, 2), reverse=True), tf.map_fn(lambda row: row[::-1] * 2, x(-3, 2)), tf.foldl(tf.multiply, x(3, 2))]",
    "array read in its loop": """
        first = tf.TensorArray('float32', 5, clear_after_read=False).write(0, x(2))
        tf.while_loop(lambda i, a: i < 5, lambda i, a: (i + 1, a.write(i, a.read(i - 1) * 2)), (1, first))[1].stack()
        """,
    "array that is not filled": """
        a = x(2)
        tf.while_loop(lambda i, t: i < 2, lambda i, t: (i + 1, t.write(i, a * tf.cast(i + 1, 'float32'))), (0, tf.TensorArray('float32', 4, element_shape=[2])))[1].stack()
        """,
    "array that grows": """
        start = (0, feed(1.0), tf.TensorArray('float32', 0, dynamic_size=True))
        tf.while_loop(lambda i, a, t: a < 20, lambda i, a, t: (i + 1, a * 3, t.write(i, [a, -a])), start)[2].stack()
        """,
    "elements of different lengths": """
        a = x(4, 2)
        tf.while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, t.write(i, a[: i + 1])), (0, tf.TensorArray('float32', 3, infer_shape=False)))[1].concat()
        """,
    "array without a loop": """
        t = tf.TensorArray('float32', 3, clear_after_read=False).scatter([2, 0], x(2, 4)).write(1, x(4))
        [t.stack(), t.read(feed(2)), t.gather([1, 1]), t.size(), t.concat()]
        """,
}  # fmt: skip

TARGETS = ("run", "onnx", "tensorflow")


def check_default_attributes(case):
    """No attribute blocks a conversion when the file states its default value."""
    run_nnx(
        "convert",
        case.model.with_name("with_defaults.pb"),
        case.model.with_name("with_defaults.onnx"),
        *make_port_name_options(case),
    )


@pytest.mark.parametrize("name", OPS)
def test_op(tmp_path, name):
    case = make_graph_case(tmp_path, OPS[name])
    check_default_attributes(case)
    check_targets(case, TARGETS, make_port_name_options(case))


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(tmp_path, name):
    case = make_graph_case(tmp_path, GRADIENTS[name])
    check_default_attributes(case)
    check_targets(case, TARGETS, make_port_name_options(case))


def test_channels_first(tmp_path):
    """The expected outputs come from the same layers in NHWC."""
    source = """
        layout = '%s'
        to_layout, to_nhwc = ([0, 3, 1, 2], [0, 2, 3, 1]) if layout == 'NCHW' else ([0, 1, 2, 3],) * 2
        permute = lambda *entries: [entries[axis] for axis in to_layout]
        layers = [
            lambda a: tf.nn.conv2d(a, w(3, 2, 4, 3), permute(1, 2, 1, 1), permute([0, 0], [1, 2], [0, 1], [0, 0]), layout),
            lambda a: tf.nn.conv2d_transpose(a, w(3, 2, 5, 4), permute(2, 11, 4, 5), permute(1, 2, 1, 1), 'SAME', layout),
            lambda a: tf.nn.depthwise_conv2d(a, w(3, 2, 4, 2), permute(1, 2, 2, 1), 'SAME', layout),
            lambda a: tf.nn.max_pool2d(a, permute(1, 3, 2, 1), permute(1, 2, 1, 1), 'SAME', layout),
            lambda a: tf.nn.avg_pool2d(a, permute(1, 3, 2, 1), permute(1, 2, 1, 1), 'SAME', layout),
            lambda a: tf.nn.depth_to_space(tf.nn.space_to_depth(a, 2, data_format=layout), 4, data_format=layout),
        ]
        outputs = [(a, tf.transpose(layer(tf.transpose(a, to_layout)), to_nhwc)) for layer in layers for a in [x(2, 6, 4, 4)]]
        [(y, tf.gradients(y * y, a)) for a, y in outputs]
        """
    case = make_graph_case(tmp_path, source % "NHWC")
    call_in_tensorflow(MODELS_MODULE, "overwrite_graph", source % "NCHW", case.model)
    check_targets(case, TARGETS, make_port_name_options(case))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", CONTROL_FLOW_CASES)
def test_control_flow(tmp_path, name, version):
    case = make_graph_case(tmp_path, CONTROL_FLOW_CASES[name], control_flow=version)
    check_default_attributes(case)
    check_targets(case, (*TARGETS, "saved_model", "tflite"), make_port_name_options(case))
