// The roofline, and each op against its floor.

const LABEL = 46; // pixels for a tick's text
const plotted = [];

/** A log-log plot. `guides` gives the lines to draw, as [label, points], for the range of x. */
function scatter(
  figure,
  points,
  [xTitle, xFormat],
  [yTitle, yFormat],
  { guides, xs = [], ys = [], beyond },
) {
  // On a phone it is drawn narrower, and not shrunk, so that its text can be read.
  const [W, H, LEFT, BOTTOM] = [narrow.matches ? 360 : 600, 380, 64, 40];
  const axis = (values, from, to) => {
    const logs = values.filter(Number.isFinite).map(Math.log10);
    const low = Math.floor(Math.min(...logs) - 0.1),
      high = Math.ceil(Math.max(...logs) + 0.1);
    const ticks = Array.from({ length: high - low + 1 }, (_, n) => 10 ** (low + n));
    const at = (value) =>
      value == Infinity ? W - 32 : from + ((Math.log10(value) - low) / (high - low)) * (to - from);
    return { at, ticks };
  };
  const infinite = points.some((p) => p.x == Infinity);
  const x = axis([...points.map((p) => p.x), ...xs], LEFT, W - (infinite ? 90 : 24));
  const y = axis([...points.map((p) => p.y), ...ys], H - BOTTOM, 10);
  const text = (x, y, anchor, words, more) =>
    shape("text", { x, y, "text-anchor": anchor, ...more }, words);
  const hasRoom = (tick) => tick % Math.ceil(LABEL / (x.at(10) - x.at(1))) == 0;
  const longest = Math.max(...points.map((p) => p.op.kernel_ns));
  const radius = (op) => Math.max(3, 16 * Math.sqrt(op.kernel_ns / longest));
  // The costliest are named, where there is room.
  const named = points
    .slice(0, 4)
    .filter((p, n) => points.slice(0, n).every((q) => Math.abs(y.at(p.y) - y.at(q.y)) > 14));
  const marks = points.map(({ op, ...p }) =>
    shape(
      "a",
      { href: `#op-${op.id}` },
      shape(
        "title",
        {},
        `${nameOf(op)} ${shapeOf(op)}: ${whole(op.count)} × ${duration(op.mean_ns)}, efficiency ${percent(op.floor_percent)}`,
      ),
      shape("circle", { class: op.category, cx: x.at(p.x), cy: y.at(p.y), r: radius(op) }),
    ),
  );
  const svg = figure.querySelector("svg");
  roving(svg, marks);
  marks.forEach((mark, n) => plotted.push({ mark, distinct: points[n].op.index }));
  for (const mark of marks) {
    for (const name of ["focus", "pointerenter"])
      mark.addEventListener(name, () => (figure.querySelector("p").textContent = mark.textContent));
  }
  fill(svg, { viewBox: `0 0 ${W} ${H}` }, [
    x.ticks.map((n, at) => [
      shape("line", { x1: x.at(n), x2: x.at(n), y1: 10, y2: H - BOTTOM }),
      hasRoom(at) && text(x.at(n), H - 24, "middle", xFormat(n)),
    ]),
    y.ticks.map((n) => [
      shape("line", { x1: LEFT, x2: W - 10, y1: y.at(n), y2: y.at(n) }),
      text(LEFT - 6, y.at(n) + 4, "end", yFormat(n)),
    ]),
    infinite && text(W - 32, H - 24, "middle", beyond),
    text(W / 2, H - 4, "middle", xTitle),
    text(-H / 2, 10, "middle", yTitle, { transform: "rotate(-90)" }),
    guides([x.ticks[0], x.ticks.at(-1)], [y.ticks[0], y.ticks.at(-1)]).map(([label, line]) => [
      shape("polyline", { points: line.map(([a, b]) => [x.at(a), y.at(b)]).join(" ") }),
      text(x.at(line.at(-1)[0]) - 4, Math.max(10, y.at(line.at(-1)[1]) - 4), "end", label),
    ]),
    marks,
    named.map(({ op, ...p }) => {
      const left = x.at(p.x) > W / 2;
      return text(
        x.at(p.x) + (radius(op) + 4) * (left ? -1 : 1),
        y.at(p.y) + 4,
        left ? "end" : "start",
        nameOf(op),
        { class: "name" },
      );
    }),
  ]);
}

function plots() {
  const none = (figure, why) => figure.replaceChildren(figure.firstChild, make("p", {}, why));
  const plain = (n) => (n < 1e6 ? whole(+n.toPrecision(3)) : `${n / 1e6}M`);
  const rated = distinct.filter((op) => op.tflops > 0 && op.dram_bytes != null);
  const roofs = Object.entries(data.flop_per_ns).filter(([name]) =>
    rated.some((op) => op.fidelity == name),
  );
  const [gbps, top] = [data.dram_gbps, Math.max(...roofs.map(([, peak]) => peak))];
  if (!rated.length) none($("#roof"), "No op here has a known FLOP count.");
  else
    scatter(
      $("#roof"),
      rated.map((op) => ({ op, x: op.flops / op.dram_bytes, y: op.tflops })),
      [
        `FLOP per DRAM byte (${roofs.length ? `the slope is ${gbps} GB/s` : "the chip's peaks are unknown"})`,
        plain,
      ],
      ["TFLOP/s", plain],
      {
        xs: roofs.length ? roofs.flatMap(([, peak]) => [peak / gbps, (3 * top) / gbps]) : [100],
        ys: roofs.map(([, peak]) => peak / 1000),
        beyond: "no DRAM",
        guides: ([left], [bottom]) =>
          roofs.map(([name, peak]) => {
            const start = Math.max(left, (1000 * bottom) / gbps);
            return [
              `${name} ${plain(peak / 1000)}`,
              [
                [start, (start * gbps) / 1000],
                [peak / gbps, peak / 1000],
                [Infinity, peak / 1000],
              ],
            ];
          }),
      },
    );

  const points = distinct
    .filter((op) => op.one_floor_ns > 0 && op.mean_ns > 0)
    .map((op) => ({ op, x: op.one_floor_ns, y: op.mean_ns }));
  const round = (ns) => duration(ns).replace(/\.0+ /, " ");
  if (!points.length) none($("#floors"), "No op here has a known floor.");
  else
    scatter($("#floors"), points, ["Floor of one call", round], ["Mean kernel time", round], {
      xs: [Math.min(...points.map((p) => p.y))],
      guides: (xs, ys) => [
        ["at the floor", [Math.max(xs[0], ys[0]), Math.min(xs[1], ys[1])].map((ns) => [ns, ns])],
      ],
    });
}

views.push({
  section: "roofline",
  start: plots,
  onChoice() {
    const chosen = choice && new Set(choice.ops.map((op) => op.distinct));
    for (const { mark, distinct } of plotted)
      mark.classList.toggle("dim", Boolean(chosen) && !chosen.has(distinct));
  },
  onOp() {
    for (const { mark, distinct } of plotted)
      mark.classList.toggle("current", distinct === current?.distinct);
  },
});
