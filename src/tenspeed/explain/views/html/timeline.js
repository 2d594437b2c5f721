// A lane for each chip, on a canvas.
// Chips drift apart, so the strips of passes, regions and layers fit only one: the chip that is
// named beside them. Choosing a strip lines all chips up at its start.

const canvas = $("canvas");
const [GUTTER, AXIS, STRIP] = [56, 20, 18];
const LANE = lanes.length > 8 ? 14 : lanes.length > 2 ? 24 : 44;
const CATEGORIES = ["Compute", "TM", "DM", "CCL", "Other"];
const rowCategory = rowOp.map((op) => CATEGORIES.indexOf(op.category));
const TOP = AXIS + STRIP * data.spans.reduce((most, span) => Math.max(most, span.depth + 1), 0) + 4;
let starts,
  end,
  view,
  strips,
  stripLane,
  linedUpAt, // a span
  cursor = null,
  drag = null;
const toX = (ns) => GUTTER + ((ns - view[0]) / (view[1] - view[0])) * (canvas.clientWidth - GUTTER);
const toTime = (x) =>
  view[0] + ((x - GUTTER) / (canvas.clientWidth - GUTTER)) * (view[1] - view[0]);
const laneOf = (row) => lanes.findIndex((lane) => row < lane.stop);

function layOut() {
  starts = rowStart;
  if ($("#packed").checked) {
    // An op starts on all chips at once, when the one before has ended on all.
    const edges = new Float64Array((ops.at(-1)?.position ?? 0) + 2);
    rowOp.forEach(
      (op, row) => (edges[op.position + 1] = Math.max(edges[op.position + 1], rowTime[row])),
    );
    for (let n = 1; n < edges.length; n++) edges[n] += edges[n - 1];
    starts = rowOp.map((op) => edges[op.position]);
  }
  linedUpAt = choice?.span;
  if (linedUpAt) {
    const parts = lanes.map((lane) => [lane, extent(linedUpAt, lane)]).filter(([, part]) => part);
    const latest = Math.max(...parts.map(([, part]) => part.from));
    starts = starts.slice();
    for (const [{ first, stop }, { from }] of parts)
      for (let row = first; row < stop; row++) starts[row] += latest - from;
  }
  end = starts.reduce((most, start, row) => Math.max(most, start + rowTime[row]), 1);
  const [busiest] = lanes.toSorted((a, b) => b.stop - b.first - (a.stop - a.first));
  const fits = (lane) => lane && (!linedUpAt || extent(linedUpAt, lane));
  layStrips([stripLane, busiest, ...lanes].find(fits) ?? busiest);
  const parts = linedUpAt ? lanes.flatMap((lane) => extent(linedUpAt, lane) ?? []) : [];
  if (parts.length) look(parts[0].from, Math.max(...parts.map((part) => part.to)));
  else look(0, end);
}

/** When a span starts and ends on one chip, if that ran any of it. */
function extent(span, { first, stop }) {
  const rowAt = (position) =>
    first + firstIndex(stop - first, (n) => rowOp[first + n].position >= position);
  const [a, b] = [rowAt(span.first), rowAt(span.last + 1) - 1];
  return a <= b ? { ...span, from: starts[a], to: starts[b] + rowTime[b] } : undefined;
}

function layStrips(lane) {
  stripLane = lane;
  strips = lane ? data.spans.flatMap((span) => extent(span, lane) ?? []) : [];
}

function look(from, to) {
  const width = Math.min(end, Math.max(to - from, 100));
  from = Math.max(0, Math.min(from, end - width));
  view = [from, from + width];
  draw();
}

function draw() {
  const [width, height] = [canvas.clientWidth, TOP + LANE * lanes.length];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const ink = getComputedStyle(canvas).color;
  const colours = CATEGORIES.map((name) => {
    const sample = $(`.dot.${name}`);
    return sample ? getComputedStyle(sample).backgroundColor : ink;
  });
  const box = (colour, alpha, ...place) => {
    [pen.fillStyle, pen.globalAlpha] = [colour, alpha];
    pen.fillRect(...place);
  };
  const write = (colour, text, x, y, room = width) => {
    const letters = Math.floor(room / 6.5);
    [pen.fillStyle, pen.globalAlpha] = [colour, 1];
    if (letters > 3)
      pen.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, x, y, room);
  };
  const scale = (width - GUTTER) / (view[1] - view[0]);
  const clipped = (ns) => Math.min(width, Math.max(GUTTER, GUTTER + (ns - view[0]) * scale));

  const rough = 110 / scale,
    decade = 10 ** Math.floor(Math.log10(rough));
  const tick = decade * [1, 2, 5, 10].find((n) => n * decade >= rough);
  const origin = Math.ceil(view[0] / tick) * tick;
  for (let ns = origin; ns < view[1]; ns += tick) {
    box(ink, 0.12, toX(ns), 0, 1, height);
    write(ink, origin && ns > origin ? `+${duration(ns - origin)}` : duration(ns), toX(ns) + 4, 8);
  }
  if (strips.length && lanes.length > 1) {
    write(ink, "As on", 0, AXIS - 6);
    write(ink, `chip ${stripLane.chip}`, 0, AXIS + STRIP / 2 - 1);
  }
  for (const { key, name, depth, from, to } of strips) {
    const [x, room, y] = [clipped(from), clipped(to) - clipped(from), AXIS + depth * STRIP];
    if (room > 0.2)
      box(ink, key == choice?.key ? 0.3 : 0.13, x, y, room > 3 ? room - 1 : room, STRIP - 2);
    if (room > 30) write(ink, name, x + 4, y + STRIP / 2 - 1, room - 8);
  }
  lanes.forEach(({ chip, first, stop }, n) => {
    const y = TOP + n * LANE,
      tall = LANE - 2;
    write(ink, `Chip ${chip}`, 0, y + tall / 2);
    // Ops too narrow to draw add to their pixel, which shows how its time was shared.
    // The last share is of the ops that are not chosen.
    const shares = [...colours, ink].map(() => new Float32Array(width + 2));
    for (let row = first; row < stop; row++) {
      const x = clipped(starts[row]),
        room = clipped(starts[row] + rowTime[row]) - x;
      if (!room) continue;
      const dim = choice && !choice.has(rowOp[row]),
        share = shares.at(dim ? -1 : rowCategory[row]);
      if (room >= 2) {
        box(colours[rowCategory[row]], dim ? 0.15 : 1, x, y, room > 4 ? room - 0.7 : room, tall);
        if (room > 30 && !dim) write("#10151c", nameOf(rowOp[row]), x + 4, y + tall / 2, room - 8);
      } else {
        for (let at = x | 0; at < x + room; at++)
          share[at] += Math.min(at + 1, x + room) - Math.max(at, x);
      }
    }
    const filled = new Uint8Array(width);
    shares.forEach((share, category) => {
      [pen.fillStyle, pen.globalAlpha] = colours[category] ? [colours[category], 1] : [ink, 0.1];
      for (let x = GUTTER; x < width; x++) {
        if (!share[x]) continue;
        const part = Math.max(1, Math.round(tall * Math.min(1, share[x])));
        filled[x] = Math.min(tall, filled[x] + part);
        pen.fillRect(x, y + tall - filled[x], 1, part);
      }
    });
  });
  if (drag) box(ink, 0.15, drag[0], 0, drag[1] - drag[0], height);
  if (cursor == null || starts[cursor] > view[1] || starts[cursor] + rowTime[cursor] < view[0])
    return;
  const x = clipped(starts[cursor]);
  [pen.strokeStyle, pen.lineWidth, pen.globalAlpha] = [ink, 2, 1];
  pen.strokeRect(
    x,
    TOP + laneOf(cursor) * LANE,
    clipped(starts[cursor] + rowTime[cursor]) - x,
    LANE - 2,
  );
}

/** The last row of a lane to start by this time, or else its first. */
const rowNear = ({ first, stop }, ns) =>
  first + Math.max(0, firstIndex(stop - first, (n) => starts[first + n] > ns) - 1);
const stripUnder = ({ offsetX: x, offsetY: y }) =>
  strips.find(
    (s) => s.depth == Math.floor((y - AXIS) / STRIP) && toX(s.from) <= x && x <= toX(s.to),
  );
function rowUnder({ offsetX: x, offsetY: y }) {
  const lane = lanes[Math.floor((y - TOP) / LANE)];
  const near = (row) => toX(starts[row]) - 2 <= x && x <= toX(starts[row] + rowTime[row]) + 2;
  return lane && [toTime(x), toTime(x + 2)].map((ns) => rowNear(lane, ns)).find(near);
}

function describe(row) {
  const op = rowOp[row];
  const around = spansAround(op).map((span) => ` · ${span.name}`);
  $("#readout").textContent =
    `Chip ${rowChip[row]} · ID ${op.id} · ${nameOf(op)} ${shapeOf(op)} · ${duration(rowTime[row])}` +
    (around.at(-1) ?? "");
}

const isInView = (row) => starts[row] + rowTime[row] > view[0] && starts[row] < view[1];
const slowestRow = (op) => rowsOf(op).sort((a, b) => rowTime[b] - rowTime[a])[0];

function point(row, width = view[1] - view[0]) {
  cursor = row;
  if (lanes[laneOf(row)] != stripLane) layStrips(lanes[laneOf(row)]);
  describe(row);
  setCurrent(rowOp[row]);
  const middle = starts[row] + rowTime[row] / 2;
  const stay = width == view[1] - view[0] && view[0] <= middle && middle <= view[1];
  look(...(stay ? view : [middle - width / 2, middle + width / 2]));
}

/** Moves to an op, with a few others around it. One that was chosen for its wait shows that too. */
function closeUp(op) {
  const [row, wait] = [slowestRow(op), choice?.byWait && choice.has(op) ? (op.gap_ns ?? 0) : 0];
  if (row == null) return;
  if (wait && data.placed) (($("#packed").checked = false), layOut());
  const shown = rowTime[row] + 2 * wait; // the op is in the middle
  point(row, Math.max(1.5 * shown, Math.min(8 * shown, end / 4)));
}

function zoom(factor, centre) {
  const seen = cursor != null && view[0] <= starts[cursor] && starts[cursor] <= view[1];
  centre ??= seen ? starts[cursor] + rowTime[cursor] / 2 : (view[0] + view[1]) / 2;
  look(...view.map((ns) => centre + (ns - centre) * factor));
}
const pan = (share) => look(...view.map((ns) => ns + share * (view[1] - view[0])));
function step(along, across) {
  if (cursor == null || !isInView(cursor)) {
    const seen = (row) => row >= stripLane.first && row < stripLane.stop && isInView(row);
    const chosen = rowOp.findIndex((op, row) => seen(row) && (!choice || choice.has(op)));
    return point(chosen < 0 ? rowNear(stripLane, view[0]) : chosen);
  }
  const lane = lanes[laneOf(cursor) + across];
  if (!lane) return;
  const same =
    rowsOf(rowOp[cursor]).find((row) => rowChip[row] == lane.chip) ?? rowNear(lane, starts[cursor]);
  point(Math.max(lane.first, Math.min(lane.stop - 1, same + along)));
}
/** Chooses the innermost strip around the op, and each further time the next one out. */
function widen() {
  if (cursor == null) step();
  const around = spansAround(rowOp[cursor]).map((span) => span.key);
  const at = around.indexOf(choice?.key);
  select({ key: at ? around.at(Math.max(at, 0) - 1) : undefined });
}
const keys = {
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => look(0, end),
  a: () => pan(-0.25),
  d: () => pan(0.25),
  s: widen,
  Enter: () => cursor != null && openOp(rowOp[cursor]),
  ArrowLeft: () => step(-1, 0),
  ArrowRight: () => step(1, 0),
  ArrowUp: () => step(0, -1),
  ArrowDown: () => step(0, 1),
};
canvas.onkeydown = (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey || !lanes.length) return;
  event.preventDefault();
  keys[event.key]();
};
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  drag = [event.offsetX, event.offsetX];
};
canvas.onpointermove = (event) => {
  const [row, strip] = [rowUnder(event), stripUnder(event)];
  if (drag) ((drag[1] = event.offsetX), draw());
  else if (row != null) describe(row);
  else if (strip)
    $("#readout").textContent =
      `${strip.name} · ${duration(strip.to - strip.from)} on chip ${stripLane.chip}`;
};
canvas.onpointercancel = () => (drag = null);
canvas.onclick = (event) => {
  const [a, b] = (drag ?? [0, 0]).sort((x, y) => x - y),
    [row, strip] = [rowUnder(event), stripUnder(event)];
  drag = null;
  if (b - a > 4) look(toTime(a), toTime(b));
  else if (row != null) (point(row), openOp(rowOp[row]));
  else if (strip) (select({ key: strip.key }), layOut());
  else draw();
};
canvas.onwheel = (event) => {
  if (!event.ctrlKey && !event.deltaX) return;
  event.preventDefault();
  if (event.ctrlKey) zoom(event.deltaY > 0 ? 1.25 : 0.8, toTime(event.offsetX));
  else pan(event.deltaX / canvas.clientWidth);
};
for (const button of all("[data-key]")) button.onclick = keys[button.dataset.key];
$("#packed").onchange = layOut;
if (!data.placed) {
  Object.assign($("#packed"), { checked: true, disabled: true });
  $("#keys").prepend("The gaps are unknown, so ops stand end to end. ");
}

addEventListener("resize", () => view && draw());
addEventListener("theme", () => view && draw());
views.push({
  section: "timeline",
  onChoice: () => (view && linedUpAt == choice?.span ? draw() : layOut()),
  onOp() {
    if (rowOp[cursor] == current) return;
    cursor = (current && slowestRow(current)) ?? null;
    if (cursor == null) $("#readout").textContent = "";
    else describe(cursor);
    draw();
  },
  reveal(op) {
    if (op) closeUp(op);
    else if (choice?.span) layOut();
    else if (choice?.ops.length || current) closeUp(current ?? longestChosen());
    return canvas;
  },
});
