// The source files, as a line profiler shows them. A file's rows are made when it is first opened.

const COSTLIEST = 10;
const ROWS_AT_FIRST = 400; // the files after these many rows start closed
const LINE_TITLES = ["Line", data.measured ? "Kernels" : "Estimate", "Share", "Ops", "Code"];
const listed = new Map(); // each line that has a row, and that row

const findingMarks = (line) =>
  line.findings?.map((n) =>
    make("a", { class: "mark", href: `#finding-${n}`, title: findingLabel(n) }, `${n}`),
  );

/** What each finding would change, to go under its line. */
const fixesOf = (line) =>
  line.fixes?.map((n) =>
    make(
      "span",
      { class: "fix" },
      make("b", {}, `Fix ${n}: `),
      $(`#finding-${n} .change`).cloneNode(true),
      $(`#finding-${n} summary mark`) && " This changes numerics.",
    ),
  );

function lineRow(line, before) {
  const isCall = line.ops != null;
  const isCaller = line.ops > line.own_ops;
  const width = (100 * line.ns) / data.total_ns || 0;
  const figures = line.ops
    ? [`${isCaller ? "↳ " : ""}${formatTime(line.ns)}`, shareOf(line.ns), whole(line.ops)]
    : ["", "", ""];
  const skips = before && before.number < line.number - 1;
  // Indentation is a margin, so that a long line wraps under its own start.
  const code = line.text?.trimStart() ?? "";
  const indent = (line.text ?? "").slice(0, -code.length).replaceAll("\t", "    ").length;
  const row = make(
    "div",
    { class: `row${isCall ? " call" : ""}${isCaller ? " caller" : ""}${skips ? " skips" : ""}` },
    isCall ? lineLink(line.name, `${line.number}`) : make("span", {}, `${line.number}`),
    figures.map((text, n) => make("span", { style: n == 1 && `--share: ${width}%` }, text)),
    make(
      "span",
      { style: `--indent: ${indent}` },
      make("code", {}, code),
      findingMarks(line),
      fixesOf(line),
    ),
  );
  if (isCall) {
    row.firstChild.ariaLabel = `${line.label}, ${figures.join(", ")}`;
    row.onclick = (event) =>
      event.target.closest("a") || `${getSelection()}` || select({ key: `line-${line.name}` });
    listed.set(line, row);
  }
  return row;
}

function openFile(file) {
  file.box.open = true;
  if (file.box.children.length > 1) return;
  fill(file.box, {}, [
    file.note && make("p", { class: "legend" }, file.note),
    file.lines.map((line, n) => lineRow(line, file.lines[n - 1])),
  ]);
  roving(file.box, all(".row a", file.box));
  markLines();
}

/** The lines that run the chosen ops, and those of the current op. */
function markLines() {
  const places = new Set(choice?.ops.map((op) => op.place));
  const chosen = new Set([...places].flatMap((place) => data.places[place]?.lines ?? []));
  for (const [line, row] of listed) {
    row.classList.toggle("chosen", chosen.has(line.name) || line == choice?.line);
    row.firstChild.ariaCurrent = line == choice?.line ? "true" : null;
  }
  markCurrentLines();
}

function markCurrentLines() {
  const names = data.places[current?.place]?.lines ?? [];
  for (const [line, row] of listed) row.classList.toggle("current", names.includes(line.name));
}

/** Scrolls the listing, and not the page. */
function scrollToLine(line) {
  openFile(line.file);
  $("#listing").scrollTop = listed.get(line).offsetTop - $("#listing").clientHeight / 3;
  return listed.get(line).firstChild;
}

/** The line that most of these ops' time comes from. */
function mainLine(members) {
  const nameOfLine = (op) => data.places[op?.place]?.lines[0];
  const groups = groupsOf(members.filter(nameOfLine), nameOfLine);
  const [most] = groups.map((group) => [sum(group), group[0]]).sort(([a], [b]) => b - a);
  return most && sourceLines.get(nameOfLine(most[1]));
}

function listSource() {
  const own = [...sourceLines.values()].filter((line) => line.own_ops);
  own.sort((a, b) => b.own_ns - a.own_ns);
  fill($("#costliest"), {}, [
    own
      .slice(0, COSTLIEST)
      .map((line) =>
        make(
          "div",
          {},
          lineLink(line.name, line.label),
          make("span", {}, formatTime(line.ns && line.own_ns)),
          make("span", {}, shareOf(line.ns && line.own_ns)),
          make("p", {}, make("code", {}, line.text?.trim()), findingMarks(line)),
        ),
      ),
  ]);
  const unplaced = ops.filter((op) => op.place == null && op.category != "Host");
  if (unplaced.length)
    $("#unplaced").textContent =
      `With no known line: ${counted(unplaced.length, "op")}, ${timeAndShare(unplaced) || "untimed"}.`;
  let rows = 0;
  for (const file of data.files) {
    const ns = sum(file.lines, (line) => line.own_ns);
    const figures = ns ? ` ${formatTime(ns)} (${shareOf(ns)}) in its own calls` : "";
    const heads = LINE_TITLES.map((text) => make("span", {}, text));
    const title = make(
      "summary",
      {},
      make("b", {}, file.name),
      figures,
      make("span", { class: "row head" }, heads),
    );
    file.box = make("details", { ontoggle: () => file.box.open && openFile(file) }, title);
    $("#listing").append(file.box);
    if (rows < ROWS_AT_FIRST) openFile(file);
    rows += file.lines.length;
  }
  // Scrolling lays out every row, so it waits until the listing comes into sight.
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    if (own.length && !choice && !current && !$("#listing").scrollTop) scrollToLine(own[0]);
  });
  watcher.observe($("#listing"));
}

views.push({
  section: "sources",
  start: listSource,
  onChoice() {
    markLines();
    const line = choice && !choice.line && mainLine(choice.ops);
    if (line) scrollToLine(line);
  },
  onOp() {
    const line = current && mainLine([current]);
    if (line) scrollToLine(line);
    markCurrentLines();
  },
  reveal(op) {
    const line = op ? mainLine([op]) : (choice?.line ?? mainLine(choice?.ops ?? [current]));
    return line && scrollToLine(line);
  },
});
