// L1 and DRAM op by op, and the tensors alive at the current op, or else at each peak.

const [CHART_COLUMNS, CHART_HEIGHT] = [600, 100];
const REACH = 3; // pixels: a click goes to the highest point as near as this
const TENSORS_AT_FIRST = 8;
const buffers = records(data.buffers);
const planned = ops.filter((op) => op.clock != null);

/** Tensors of one shape that one line made are one row, the largest first. */
function aliveAt(op, memory, used) {
  const alive = buffers.filter(
    (one) =>
      one.born <= op.clock &&
      (one.freed ?? Infinity) > op.clock &&
      one.memory == memory &&
      one.mesh == op.mesh,
  );
  const alike = groupsOf(alive, (one) => `${data.places[one.place]?.label} ${one.tensor}`);
  const rows = alike.map((group) => ({
    bytes: sum(group, (one) => one.bytes),
    what:
      (group[0].tensor || "shape unknown") + (group[1] ? `, ${whole(group.length)} of them` : ""),
    place: group[0].place,
  }));
  if (memory == "L1")
    rows.push({ bytes: used - op.l1_of_tensors, what: "the op's own buffers", place: op.place });
  rows.push({ bytes: used - sum(rows, (row) => row.bytes), what: "small tensors, not listed" });
  return rows.filter((row) => row.bytes > 0).sort((a, b) => b.bytes - a.bytes);
}

function listTensors(parent, rows) {
  const render = ({ bytes, what, place }) => {
    const { lines, label } = data.places[place] ?? {};
    const maker = label && $("#sources") ? lineLink(lines[0], label) : (label ?? UNKNOWN);
    const cells = [size(bytes), what, maker];
    return make(
      "div",
      {},
      cells.map((cell) => make("span", {}, cell)),
    );
  };
  parent.replaceChildren(...rows.slice(0, TENSORS_AT_FIRST).map(render));
  const rest = rows.slice(TENSORS_AT_FIRST);
  if (!rest.length) return;
  const onclick = () => {
    const next = parent.children.length - 1;
    more.remove();
    paged(parent, rest, render);
    parent.children[next].querySelector("a")?.focus();
  };
  const text = `Show ${whole(rest.length)} more, with ${size(sum(rest, (row) => row.bytes))}`;
  const more = parent.appendChild(make("button", { onclick }, text));
}

function memoryView(card) {
  const { memory } = card.dataset;
  const [chart, svg, at] = [".chart", "svg", ".at"].map((name) => card.querySelector(name));
  const used = planned.map((op) => (memory == "L1" ? op.l1_bytes : op.dram_in_use));
  const highest = (first, stop) => {
    for (let n = first + 1; n < stop; n++) if (used[n] > used[first]) first = n;
    return first;
  };
  const peak = highest(0, used.length);
  const columns = Math.min(CHART_COLUMNS, used.length);
  const columnOfPoint = (n) => Math.floor((n * columns) / used.length);

  /** Where ops share a column it shows the highest, so that no peak is lost. */
  function area(isShown) {
    const tops = new Float64Array(columns);
    planned.forEach((op, n) => {
      if (isShown(op)) tops[columnOfPoint(n)] = Math.max(tops[columnOfPoint(n)], used[n]);
    });
    const steps = [...tops].map((top) => `V${CHART_HEIGHT * (1 - top / (used[peak] || 1))}h1`);
    return `M0 ${CHART_HEIGHT}${steps.join("")}V${CHART_HEIGHT}z`;
  }
  const [everything, chosen] = [shape("path", { class: "all" }), shape("path", {})];
  const marker = shape("line", { y2: CHART_HEIGHT });
  let shown = peak;

  function show() {
    const own = current ? planned.indexOf(current) : -1;
    shown = own < 0 ? peak : own;
    const [op, x] = [planned[shown], columnOfPoint(shown) + 0.5];
    const lead = current && own < 0 ? `ID ${current.id} is not in the plan. ` : "";
    fill(marker, { x1: x, x2: x }, []);
    at.firstChild.textContent = `${lead}${size(used[shown])} at`;
    at.lastChild.textContent = `ID ${op.id} ${nameOf(op)} ${shapeOf(op)}`;
    at.lastChild.href = `#op-${op.id}`;
    fill(chart, { "aria-valuenow": shown, "aria-valuetext": at.textContent }, []);
    listTensors(card.querySelector(".alive"), aliveAt(op, memory, used[shown]));
  }
  const within = (n) => Math.max(0, Math.min(used.length - 1, Math.floor(n)));
  chart.onclick = (event) => {
    const { left, width } = svg.getBoundingClientRect();
    const reach = used.length * REACH > width ? REACH : 0;
    const pointAt = (offset) => within(((event.clientX + offset - left) / width) * used.length);
    setCurrent(planned[highest(pointAt(-reach), pointAt(reach) + 1)]);
  };
  chart.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const far = Math.ceil(used.length / 20);
    const steps = { ArrowLeft: -1, ArrowRight: 1, PageUp: -far, PageDown: far, Enter: 0 };
    const to = { Home: 0, End: used.length, p: peak }[event.key] ?? shown + steps[event.key];
    if (Number.isNaN(to)) return;
    event.preventDefault();
    (event.key == "Enter" ? openOp : setCurrent)(planned[within(to)]);
  };
  return {
    section: "memory",
    start() {
      fill(everything, { d: area(() => true) }, []);
      fill(svg, { viewBox: `0 0 ${columns} ${CHART_HEIGHT}` }, [everything, chosen, marker]);
      fill(chart, { "aria-valuemin": 0, "aria-valuemax": used.length - 1 }, []);
      card.querySelector(".top").textContent = size(used[peak]);
      const ends = [planned[0], planned.at(-1)].map((op) => make("span", {}, `ID ${op.id}`));
      card.querySelector(".ends").append(...ends);
      show();
    },
    onChoice: () =>
      chosen.setAttribute("d", choice ? area(choice.has) : everything.getAttribute("d")),
    onOp: show,
    reveal: () => chart,
  };
}

for (const card of all("[data-memory]")) {
  if (planned.length) views.push(memoryView(card));
  else card.querySelector(".chart").replaceWith("No op that is shown here is in the plan.");
}
