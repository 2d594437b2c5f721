// A lane for each chip, on a canvas.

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
  const ends = lanes.map(({ stop }) => starts[stop - 1] + rowTime[stop - 1]);
  end = starts.reduce((most, start, row) => Math.max(most, start + rowTime[row]), 1);
  // Spans are drawn by the clock of the chip that ends last.
  const { first, stop } = lanes[ends.indexOf(Math.max(...ends))] ?? { first: 0, stop: 0 };
  const rowAt = (position) =>
    first + firstIndex(stop - first, (n) => rowOp[first + n].position >= position);
  strips = data.spans.flatMap((span) => {
    const [a, b] = [rowAt(span.first), rowAt(span.last + 1) - 1];
    return a <= b ? [{ ...span, from: starts[a], to: starts[b] + rowTime[b] }] : [];
  });
  look(0, end);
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
  for (const { name, depth, from, to } of strips) {
    const [x, room, y] = [clipped(from), clipped(to) - clipped(from), AXIS + depth * STRIP];
    if (room > 0.2) box(ink, 0.13, x, y, room > 3 ? room - 1 : room, STRIP - 2);
    if (room > 30) write(ink, name, x + 4, y + STRIP / 2 - 1, room - 8);
  }
  const only = findings[$("#highlight").value];
  lanes.forEach(({ chip, first, stop }, n) => {
    const y = TOP + n * LANE,
      tall = LANE - 2;
    write(ink, `Chip ${chip}`, 0, y + tall / 2);
    // Ops too narrow to draw add to their pixel, which shows how its time was shared.
    const shares = colours.map(() => new Float32Array(width + 2));
    for (let row = first; row < stop; row++) {
      const x = clipped(starts[row]),
        room = clipped(starts[row] + rowTime[row]) - x;
      if (!room) continue;
      const dim = only && !only.has(rowId[row]),
        share = shares[rowCategory[row]];
      if (room >= 2) {
        box(colours[rowCategory[row]], dim ? 0.15 : 1, x, y, room > 4 ? room - 0.7 : room, tall);
        if (room > 30 && !dim) write("#10151c", nameOf(rowOp[row]), x + 4, y + tall / 2, room - 8);
      } else if (!dim) {
        for (let at = x | 0; at < x + room; at++)
          share[at] += Math.min(at + 1, x + room) - Math.max(at, x);
      }
    }
    const filled = new Uint8Array(width);
    shares.forEach((share, category) => {
      [pen.fillStyle, pen.globalAlpha] = [colours[category], 1];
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
  $("#readout").textContent =
    `Chip ${rowChip[row]} · ID ${op.id} · ${nameOf(op)} ${shapeOf(op)} · ${duration(rowTime[row])}`;
}

function point(row, width = view[1] - view[0]) {
  cursor = row;
  describe(row);
  const middle = starts[row] + rowTime[row] / 2;
  const stay = width == view[1] - view[0] && view[0] <= middle && middle <= view[1];
  look(...(stay ? view : [middle - width / 2, middle + width / 2]));
}

function zoom(factor, centre) {
  const seen = cursor != null && view[0] <= starts[cursor] && starts[cursor] <= view[1];
  centre ??= seen ? starts[cursor] + rowTime[cursor] / 2 : (view[0] + view[1]) / 2;
  look(...view.map((ns) => centre + (ns - centre) * factor));
}
const pan = (share) => look(...view.map((ns) => ns + share * (view[1] - view[0])));
function step(along, across) {
  if (cursor == null) return point(rowNear(lanes[0], view[0]));
  const lane = lanes[laneOf(cursor) + across];
  if (!lane) return;
  const same =
    rowsOf(rowOp[cursor]).find((row) => rowChip[row] == lane.chip) ?? rowNear(lane, starts[cursor]);
  point(Math.max(lane.first, Math.min(lane.stop - 1, same + along)));
}
const keys = {
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => look(0, end),
  a: () => pan(-0.25),
  d: () => pan(0.25),
  Enter: () => cursor != null && showOp(rowOp[cursor]),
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
  else if (strip) $("#readout").textContent = `${strip.name} · ${duration(strip.to - strip.from)}`;
};
canvas.onpointercancel = () => (drag = null);
canvas.onclick = (event) => {
  const [a, b] = (drag ?? [0, 0]).sort((x, y) => x - y),
    [row, strip] = [rowUnder(event), stripUnder(event)];
  drag = null;
  if (b - a > 4) look(toTime(a), toTime(b));
  else if (row != null) (point(row), showOp(rowOp[row]));
  else look(...(strip ? [strip.from, strip.to] : view));
};
canvas.onwheel = (event) => {
  if (!event.ctrlKey && !event.deltaX) return;
  event.preventDefault();
  if (event.ctrlKey) zoom(event.deltaY > 0 ? 1.25 : 0.8, toTime(event.offsetX));
  else pan(event.deltaX / canvas.clientWidth);
};
for (const button of document.querySelectorAll("[data-key]"))
  button.onclick = keys[button.dataset.key];
$("#packed").onchange = layOut;
$("#highlight").onchange = draw;
if (!data.placed) {
  Object.assign($("#packed"), { checked: true, disabled: true });
  $("#keys").prepend("The gaps are unknown, so ops stand end to end. ");
}
