"""Write the PyTorch-exported test cases.

usage: python generate_torch.py CASES_DIR [CASE ...]

Needs torch, onnx and onnxruntime. Expected outputs come from
PyTorch; onnxruntime is only a cross-check.
"""

import copy
import io
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import torch
import torch.nn.functional as F
from onnx import numpy_helper
from torch import nn

INT64_MAX = 2**63 - 1


# ---------------------------------------------------------------- writing and checking


def in_tolerances(got, want):
    """Distance between two tensors in units of the pass criterion (<= 1 passes)."""
    assert got.shape == want.shape, (got.shape, want.shape)
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(got, want) else np.inf
    return float(np.abs(got - want).max() / (1e-4 * np.abs(want).max() + 1e-6))


def strip(message):
    """Remove doc strings and metadata (stack traces, paths) at every level."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                strip(child)


def run(net, inputs):
    with torch.no_grad():
        outputs = net(*inputs)
    return [t.numpy() for t in (outputs if isinstance(outputs, (tuple, list)) else [outputs])]


def write_case(folder, model, net, data_sets, other_inputs):
    """other_inputs has the shapes of data_sets[0] and must change every output."""
    strip(model)
    onnx.checker.check_model(model, full_check=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(str(folder / "model.onnx"), options)
    in_names = [v.name for v in model.graph.input]
    out_names = [v.name for v in model.graph.output]
    net64 = copy.deepcopy(net).double()
    ort_error = rounding = 0.0
    for n, inputs in enumerate(data_sets):
        arrays, want = [t.numpy() for t in inputs], run(net, inputs)
        data = folder / f"test_data_set_{n}"
        data.mkdir()
        for kind, names, values in (("input", in_names, arrays), ("output", out_names, want)):
            for k, (name, value) in enumerate(zip(names, values, strict=True)):
                onnx.save_tensor(numpy_helper.from_array(value, name), data / f"{kind}_{k}.pb")
        got = session.run(None, dict(zip(in_names, arrays, strict=False)))
        exact = run(net64, [t.double() if t.is_floating_point() else t for t in inputs])
        ort_error = max(ort_error, *map(in_tolerances, got, want))
        rounding = max(rounding, *map(in_tolerances, exact, want))
    change = min(map(in_tolerances, run(net, other_inputs), run(net, data_sets[0])))
    print(
        f"{folder.name}: onnxruntime {ort_error:.3f}, float64 run {rounding:.3f}, "
        f"other input {change:.0f} (all in tolerances)",
        flush=True,
    )
    assert ort_error < 0.25 and rounding < 0.25 and change > 100


def export(net, inputs, input_names, output_names, opset=11, **options):
    """Export with the TorchScript exporter."""
    buffer = io.BytesIO()
    torch.onnx.export(
        net,
        tuple(inputs),
        buffer,
        dynamo=False,
        opset_version=opset,
        input_names=input_names,
        output_names=output_names,
        **options,
    )
    return onnx.load_from_string(buffer.getvalue())


def images(n, h, w):
    """Noise with structure at several scales, so that it survives pooling."""
    x = 0.5 * torch.randn(n, 3, h, w)
    for cell in (4, 16):
        coarse = torch.randn(n, 3, h // cell + 1, w // cell + 1)
        x += 0.8 * F.interpolate(coarse, size=(h, w), mode="bilinear")
    return x


def calibrate(net, batch):
    """Variance-preserving random weights; BatchNorm statistics measured on batch."""
    for m in net.modules():
        if isinstance(m, (nn.Conv1d, nn.Conv2d, nn.Linear)):
            nn.init.normal_(m.weight, std=m.weight[0].numel() ** -0.5)
        elif isinstance(m, nn.BatchNorm2d):
            nn.init.uniform_(m.weight, 0.6, 1.1)
            nn.init.normal_(m.bias, 0.4, 0.25)
            m.momentum = None
    run(net.train(), [batch])
    return net.eval()


def conv_bn(cin, cout, k=1, stride=1, act=None, dilation=1, bias=False):
    conv = nn.Conv2d(cin, cout, k, stride, dilation * (k // 2), dilation, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(cout), *([act()] if act else []))


# ---------------------------------------------------------------- YOLOv5 and YOLOX


class Hardswish(nn.Module):
    def forward(self, x):
        return x * F.hardtanh(x + 3, 0.0, 6.0) / 6


class Focus(nn.Module):
    def __init__(self, cout, act):
        super().__init__()
        self.conv = conv_bn(12, cout, 3, act=act)

    def forward(self, x):
        return self.conv(torch.cat([x[..., r::2, c::2] for c in (0, 1) for r in (0, 1)], 1))


class YoloBottleneck(nn.Module):
    def __init__(self, c, shortcut, act):
        super().__init__()
        self.body = nn.Sequential(conv_bn(c, c, act=act), conv_bn(c, c, 3, act=act))
        self.shortcut = shortcut

    def forward(self, x):
        return x + self.body(x) if self.shortcut else self.body(x)


class BottleneckCSP(nn.Module):
    """YOLOv5 v3: two bare convolutions, one BatchNorm after their concatenation."""

    def __init__(self, cin, cout, depth, shortcut, act):
        super().__init__()
        c = cout // 2
        self.deep = nn.Sequential(
            conv_bn(cin, c, act=act),
            *[YoloBottleneck(c, shortcut, act) for _ in range(depth)],
            nn.Conv2d(c, c, 1, bias=False),
        )
        self.skip = nn.Conv2d(cin, c, 1, bias=False)
        self.merge = nn.Sequential(
            nn.BatchNorm2d(cout), nn.LeakyReLU(0.1), conv_bn(cout, cout, act=act)
        )

    def forward(self, x):
        return self.merge(torch.cat([self.deep(x), self.skip(x)], 1))


class CSPLayer(BottleneckCSP):
    """YOLOX: each branch is normalised on its own."""

    def __init__(self, cin, cout, depth, shortcut, act):
        super().__init__(cin, cout, depth, shortcut, act)
        self.deep = self.deep[:-1]
        self.skip = conv_bn(cin, cout // 2, act=act)
        self.merge = conv_bn(cout, cout, act=act)


class SPP(nn.Module):
    def __init__(self, c, act):
        super().__init__()
        self.reduce, self.merge = conv_bn(c, c // 2, act=act), conv_bn(2 * c, c, act=act)

    def forward(self, x):
        x = self.reduce(x)
        return self.merge(torch.cat([x] + [F.max_pool2d(x, k, 1, k // 2) for k in (5, 9, 13)], 1))


class DarknetPAN(nn.Module):
    """Backbone and neck common to both detectors: features at strides 8, 16 and 32."""

    widths = (16, 32, 48)

    def __init__(self, csp, act, upsample):
        super().__init__()
        a, b, c = self.widths
        self.upsample = upsample

        def down(cin, cout):
            return conv_bn(cin, cout, 3, 2, act)

        self.p3 = nn.Sequential(
            Focus(8, act),
            down(8, 12),
            csp(12, 12, 1, True, act),
            down(12, a),
            csp(a, a, 3, True, act),
        )
        self.p4 = nn.Sequential(down(a, b), csp(b, b, 3, True, act))
        self.p5 = nn.Sequential(
            down(b, c), SPP(c, act), csp(c, c, 1, False, act), conv_bn(c, b, act=act)
        )
        self.top4 = nn.Sequential(csp(2 * b, b, 1, False, act), conv_bn(b, a, act=act))
        self.out3 = csp(2 * a, a, 1, False, act)
        self.down3, self.out4 = down(a, a), csp(2 * a, b, 1, False, act)
        self.down4, self.out5 = down(b, b), csp(2 * b, c, 1, False, act)

    def forward(self, x):
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        t4 = self.top4(torch.cat([self.upsample(p5), p4], 1))
        o3 = self.out3(torch.cat([self.upsample(t4), p3], 1))
        o4 = self.out4(torch.cat([self.down3(o3), t4], 1))
        return o3, o4, self.out5(torch.cat([self.down4(o4), p5], 1))


class YoloV5(nn.Module):
    def __init__(self):
        super().__init__()
        # Asking for a size, not a scale, makes the exporter fill Resize's `sizes` input.
        self.body = DarknetPAN(
            BottleneckCSP,
            Hardswish,
            lambda x: F.interpolate(x, size=(2 * x.shape[2], 2 * x.shape[3])),
        )
        self.heads = nn.ModuleList(nn.Conv2d(c, 3 * 85, 1) for c in DarknetPAN.widths)

    def forward(self, x):
        maps = [head(f) for head, f in zip(self.heads, self.body(x), strict=False)]
        return [
            m.view(m.shape[0], 3, 85, m.shape[2], m.shape[3]).permute(0, 1, 3, 4, 2).contiguous()
            for m in maps
        ]


class YoloXHead(nn.Module):
    def __init__(self, cin, c=16):
        super().__init__()
        self.stem = conv_bn(cin, c, act=nn.SiLU)
        self.cls_tower, self.box_tower = (
            nn.Sequential(conv_bn(c, c, 3, act=nn.SiLU), conv_bn(c, c, 3, act=nn.SiLU))
            for _ in range(2)
        )
        self.cls, self.box, self.obj = (nn.Conv2d(c, n, 1) for n in (80, 4, 1))

    def forward(self, x):
        x = self.stem(x)
        b = self.box_tower(x)
        return torch.cat(
            [self.box(b), self.obj(b).sigmoid(), self.cls(self.cls_tower(x)).sigmoid()], 1
        )


class YoloX(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = DarknetPAN(CSPLayer, nn.SiLU, nn.Upsample(scale_factor=2))
        self.heads = nn.ModuleList(YoloXHead(c) for c in DarknetPAN.widths)

    def forward(self, x):
        maps = [head(f) for head, f in zip(self.heads, self.body(x), strict=False)]
        raw = torch.cat([m.flatten(2) for m in maps], 2).permute(0, 2, 1)
        cells, strides = [], []
        for m, stride in zip(maps, (8, 16, 32), strict=False):
            rows, cols = torch.meshgrid(
                torch.arange(m.shape[2]), torch.arange(m.shape[3]), indexing="ij"
            )
            cells.append(torch.stack([cols, rows], 2).view(1, -1, 2))
            strides.append(torch.full((1, cells[-1].shape[1], 1), stride))
        cells, strides = torch.cat(cells, 1).to(x.dtype), torch.cat(strides, 1).to(x.dtype)
        decoded = raw.clone()
        decoded[..., :2] = (decoded[..., :2] + cells) * strides
        decoded[..., 2:4] = decoded[..., 2:4].exp() * strides
        return decoded, raw


def constants(model):
    found = {t.name: t for t in model.graph.initializer}
    found.update(
        {n.output[0]: n.attribute[0].t for n in model.graph.node if n.op_type == "Constant"}
    )
    return {name: numpy_helper.to_array(t) for name, t in found.items()}


def yolov5(folder, opset):
    net = calibrate(YoloV5(), images(32, 96, 128))
    x = [images(1, 96, 128)]
    model = export(net, x, ["images"], ["output", "output_stride16", "output_stride32"], opset)
    known = constants(model)
    nodes = model.graph.node
    assert any(n.op_type == "Slice" and known[n.input[2]][0] == INT64_MAX for n in nodes)
    for _, roi, scales, _ in (n.input for n in nodes if n.op_type == "Resize"):
        # Required inputs at opset 11, hence empty tensors; optional from opset 13 on.
        assert known[roi].size == known[scales].size == 0 if opset == 11 else roi == scales == ""
    write_case(folder, model, net, [x], [images(1, 96, 128)])


def yolox_opset11(folder):
    net = calibrate(YoloX(), images(32, 96, 128))
    for head in net.heads:
        head.box.weight.data *= 0.5  # keeps exp(w), exp(h) within the image
    x = [images(1, 96, 128)]
    write_case(
        folder, export(net, x, ["images"], ["output", "raw"]), net, [x], [images(1, 96, 128)]
    )


# ---------------------------------------------------------------- GAST-Net

JOINTS = 17
PARENTS = [-1, 0, 1, 2, 0, 4, 5, 0, 7, 8, 9, 8, 11, 12, 8, 14, 15]
BONES = [(j, p) for j, p in enumerate(PARENTS) if p >= 0]
MIRRORED = [(1, 4), (2, 5), (3, 6), (11, 14), (12, 15), (13, 16)]


class GraphConv(nn.Module):
    """Per-channel learned weights on a skeleton's edges, normalised in float64."""

    def __init__(self, c, edges, assign):
        super().__init__()
        adjacency = np.eye(JOINTS)
        for a, b in edges:
            adjacency[a, b] = adjacency[b, a] = 1
        mask = torch.from_numpy(adjacency > 0).repeat(c, 1, 1)
        self.assign = assign
        self.register_buffer("mask", mask)
        self.register_buffer("adjacency", torch.from_numpy(adjacency))  # float64, as NumPy made it
        self.weight = nn.Parameter(torch.randn(2, c, c) * c**-0.5)
        self.edges = nn.Parameter(
            torch.randn(int(mask.sum())) if assign else torch.randn(mask.shape)
        )

    def forward(self, x):  # [batch, time, joint, channel]
        if self.assign:
            logits = -9e15 * torch.ones_like(self.mask, dtype=torch.float64)
            logits[self.mask] = self.edges.double()
        else:
            logits = (self.edges.double() * self.adjacency).masked_fill(~self.mask, -9e15)
        weights = logits.softmax(2).to(x.dtype) * self.mask.to(x.dtype)
        eye = torch.from_numpy(np.eye(JOINTS)).to(x.dtype).unsqueeze(0)
        own, others = ((x @ self.weight[i]).transpose(2, 3).unsqueeze(-1) for i in (0, 1))
        y = (weights * eye) @ own + (weights * (1 - eye)) @ others
        return y.squeeze(4).permute(0, 2, 1, 3)  # [batch, channel, time, joint]


class JointAttention(nn.Module):
    def __init__(self, c, inner):
        super().__init__()
        self.value, self.query, self.key = (nn.Conv1d(c, inner, 1) for _ in range(3))
        self.score = nn.Conv2d(2 * inner, 1, 1, bias=False)
        self.offset = nn.Parameter(0.1 * torch.randn(JOINTS, JOINTS))

    def forward(self, x):  # [batch * time, channel, joint]
        q = self.query(x).unsqueeze(3).expand(-1, -1, -1, JOINTS)
        k = self.key(x).unsqueeze(2).repeat(1, 1, JOINTS, 1)
        scores = F.leaky_relu(self.score(torch.cat([q, k], 1)).squeeze(1), 0.2)
        return ((scores.softmax(-1) + self.offset) @ self.value(x).transpose(1, 2)).transpose(1, 2)


class GraphAttentionBlock(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.local = nn.ModuleList(
            nn.Sequential(GraphConv(c, edges, assign), nn.BatchNorm2d(c), nn.ReLU())
            for edges, assign in ((MIRRORED, True), (BONES, False))
        )
        self.heads = nn.ModuleList(JointAttention(c, c // 2) for _ in range(2))
        self.local_merge = conv_bn(2 * c, c, act=nn.ReLU)
        self.global_merge = conv_bn(c, c, act=nn.ReLU)
        self.merge = conv_bn(3 * c, 2 * c, act=nn.ReLU)

    def forward(self, x):
        b, c, t, j = x.shape
        last = x.permute(0, 2, 3, 1)
        local = self.local_merge(torch.cat([g(last) for g in self.local], 1))
        frames = x.transpose(1, 2).reshape(-1, c, j)
        attended = torch.cat([h(frames) for h in self.heads], 1).view(b, t, c, j).transpose(1, 2)
        return self.merge(torch.cat([x, local, self.global_merge(attended)], 1))


class Gast(nn.Module):
    """27-frame receptive field: [2,102,17,2] -> [2,76,17,3]."""

    def __init__(self, c=12):
        super().__init__()

        def temporal(cin, cout, dilation):
            return [
                nn.Conv2d(cin, cout, (3, 1), dilation=(dilation, 1), bias=False),
                nn.BatchNorm2d(cout),
                nn.ReLU(),
            ]

        self.stem = nn.Sequential(nn.BatchNorm2d(2), *temporal(2, c, 1), GraphAttentionBlock(c))
        self.temporal = nn.ModuleList(
            nn.Sequential(*temporal(w, w, d), conv_bn(w, w, act=nn.ReLU))
            for w, d in ((2 * c, 3), (4 * c, 9))
        )
        self.graph = nn.ModuleList(GraphAttentionBlock(w) for w in (2 * c, 4 * c))
        self.shrink = nn.Conv2d(8 * c, 3, 1, bias=False)

    def forward(self, x):
        x = self.stem(x.permute(0, 3, 1, 2))
        for temporal, graph, d in zip(self.temporal, self.graph, (3, 9), strict=False):
            x = graph(x[:, :, d : x.shape[2] - d] + temporal(x))
        return self.shrink(x).permute(0, 2, 3, 1)


def gast_bool_float64(folder):
    net = calibrate(Gast(), torch.randn(4, 102, JOINTS, 2))
    x = [torch.randn(2, 102, JOINTS, 2)]
    model = export(net, x, ["keypoints_2d"], ["keypoints_3d"], do_constant_folding=False)
    write_case(folder, model, net, [x], [torch.randn(2, 102, JOINTS, 2)])


# ---------------------------------------------------------------- HRNet


class Residual(nn.Module):
    def __init__(self, cin, cout, bottleneck=False):
        super().__init__()
        c = cout // 4
        self.body = nn.Sequential(
            *(
                [conv_bn(cin, c, act=nn.ReLU), conv_bn(c, c, 3, act=nn.ReLU), conv_bn(c, cout)]
                if bottleneck
                else [conv_bn(cin, cout, 3, act=nn.ReLU), conv_bn(cout, cout, 3)]
            )
        )
        self.skip = nn.Identity() if cin == cout else conv_bn(cin, cout)

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x))


class HRModule(nn.Module):
    """One branch per resolution, then every branch is added into every other."""

    def __init__(self, widths):
        super().__init__()

        def link(src, dst):
            a, b = widths[src], widths[dst]
            if src == dst:
                return nn.Identity()
            if src > dst:
                return nn.Sequential(conv_bn(a, b), nn.Upsample(scale_factor=2 ** (src - dst)))
            return nn.Sequential(
                *[conv_bn(a, a, 3, 2, nn.ReLU) for _ in range(dst - src - 1)], conv_bn(a, b, 3, 2)
            )

        levels = range(len(widths))
        self.branches = nn.ModuleList(nn.Sequential(Residual(c, c), Residual(c, c)) for c in widths)
        self.links = nn.ModuleList(nn.ModuleList(link(s, d) for s in levels) for d in levels)

    def forward(self, xs):
        xs = [branch(x) for branch, x in zip(self.branches, xs, strict=False)]
        terms = [[link(x) for link, x in zip(links, xs, strict=False)] for links in self.links]
        return [F.relu(sum(t[1:], t[0])) for t in terms]


class HRNet(nn.Module):
    def __init__(self, widths=(6, 12, 18, 24), head=(16, 24, 32, 48)):
        super().__init__()
        self.stem = nn.Sequential(
            conv_bn(3, 8, 3, 2, nn.ReLU),
            conv_bn(8, 8, 3, 2, nn.ReLU),
            Residual(8, 24, True),
            Residual(24, 24, True),
        )
        self.first = conv_bn(24, widths[0], 3, act=nn.ReLU)
        self.grow = nn.ModuleList(
            conv_bn(a, b, 3, 2, nn.ReLU)
            for a, b in zip((24, *widths[1:]), widths[1:], strict=False)
        )
        self.stages = nn.ModuleList(HRModule(widths[:n]) for n in (2, 3, 4))
        self.widen = nn.ModuleList(Residual(a, b, True) for a, b in zip(widths, head, strict=False))
        self.down = nn.ModuleList(
            conv_bn(a, b, 3, 2, nn.ReLU, bias=True) for a, b in zip(head, head[1:], strict=False)
        )
        self.final = conv_bn(head[-1], 64, act=nn.ReLU, bias=True)
        self.classifier = nn.Linear(64, 100)

    def forward(self, x):
        lowest = self.stem(x)
        xs = [self.first(lowest)]
        for grow, stage in zip(self.grow, self.stages, strict=False):
            xs = stage(xs + [grow(lowest)])
            lowest = xs[-1]
        y = self.widen[0](xs[0])
        for widen, down, x in zip(self.widen[1:], self.down, xs[1:], strict=False):
            y = widen(x) + down(y)
        return self.classifier(self.final(y).flatten(2).mean(2))


def hrnet_opset11(folder):
    net = calibrate(HRNet(), images(64, 64, 64))
    sets = [[images(n, 64, 64)] for n in (1, 3)]
    model = export(
        net,
        sets[0],
        ["input"],
        ["logits"],
        do_constant_folding=False,
        dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
    )
    write_case(folder, model, net, sets, [images(1, 64, 64)])


# ---------------------------------------------------------------- U2-Net


def pool(x):
    return F.max_pool2d(x, 2, 2, ceil_mode=True)


def resize_like(x, target):
    return F.interpolate(x, size=target.shape[2:], mode="bilinear", align_corners=False)


class RSU(nn.Module):
    """Residual U-block; the flat kind dilates where the others pool."""

    def __init__(self, height, cin, cout, flat=False, mid=6):
        super().__init__()

        def unit(a, b, dilation=1):
            return conv_bn(a, b, 3, act=nn.ReLU, dilation=dilation, bias=True)

        rates = [2**i if flat else 1 for i in range(height - 1)]
        self.flat = flat
        self.entry = unit(cin, cout)
        self.down = nn.ModuleList(unit(mid if i else cout, mid, d) for i, d in enumerate(rates))
        self.bottom = unit(mid, mid, 2 * rates[-1])
        self.up = nn.ModuleList(unit(2 * mid, mid if i else cout, d) for i, d in enumerate(rates))

    def forward(self, x):
        x = y = self.entry(x)
        skips = []
        for down in self.down:
            y = down(pool(y) if skips and not self.flat else y)
            skips.append(y)
        y = self.bottom(y)
        for i in reversed(range(len(skips))):
            y = self.up[i](torch.cat([y, skips[i]], 1))
            if i and not self.flat:
                y = resize_like(y, skips[i - 1])
        return x + y


class U2Net(nn.Module):
    def __init__(self, c=10):
        super().__init__()
        heights = (7, 6, 5, 4, 4, 4)
        self.encode = nn.ModuleList(RSU(h, c if i else 3, c, i >= 4) for i, h in enumerate(heights))
        self.decode = nn.ModuleList(RSU(h, 2 * c, c, i >= 4) for i, h in enumerate(heights[:5]))
        self.side = nn.ModuleList(nn.Conv2d(c, 1, 3, padding=1) for _ in range(6))
        self.fuse = nn.Conv2d(6, 1, 1)

    def forward(self, x):
        maps = []
        for encode in self.encode:
            maps.append(encode(pool(maps[-1]) if maps else x))
        for i in reversed(range(5)):
            maps[i] = self.decode[i](torch.cat([resize_like(maps[i + 1], maps[i]), maps[i]], 1))
        sides = [side(m) for side, m in zip(self.side, maps, strict=False)]
        sides[1:] = [resize_like(s, sides[0]) for s in sides[1:]]
        return [s.sigmoid() for s in [self.fuse(torch.cat(sides, 1))] + sides]


def u2net(folder):
    net = calibrate(U2Net(), images(32, 72, 72))
    sets = [[images(1, h, w)] for h, w in ((64, 64), (75, 101), (98, 49))]
    outputs = [f"d{i}" for i in range(7)]
    axes = {name: {2: "height", 3: "width"} for name in ["input.1"] + outputs}
    model = export(net, sets[0], ["input.1"], outputs, dynamic_axes=axes)
    # Edit after export: the exporter declares d2..d6 as [height, width, height, width].
    for output in model.graph.output[1:]:
        output.type.CopyFrom(model.graph.output[0].type)
    write_case(folder, model, net, sets, [images(1, 64, 64)])


# ---------------------------------------------------------------- int64


class Int64Values(nn.Module):
    """No result overflows int64."""

    TABLE = [2**31 - 1, 2**31, 2**32 + 5, 2**53, 2**53 + 1, -(2**53) - 1, 2**62 + 3]

    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.tensor(self.TABLE))
        self.register_buffer("offset", torch.tensor(2**53 + 12345))
        self.rows = nn.Embedding(97, 4)

    def forward(self, ids, counts):
        total = ids + self.offset
        product = counts * (2**31 + 11)
        return (
            total,
            product,
            ids % (2**40 + 15),
            ids.unsqueeze(1) == self.table,
            self.table[ids % len(self.TABLE)],
            self.rows((total + product) % 97),
        )


def int64_values(folder):
    def draw(n):
        return [torch.randint(-(2**61), 2**61, (n,)), torch.randint(-(2**30), 2**30, (n,))]

    net = Int64Values().eval()
    edges = torch.tensor(
        net.TABLE + [2**31 + 1, -(2**31) - 1, 2**53 + 2, -(2**53), 2**62 + 2, 5, -1, 0]
    )
    sets = [
        [edges, draw(len(edges))[1]],
        draw(67),
        [torch.tensor([2**53 + 1]), torch.tensor([2**31 + 1])],
    ]
    inputs, outputs = (
        ["ids", "counts"],
        ["sum", "product", "remainder", "equal", "looked_up", "embedded"],
    )
    model = export(
        net, sets[0], inputs, outputs, 17, dynamic_axes={v: {0: "n"} for v in inputs + outputs}
    )
    write_case(folder, model, net, sets, draw(len(edges)))


CASES = {
    "yolov5_resize_opset11": lambda folder: yolov5(folder, 11),
    "yolov5_resize_empty_names": lambda folder: yolov5(folder, 13),
    "gast_bool_float64": gast_bool_float64,
    "hrnet_opset11": hrnet_opset11,
    "yolox_opset11": yolox_opset11,
    "u2net": u2net,
    "int64_values": int64_values,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for case in sys.argv[2:] or CASES:
        torch.manual_seed(0)
        CASES[case](Path(sys.argv[1]) / case)
