// The list of models, and one model: its total over time, and its ops in two runs.

const DOUBTFUL_RATIO = 1.5; // of the ops in two traces, as in an event's title
const warning = (text) => make("p", { class: "warning" }, text);
const modelAddress = (track, keys) => fresh({ view: "model", track, ...keys });
const modelName = ({ workload, method }) => `${workload}${method == "plan" ? " (plan)" : ""}`;
const eventsOf = (label) => data.events.filter((event) => event.tracks.includes(label));
const signed = (delta, unit) =>
  `${delta < 0 ? "−" : delta > 0 ? "+" : ""}${figure(Math.abs(delta), unit)}`;

/** The runs on each side of a model's event. */
function eventRuns({ time, changes: [{ track, since }] }) {
  return modelAddress(track, { before: since?.replace("Z", ""), after: time.replace("Z", "") });
}

/** A difference, over its share of what was there before. */
function outcome({ before, after, delta, quiet, noise }, { unit, method }) {
  const size = before && after && delta && changeText(100 * (after / before - 1), method);
  const unsure = size && !noise && method != "plan"; // its series has too few runs
  const words = unsure ? `${size}; noise not known yet` : quiet ? delta && "within noise" : size;
  const tone = quiet || unsure ? "muted" : toneOf(delta);
  const text = delta ? signed(delta, unit) : "the same";
  return make("span", {}, make("b", { class: tone }, text), words && make("small", {}, words));
}

function modelsView(view) {
  const line = (model) => {
    const { label, recent, unit, peaks, total_noise: noise } = model;
    const [before, after] = [recent[0], recent.at(-1)];
    const quiet = isNoise(before, after, noise);
    const open = eventsOf(label).filter((event) => event.open).length;
    const peak = ([metric, bytes]) => `${data.peaks[metric]} ${figure(bytes ?? 0, "B")}`;
    const facts = Object.entries(peaks).map(peak);
    const dates = distinct([model.since, model.newest].map(dateOf)).join(" to ");
    return make(
      "div",
      { class: "change model" },
      make(
        "span",
        {},
        make("a", { href: modelAddress(label) }, make("b", {}, modelName(model))),
        ` on ${model.testbed} `,
        open && make("mark", {}, `${open} open`),
        make("small", { class: "detail" }, [dates, ...facts].join(" · ")),
      ),
      make("span", {}, sparkline(recent), after ? figure(after, unit) : "no times"),
      recent.length > 1
        ? outcome({ before, after, delta: after - before, quiet, noise }, model)
        : make("span"),
    );
  };
  const found = data.models.filter((model) => matches(modelName(model), model.testbed));
  found.sort((a, b) => a.workload.localeCompare(b.workload, "en", { numeric: true }));
  view.append(
    note(`Each model's newest total, and how it moved in the ${data.recent_days} days before.`),
    make("section", { class: "card ops" }, found.length ? found.map(line) : note("Nothing.")),
  );
}

/** Under an op's name: its calls, shapes and lines, and the settings that changed. */
const opDetails = (calls, inputs, sources, differences) => [
  make("small", { class: "detail" }, [calls, ...inputs, ...sources].filter(Boolean).join(" · ")),
  differences.map((text) => make("code", { class: "detail" }, text)),
];

function rowLine(row) {
  const { series, before, after, calls, edits = {} } = row;
  const { unit, track } = series[0];
  const link = (one) => [
    make("a", { href: trendAddress(one, track.label) }, nameOf(one).replace(/^category /, "")),
    " ",
  ];
  const edit = ([word, n]) =>
    n && make("mark", {}, n < Math.max(...calls) ? `${counted(n, "call")} ${word}` : word);
  const counts = distinct(calls);
  const both = Math.min(before, after) || before + after;
  const from = before != after && before && `${figure(before, unit, both)} → `;
  return make(
    "div",
    { class: "change" },
    make(
      "span",
      {},
      series.map(link),
      Object.entries(edits).map(edit),
      series[0].test == "gaps" && make("small", {}, "between ops, and not in the total"),
      calls &&
        opDetails(
          [...counts.slice(0, -1), counted(counts.at(-1), "call")].join(" → "),
          ...[row.inputs, row.sources, row.differences],
        ),
    ),
    make("span", {}, from, after || before ? figure(after, unit, both) : "no time"),
    outcome(row, series[0]),
  );
}

function comparison(track, ...runs) {
  const plan = track.method == "plan";
  const sums = track.series.slice(0, track.first_op).map((series) => sumRow(series, ...runs));
  const [total, { unit }] = [sums[track.total], track.series[track.total]];
  const byDelta = (a, b) => b.delta - a.delta;
  const rows = opRows(track, ...runs).sort(byDelta);
  const deltaOf = (own) => sum(own.map((row) => row.delta));
  const isEdited = (row) => Object.values(row.edits).some(Boolean);
  const heading = (title, own) => [
    title,
    make("small", {}, ` (${own.length})`),
    make("span", {}, signed(deltaOf(own), unit)),
  ];
  const part = (title, own) =>
    own.length &&
    make("section", { class: "card ops" }, make("h3", {}, heading(title, own)), own.map(rowLine));
  const [moved, quiet] = [rows.filter((row) => !row.quiet), rows.filter((row) => row.quiet)];
  const rest = quiet.filter((row) => !isEdited(row));
  // In the link, so that Back from an op's trend finds the list as it was left.
  const ontoggle = ({ target }) => amend({ rest: target.open && "1" });
  // A series' mean leaves out a call that has no time. Samples have seven digits.
  const unexplained = total.delta - deltaOf(rows);
  const calls = [0, 1].map((n) => sum(rows.map((row) => row.calls[n])));
  const others = sums.slice(track.total + 1).filter((row) => row.before || row.after);
  const isCategory = (row) => row.series[0].test.startsWith("category ");
  others.sort(byDelta);
  return [
    make(
      "section",
      { class: "card ops", id: "total" },
      [total, ...sums.slice(0, track.total).filter((row) => row.before && row.after)].map(rowLine),
    ),
    Math.abs(unexplained) > 1e-6 * (total.before + total.after) &&
      warning(`Some calls have no time, so the ops below miss ${signed(unexplained, unit)}.`),
    !plan &&
      Math.max(...calls) >= DOUBTFUL_RATIO * Math.min(...calls) &&
      warning(`It went from ${calls.map(digits).join(" ops to ")}. Check that each is one pass.`),
    make(
      "div",
      { id: "ops" },
      part(plan ? "More calls" : "Time lost", moved.filter((row) => row.delta > 0)),
      part(plan ? "Fewer calls" : "Time gained", moved.filter((row) => row.delta < 0).reverse()),
      part(plan ? "Changed" : "Changed, and within noise", quiet.filter(isEdited)),
      rest.length &&
        make(
          "details",
          { class: "card ops", open: state.has("rest"), ontoggle },
          make("summary", {}, make("h3", {}, heading(plan ? "Unchanged" : "Within noise", rest))),
          rest.map(rowLine),
        ),
    ),
    make(
      "div",
      { id: "sums" },
      part("Kinds of layer", others.filter((row) => !isCategory(row))),
      part("Categories", others.filter(isCategory)),
    ),
  ];
}

/** Undefined for a name that no run has. */
function chosenRuns(track) {
  const whole = wholeRuns(track);
  const after = state.get("after") ? runNamed(track, state.get("after")) : whole.at(-1);
  if (state.get("before")) return [runNamed(track, state.get("before")), after];
  if (state.get("after")) return [whole.findLast((run) => run < after) ?? whole[0], after];
  return [whole.at(-track.recent.length), after];
}

function runPicker(track, runs) {
  const names = runs.map((run) => run != undefined && runName(track, run));
  const field = (key, n) => {
    const onchange = ({ target: { value } }) => {
      const run = runNamed(track, value);
      const name = run == undefined ? value : runName(track, run);
      if (value.trim()) choose({ before: names[0], after: names[1], [key]: name, pin: "" });
    };
    const attributes = { id: key, list: "runs", placeholder: "Date or commit", onchange };
    const text = names[n] && names[n].replace(/T(\d\d:\d\d)\S*/, " $1");
    return make("label", {}, make("b", {}, n ? "To " : "From "), text, make("input", attributes));
  };
  const option = (run) => make("option", { value: runName(track, run) });
  const commits = runs.map((run) => track.commits[run]);
  return make(
    "div",
    { id: "picker" },
    ["before", "after"].map(field),
    names.every(Boolean) && commits.every(isKnown) && commitRange(...commits),
    make("datalist", { id: "runs" }, wholeRuns(track).reverse().map(option)),
  );
}

function modelView(view, [track]) {
  if (!track?.method) return view.append(note("No model has this name. Look under Models."));
  entitle(`${modelName(track)} on ${track.testbed}`);
  const [total, chosen] = [track.series[track.total], chosenRuns(track)];
  const runs = wholeRuns(track).filter((run) => inRange(dateOf(track.times[run])));
  const events = eventsOf(track.label).filter((event) => inRange(dateOf(event.time)));
  events.sort((a, b) => msOf(b.time) - msOf(a.time));
  const ofTotal = ({ test, metric }) => test == total.test && metric == total.metric;
  const marks = events.map((event) => [event, event.changes.find(ofTotal) ?? event]);

  // As in a calendar: one click starts a range, and the next ends it.
  const pick = (run) => {
    const started = state.has("before") && !state.has("after") && chosen[0] != undefined;
    const ends = started ? [chosen[0], run].sort((a, b) => a - b) : [run];
    const [before, after] = ends.map((one) => runName(track, one));
    choose({ before, after, pin: track.times[run] });
  };
  const start = state.has("before") && runs.includes(chosen[0]) ? chosen[0] : runs.at(-1);
  const title = make("h2", {}, track.method == "plan" ? "Ops in a pass" : "Kernel time of a pass");
  const card = make("section", { class: "card trend" }, title);
  view.append(zoomLinks(track.times.at(-1)), card);
  fill(card, {}, [
    runs.length
      ? plot(total, runs, marks, title.clientWidth, { chosen, pick, start })
      : note("No runs on these dates."),
    make("p", { class: "legend" }, "Click one run and then another, to compare them."),
  ]);
  const line = (event) =>
    make(
      "p",
      {},
      `${dateOf(event.time)} `,
      make("a", { href: eventAddress(event) }, event.title),
      event.open && [" ", make("mark", {}, "open")],
      event.changes[0]?.method && [" · ", make("a", { href: eventRuns(event) }, "Compare")],
    );
  fill(view, {}, [
    runPicker(track, chosen),
    chosen.includes(undefined)
      ? warning("No run with a total has that date or commit. Pick one from the list.")
      : comparison(track, ...chosen),
    events.length && [make("h2", {}, "Events"), make("div", { class: "card" }, events.map(line))],
  ]);
}

/** Above the trend of one of a model's series. */
function modelLine(series) {
  const { track } = series;
  const own = (run) => callsAt(track, run).filter((call) => call.series == series);
  const calls = own(series.levels.findLastIndex((_, run) => valueAt(series, run) > 0 || !run));
  const of = (read) => distinct(calls.map(read));
  const isMean = track.method != "plan" && calls.length > 1;
  const count = `${isMean ? "The mean of " : ""}${counted(calls.length, "call")}`;
  return make(
    "p",
    {},
    make("a", { href: modelAddress(track.label) }, `${modelName(track)} on ${track.testbed}`),
    calls.length && opDetails(count, of((c) => c.op.inputs), of((c) => c.source), []),
  );
}
