// Draws the report from its data. Names come from users' files, so they only ever become text
// nodes.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const layers = report.layers;
const totalMs = layers.reduce((sum, layer) => sum + layer.ms, 0);
const byId = (id) => document.getElementById(id);
const short = (x) => Number(x.toPrecision(3)).toString();
const slowClass = (layer) => (layer.tactic === "reference" ? "slow" : "");

function add(parent, tag, attributes = {}, text = "") {
    const element = document.createElementNS(parent.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return parent.appendChild(element);
}

// ---- Plots ----

const PLOT = {
    left : 52,
    right : 544,
    top : 12,
    bottom : 240
};

function linearScale(low, high, from, to) {
    const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [ 1, 2, 5, 10 ].find((factor) => power * factor >= rough);
    const ticks = [];
    for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push(i * step);
    return {ticks, at : (x) => from + ((x - low) / (high - low)) * (to - from)};
}

function logScale(values, from, to) {
    const low = Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b))));
    const high = Math.floor(Math.log10(values.reduce((a, b) => Math.max(a, b)))) + 1;
    const ticks = Array.from({length : high - low + 1}, (_, i) => 10 ** (low + i));
    return {ticks, at : (x) => from + ((Math.log10(x) - low) / (high - low)) * (to - from)};
}

function drawAxes(svg, x, y, xLabel, yLabel) {
    const label = (tick) => Number(tick.toPrecision(6));
    for (const tick of x.ticks) {
        const at = x.at(tick);
        add(svg, "line", {class : "grid", x1 : at, x2 : at, y1 : PLOT.top, y2 : PLOT.bottom});
        add(svg, "text", {x : at, y : PLOT.bottom + 16, "text-anchor" : "middle"}, label(tick));
    }
    for (const tick of y.ticks) {
        const at = y.at(tick);
        add(svg, "line", {class : "grid", x1 : PLOT.left, x2 : PLOT.right, y1 : at, y2 : at});
        add(svg, "text", {x : PLOT.left - 6, y : at + 4, "text-anchor" : "end"}, label(tick));
    }
    add(svg, "text", {x : 298, y : 274, "text-anchor" : "middle"}, xLabel);
    add(svg, "text", {transform : "translate(12 126) rotate(-90)", "text-anchor" : "middle"},
        yLabel);
}

function drawLatency() {
    const {low, high, bins, runs, p99} = report.latency, svg = byId("latency");
    const x = linearScale(low, high, PLOT.left, PLOT.right);
    const y = linearScale(0, Math.max(5, ...bins), PLOT.bottom, PLOT.top);
    const width = (PLOT.right - PLOT.left) / bins.length;
    drawAxes(svg, x, y, "milliseconds", "runs");
    bins.forEach((count, i) => {
        const box = {x : PLOT.left + i * width, y : y.at(count), width : width - 1};
        add(svg, "rect", {class : "mark", height : PLOT.bottom - box.y, ...box});
    });
    byId("latency-note").textContent =
        `${runs} runs. The last bar also holds those slower than the 99th percentile, ${
            short(p99)} ms.`;
}

function drawRoof(svg, x, y) {
    const {gflops, gbps} = report.peaks;
    const first = Math.max(x.ticks[0], y.ticks[0] / gbps);
    const corners =
        [ [ first, first * gbps ], [ gflops / gbps, gflops ], [ x.ticks.at(-1), gflops ] ];
    const points = corners.map(([ a, b ]) => `${x.at(a)},${y.at(b)}`).join(" ");
    add(svg, "polyline", {class : "roof", points});
}

function drawRoofline() {
    const svg = byId("roofline"), note = byId("roofline-note"), {gflops, gbps} = report.peaks;
    const shown = layers.filter((layer) => layer.gflops > 0 && layer.bytes > 0);
    note.textContent = "No layer multiplies matrices or convolves.";
    if (!shown.length) return;
    const intensity = (layer) => layer.operations / layer.bytes;
    const x =
        logScale(shown.map(intensity).concat(gflops ? gflops / gbps : []), PLOT.left, PLOT.right);
    const y =
        logScale(shown.map((layer) => layer.gflops).concat(gflops || []), PLOT.bottom, PLOT.top);
    drawAxes(svg, x, y, "operations for each byte", "GFLOP/s");
    if (gflops) drawRoof(svg, x, y);
    note.textContent = gflops ? `Peaks: ${short(gflops)} GFLOP/s, ${
                                    short(gbps)} GB/s. Winograd, INT8 and caches can pass them.`
                              : "A GPU's peaks are not measured.";
    for (const layer of shown) {
        const centre = {cx : x.at(intensity(layer)), cy : y.at(layer.gflops)};
        const r = 2.5 + 14 * Math.sqrt(layer.ms / totalMs);
        const dot = add(svg, "circle", {class : `mark ${slowClass(layer)}`, r, ...centre});
        add(dot, "title", {}, `${layer.name}: ${short(layer.ms)} ms`);
        dot.onclick = () => reveal(layer);
    }
}

// ---- The table ----

const COLUMNS = [
    {key : "name", title : "Layer", width : 30},
    {key : "type", title : "Type", width : 12},
    {key : "tactic", title : "Tactic", width : 18},
    {key : "precision", title : "Precision", width : 9},
    {key : "ms", title : "ms", width : 8, digits : 4},
    {key : "share", title : "%", width : 8, digits : 1},
    {key : "gflops", title : "GFLOP/s", width : 9, digits : 1},
    {key : "gbps", title : "GB/s", width : 7, digits : 1},
];
const ROWS_AT_FIRST = 200;
const table = {
    column : COLUMNS[4],
    most : ROWS_AT_FIRST
};

function fillTable() {
    const wanted = byId("filter").value.toLowerCase(), {key, digits} = table.column;
    const matching = layers.filter((layer) => layer.words.includes(wanted))
                         .sort((a, b) => (digits ? b[key] - a[key] : a[key].localeCompare(b[key])));
    const body = byId("layers").tBodies[0];
    body.replaceChildren();
    for (const layer of matching.slice(0, table.most)) {
        const row = add(body, "tr", {class : slowClass(layer)});
        row.onclick = () => reveal(layer);
        for (const column of COLUMNS) {
            const value = layer[column.key];
            if (!column.digits)
                add(row, "td", {title : value}, value);
            else
                add(row, "td", {class : "number"}, value ? value.toFixed(column.digits) : "");
        }
        row.cells[5].classList.add("share");
        row.cells[5].style.setProperty("--share", `${layer.share}%`);
    }
    byId("more").textContent = `${body.rows.length} of ${layers.length} layers. `;
    if (matching.length <= table.most) return;
    add(byId("more"), "a", {href : "#layers"}, "Show all").onclick = () => {
        table.most = Infinity;
        fillTable();
    };
}

function drawTable() {
    const head = add(byId("layers").tHead, "tr");
    for (const column of COLUMNS) {
        const cell = add(
            head, "th", {class : column.digits ? "number" : "", style : `width: ${column.width}%`});
        add(cell, "button", {title : "Sort"}, column.title).onclick = () => {
            table.column = column;
            fillTable();
        };
    }
    byId("filter").oninput = fillTable;
    fillTable();
}

// ---- The graph: a row for each layer, and a lane for each result while it has readers to come
// ----

const ROW_HEIGHT = 24, LANE_WIDTH = 14, WIDEST_LANES = 220;

function linkLayers() {
    const producers = new Map();
    for (const layer of layers) {
        layer.sources = layer.inputs.map((port) => producers.get(port.name)).filter(Boolean);
        for (const source of layer.sources) source.lastReader = layer;
        for (const port of layer.outputs) producers.set(port.name, layer);
    }
}

// Returns how many there are.
function assignLanes() {
    const busyUntil = [];
    for (const layer of layers) {
        const ending =
            layer.sources.filter((source) => source.lastReader === layer).map((s) => s.lane);
        const free = busyUntil.findIndex((index) => index <= layer.index);
        layer.lane = ending.length ? Math.min(...ending) : free < 0 ? busyUntil.length : free;
        busyUntil[layer.lane] = (layer.lastReader ?? layer).index;
    }
    return busyUntil.length;
}

function drawGraph() {
    linkLayers();
    const lanes = assignLanes(), spacing = Math.min(LANE_WIDTH, WIDEST_LANES / lanes);
    const x = (layer) => 12 + layer.lane * spacing, y = (layer) => (layer.index + 0.5) * ROW_HEIGHT;
    const svg = byId("edges"), width = 18 + lanes * spacing;
    svg.setAttribute("width", width);
    svg.setAttribute("height", layers.length * ROW_HEIGHT);
    const edge = (from, to) =>
        `M${x(from)} ${y(from)}V${y(to) - 14}Q${x(from)} ${y(to)} ${x(to)} ${y(to)}`;
    add(svg, "path",
        {d : layers.flatMap((to) => to.sources.map((from) => edge(from, to))).join("")});
    for (const layer of layers) {
        add(svg, "circle",
            {class : `mark ${slowClass(layer)}`, cx : x(layer), cy : y(layer), r : 4});
        layer.row = add(byId("graph"), "button",
                        {class : "row", style : `padding-left: ${width}px`}, layer.type);
        add(layer.row, "span", {}, layer.origins.join(" + ") || layer.name);
        layer.row.onclick = () => choose(layer);
    }
}

function choose(layer) {
    document.querySelector(".chosen")?.classList.remove("chosen");
    layer.row.classList.add("chosen");
    const port = ({name, type}) => `${name}: ${type}`;
    const facts = {
        Layer : [ layer.name ],
        "Runs as" : [ `${layer.type}, ${layer.tactic}, ${layer.precision}, on ${layer.device}` ],
        Time : [ `${short(layer.ms)} ms, ${short(layer.share)}%` ],
        "ONNX nodes" : layer.origins,
        Inputs : layer.inputs.map(port),
        Outputs : layer.outputs.map(port),
    };
    byId("detail").replaceChildren();
    const list = add(byId("detail"), "dl");
    for (const [title, lines] of Object.entries(facts)) {
        add(list, "dt", {}, title);
        for (const line of lines) add(list, "dd", {}, line);
    }
}

function reveal(layer) {
    choose(layer);
    layer.row.scrollIntoView({block : "center"});
}

// ---- The rest ----

function drawPrecision() {
    const counts = new Map(), measured = report.measured_error;
    for (const {precision} of layers) counts.set(precision, (counts.get(precision) ?? 0) + 1);
    let note =
        `Layers by type: ${[...counts].map(([ type, count ]) => `${count} ${type}`).join(", ")}. `;
    if (measured) {
        note += `Errors against float32 were measured on ${
            measured.on_generated_inputs ? "generated" : "calibration"}`;
        note += ` inputs${measured.budget ? `, with a budget of ${short(measured.budget)}` : ""}.`;
        const head = add(byId("errors"), "tr");
        add(head, "th", {}, "Output");
        add(head, "th", {class : "number"}, "Relative L2 error");
    }
    byId("precision-note").textContent =
        measured ? note : `${note}The engine holds no measured error.`;
    for (const {output, error} of measured?.outputs ?? []) {
        const row = add(byId("errors"), "tr");
        add(row, "td", {}, output);
        add(row, "td", {class : "number"}, error === null ? "not finite" : short(error));
    }
}

function drawHeading() {
    document.title = byId("title").textContent = report.model;
    byId("subtitle").textContent = `ingot ${report.version} on ${report.device}`;
    const operations = layers.reduce((sum, layer) => sum + layer.operations, 0);
    const figures = {
        "median latency" : `${short(report.latency.median)} ms`,
        "99th percentile" : `${short(report.latency.p99)} ms`,
        layers : layers.length,
        "GFLOP a run" : short(operations / 1e9),
    };
    for (const [title, value] of Object.entries(figures))
        add(add(byId("figures"), "div", {}, title), "b", {}, value);
}

layers.forEach((layer, index) => {
    const rate = (amount) => (layer.ms > 0 ? amount / layer.ms / 1e6 : 0);
    const words =
        [ layer.name, layer.type, layer.tactic, ...layer.origins ].join("\n").toLowerCase();
    const share = totalMs > 0 ? (100 * layer.ms) / totalMs : 0;
    Object.assign(layer,
                  {index, words, share, gflops : rate(layer.operations), gbps : rate(layer.bytes)});
});
drawHeading();
drawLatency();
drawRoofline();
drawTable();
drawGraph();
drawPrecision();
if (layers.length) choose(layers.reduce((a, b) => (b.ms > a.ms ? b : a)));
