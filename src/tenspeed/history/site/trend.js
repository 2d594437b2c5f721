// One test over time: every sample, the fitted level in its noise band, and its events.

const NOISE_BAND = 2; // standard deviations to each side
const LOG_RATIO = 4; // of the highest value to the lowest, past which the scale is logarithmic
const PLOT = { height: 300, right: 12, top: 28, bottom: 34 };
const LETTER_PX = 7; // of an axis label, at most
const MARK_PX = 24; // the side of an event's mark: enough for a finger
const CROSS_PX = 8; // from one failure's cross to the next
const DATE_PX = 10 * LETTER_PX;
const MAX_AXIS_UNIT = 3; // letters; a longer unit is named once, above the plot

function ticksOf(low, high, log) {
  const round = [];
  const from = Math.floor(Math.log10(log ? low : (high - low) / 6));
  for (let power = from; power <= Math.log10(high); power++) {
    round.push(...(log && high / low > 300 ? [1] : [1, 2, 5]).map((n) => n * 10 ** power));
  }
  const step = round.find((size) => size >= (high - low) / 6);
  const ticks = log ? round : [0, 1, 2, 3, 4, 5, 6].map((n) => (Math.ceil(low / step) + n) * step);
  return ticks.filter((tick) => tick >= low && tick <= high);
}

function scales(series, runs, width) {
  let [low, high] = [Infinity, -Infinity];
  const spread = Math.exp(NOISE_BAND * series.noise);
  for (const run of runs) {
    const level = series.levels[run];
    for (const value of [...series.samples(run), level * spread, level / spread]) {
      if (value >= 0) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  const log = low > 0 && high / low > LOG_RATIO;
  [low, high] = low > high ? [NaN, NaN] : [low / 1.02, high * 1.02 || 1];
  const unit = series.unit.length > MAX_AXIS_UNIT ? "" : series.unit;
  const ticks = ticksOf(low, high, log)
    .filter((tick) => unit != "ops" || Math.abs(tick - Math.round(tick)) < 1e-9)
    .map((tick) => [tick, figure(tick, unit, tick || high)]);
  const left = 12 + LETTER_PX * Math.max(0, ...ticks.map(([, label]) => label.length));
  const warp = log ? Math.log : (value) => value;
  const [first, last] = [runs[0], runs.at(-1)].map((run) => msOf(series.track.times[run]));
  const [across, up] = [width - left - PLOT.right, PLOT.height - PLOT.top - PLOT.bottom];
  const share = (value) => (warp(high) - warp(Math.max(value, low))) / (warp(high) - warp(low));
  return {
    x: (ms) => +(left + across * (last > first ? (ms - first) / (last - first) : 0.5)).toFixed(1),
    y: (value) => +(PLOT.top + up * share(value)).toFixed(1),
    ...{ ticks, left, log, first, last, spread },
  };
}

function axes({ x, y, ticks, left, first, last }, width) {
  // Whole days apart, so that a date stands under its night.
  const days = Math.floor((last - first) / DAY_MS);
  const dayPx = (x(last) - left) / ((last - first) / DAY_MS);
  const count = days && Math.floor(days / Math.ceil((1.6 * DATE_PX) / dayPx));
  const dates = Array.from({ length: count + 1 }, (_, n) => {
    const ms = first + DAY_MS * Math.round((n * days) / (count || 1));
    const middle = Math.max(DATE_PX / 2, Math.min(x(ms), width - DATE_PX / 2));
    const at = { x: middle, y: PLOT.height - 4, "text-anchor": "middle" };
    return shape("text", at, dateOf(new Date(ms).toISOString()));
  });
  const values = ticks.map(([tick, label]) => [
    shape("line", { x1: left, x2: width - PLOT.right, y1: y(tick), y2: y(tick) }),
    shape("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, label),
  ]);
  return [dates, values];
}

/** Each x's row: the lowest in which it is `gap` clear of those to its left. */
function rowsFor(xs, gap) {
  const [ends, rows] = [[], []];
  for (const n of [...xs.keys()].sort((a, b) => xs[a] - xs[b])) {
    const free = ends.findIndex((end) => xs[n] - end >= gap);
    rows[n] = free < 0 ? ends.length : free;
    ends[rows[n]] = xs[n];
  }
  return rows;
}

/** An event's link above the plot, and in it a step's upright line or a creep's slope. */
function eventMark([event, change], row, series, scale) {
  const { time, since, before, after } = change;
  const [x, percent] = [scale.x(msOf(time)), percentOf(change)];
  const size = percent == null ? "" : `, ${changeText(percent, series.method)}`;
  const tone = percent != null && event.kind != "odd" ? toneOf(percent) : "";
  const top = PLOT.top - 4 - (row + 1) * MARK_PX;
  const line = () => {
    if (!since) return { class: "edge", x1: x, x2: x, y1: PLOT.top - 6, y2: PLOT.height - PLOT.bottom };
    const start = Math.max(msOf(since), scale.first); // it may have begun before the plot does
    const level = after + ((before - after) * (msOf(time) - start)) / (msOf(time) - msOf(since));
    return { class: "drift", x1: scale.x(start), y1: scale.y(level), x2: x, y2: scale.y(after) };
  };
  return shape(
    "g",
    { class: tone },
    tone && shape("line", line()),
    shape(
      "a",
      { href: eventAddress(event, change), class: "mark" },
      shape("title", {}, `${dateOf(time)}: ${kindOf(event)}${size}`),
      shape("rect", { x: x - MARK_PX / 2, y: top, width: MARK_PX, height: MARK_PX }),
      shape("text", { x, y: top + 18 }, tone ? (after > before ? "▲" : "▼") : "◇"),
    ),
  );
}

/** A run's commits are those since the series last had a sample, as in an event. */
function describe(series, run, changes) {
  const { times, commits } = series.track;
  const samples = series.samples(run);
  const values = samples.map((value) => figure(value, series.unit, samples[0])).join(", ");
  const own = changes.find(([, { time, test, since }]) => test && !since && time == times[run]);
  const previous = values ? lastMeasured(series, run) : run - 1;
  return [
    `${times[run].slice(0, 16).replace("T", " ")} · `,
    own ? causeOf(own[1]) : commitRange(commits[previous], commits[run]),
    " · ",
    make("span", {}, values || whyMissing(series, run)),
  ];
}

/**
 * Makes `svg` read out the run under the pointer, at first `start`, and returns the line for that.
 * A click or Enter pins the run, so that the pointer can leave for its link, or gives it to `pick`.
 */
function readoutOf(svg, series, runs, xs, changes, { start, pick }) {
  const { times } = series.track;
  const cursor = shape("line", { class: "cursor" });
  const readout = make("span", { class: "readout", "aria-live": "polite" });
  const button = make("button", { onclick: () => pin(pinned == undefined ? at : undefined) });
  let at;
  let pinned = runs.findLast((run) => state.getAll("pin").includes(times[run]));
  const point = (run) => {
    at = run;
    button.hidden = run == undefined;
    button.textContent = pinned == undefined ? "Pin" : "Unpin";
    if (run == undefined) return readout.replaceChildren("Point at a run to read it.");
    cursor.classList.toggle("pinned", run == pinned);
    fill(cursor, { x1: xs[run], x2: xs[run], y1: PLOT.top, y2: PLOT.height - PLOT.bottom }, []);
    readout.replaceChildren(...describe(series, run, changes));
  };
  const pin = (run) => {
    const others = state.getAll("pin").filter((time) => !times.includes(time));
    amend({ pin: [...others, times[run]] });
    pinned = run;
    point(run ?? at);
  };
  const take = (run) => (pick ? pick(run) : pin(run == pinned ? undefined : run));
  const nearest = ({ clientX }) => {
    const x = clientX - svg.getBoundingClientRect().left;
    return runs.reduce((best, run) => (Math.abs(xs[run] - x) < Math.abs(xs[best] - x) ? run : best));
  };
  // Whoever picks runs must see the next one, so there the pin holds once the pointer has left.
  const onpointermove = (event) => void ((pick || pinned == undefined) && point(nearest(event)));
  const onpointerleave = () => void (pinned != undefined && at != pinned && point(pinned));
  const onclick = (event) => void (event.target.closest("a") || take(nearest(event)));
  const onkeydown = ({ key, target }) => {
    const move = (key == "ArrowRight") - (key == "ArrowLeft");
    if (move) (pinned == undefined ? point : pin)(runs[runs.indexOf(at) + move] ?? at ?? runs.at(-1));
    if (key == "Enter" && target == svg && at != undefined) take(at);
    if (key == "Escape") pin(undefined);
  };
  fill(svg, { onpointermove, onpointerleave, onclick, onkeydown }, [cursor]);
  point(pinned ?? start);
  return make("p", { class: "reading" }, readout, button);
}

/** `changes` are pairs of an event and its change. The `chosen` runs are ringed. */
function plot(series, runs, changes, width, { chosen = [], pick, start }) {
  const scale = scales(series, runs, width);
  const { y, spread } = scale;
  const xs = series.track.times.map((time) => scale.x(msOf(time)));
  const floor = PLOT.height - PLOT.bottom;
  const fitted = runs.filter((run) => series.levels[run] >= 0);
  // A level holds until the next run, so that a step is upright at its first run.
  const stairs = (factor) =>
    fitted.flatMap((run, n) =>
      [fitted[n - 1] ?? run, run].map((at) => `${xs[run]} ${y(series.levels[at] * factor)}`),
    );
  const path = (name, d) => d && shape("path", { class: name, d });
  const joined = (points) => points.length && `M${points.join("L")}`;
  const dots = runs.flatMap((run) => series.samples(run).map((v) => `M${xs[run]} ${y(v)}h0`));
  const failed = runs.filter((run) => series.failure(run) != undefined).map((run) => xs[run]);
  const crowded = rowsFor(failed, CROSS_PX); // one cross then stands for its neighbours too
  const crosses = failed.filter((_, n) => !crowded[n]).map((x) => `M${x - 3} ${floor + 6}l6 6m0-6l-6 6`);
  const rows = rowsFor(
    changes.map(([, { time }]) => scale.x(msOf(time))),
    MARK_PX,
  );
  const above = MARK_PX * Math.max(0, ...rows);
  const height = PLOT.height + above;
  const ring = (run) =>
    shape("circle", { class: "picked", cx: xs[run], cy: y(series.samples(run)[0]), r: 4 });
  const svg = shape(
    "svg",
    {
      ...{ width, height, viewBox: `0 ${-above} ${width} ${height}`, id: pick ? "plot" : false },
      ...{ tabindex: 0, "aria-label": "Samples over time" },
    },
    axes(scale, width),
    path("band", joined([...stairs(spread), ...stairs(1 / spread).reverse()])),
    path("samples", dots.join("")),
    path("level", joined(stairs(1))),
    path("failures", crosses.join("")),
    chosen.filter((run) => runs.includes(run)).map(ring),
    changes.map((pair, n) => eventMark(pair, rows[n], series, scale)),
  );
  const facts = [
    series.unit.length > MAX_AXIS_UNIT && series.unit,
    series.noise && `noise ${(100 * series.noise).toFixed(1)}%`,
    series.higher_is_better && "higher is better",
    scale.log && "logarithmic scale",
  ];
  return [
    make("div", { class: "legend" }, facts.filter(Boolean).join(" · ")),
    svg,
    readoutOf(svg, series, runs, xs, changes, { start, pick }),
  ];
}

function zoomLinks(newest) {
  const zoom = (text, from) => make("a", { href: address({ from, to: "" }) }, text);
  const zooms = [30, 90].map((days) => zoom(`Last ${days} days`, daysAfter(newest, -days)));
  return make("div", { class: "links" }, zooms, zoom("All dates", ""));
}

function trendView(view, tracks) {
  const wanted = { test: state.get("test") ?? "", metric: state.get("metric") ?? "" };
  const same = ({ test, metric }) => test == wanted.test && metric == wanted.metric;
  entitle(nameOf({ ...wanted, method: tracks[0]?.method }));
  const found = tracks.flatMap((track) => track.series).filter(same);
  if (!found.length) return view.append(note("The chosen tracks lack this test. Choose others."));
  const newest = found
    .map((series) => series.track.times.at(-1))
    .sort()
    .at(-1);
  fill(view, {}, [found[0].method && modelLine(found[0]), zoomLinks(newest)]);
  for (const series of found) {
    const { label, times } = series.track;
    const runs = [...times.keys()].filter((run) => inRange(dateOf(times[run])));
    const changes = data.events
      .flatMap((event) => event.changes.filter(same).map((change) => [event, change]))
      .filter(([, change]) => change.track == label && inRange(dateOf(change.time)))
      .sort(([, a], [, b]) => msOf(b.time) - msOf(a.time));
    const title = make("h2", {}, label);
    const card = view.appendChild(make("section", { class: "card trend" }, title));
    const line = ([event, change]) =>
      changeLine(
        change,
        make("a", { href: eventAddress(event, change) }, `${dateOf(change.time)} ${kindOf(event)}`),
        " · ",
        causeOf(change),
        event.whole_testbed && make("small", {}, " whole testbed"),
      );
    fill(card, {}, [
      runs.length
        ? plot(series, runs, changes, title.clientWidth, { start: runs.at(-1) })
        : note("No runs on these dates."),
      changes.map(line),
    ]);
  }
  const legend = `Dots are samples. The line is the fitted level, in a band of ${NOISE_BAND} standard
    deviations of a run's noise. ▲ and ▼ are changes, a sloping line is a creep, ◇ other events,
    and × failures. Click a run to pin its readout.`;
  view.append(make("p", { class: "legend" }, legend));
}
