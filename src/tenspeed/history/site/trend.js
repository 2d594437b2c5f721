// One test over time: every sample, the fitted level in its noise band, and its events.

const NOISE_BAND = 2; // standard deviations to each side
const LOG_RATIO = 4; // of the highest value to the lowest, past which the scale is logarithmic
const PLOT = { height: 300, left: 62, right: 10, top: 24, bottom: 34 };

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
      if (value > 0) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  const log = high / low > LOG_RATIO;
  [low, high] = low > high ? [NaN, NaN] : [low / 1.02, high * 1.02];
  const warp = log ? Math.log : (value) => value;
  const [first, last] = [runs[0], runs.at(-1)].map((run) => msOf(series.track.times[run]));
  const [across, up] = [width - PLOT.left - PLOT.right, PLOT.height - PLOT.top - PLOT.bottom];
  const share = (value) => (warp(high) - warp(Math.max(value, low))) / (warp(high) - warp(low));
  return {
    x: (ms) =>
      +(PLOT.left + across * (last > first ? (ms - first) / (last - first) : 0.5)).toFixed(1),
    y: (value) => +(PLOT.top + up * share(value)).toFixed(1),
    ...{ low, high, log, first, last, spread },
  };
}

function axes({ x, y, low, high, log, first, last }, unit, width) {
  const count = Math.min(
    Math.floor((width - PLOT.left) / 130),
    Math.floor((last - first) / DAY_MS),
  );
  const dates = Array.from({ length: count + 1 }, (_, n) => {
    // Whole days after the first run, so that a date stands under its night.
    const ms = first + DAY_MS * Math.floor((n * (last - first)) / (count || 1) / DAY_MS);
    const anchor = n ? (n == count ? "end" : "middle") : "start";
    const text = dateOf(new Date(ms).toISOString());
    return shape("text", { x: x(ms), y: PLOT.height - 4, "text-anchor": anchor }, text);
  });
  const isWhole = (tick) => unit != "ops" || Math.abs(tick - Math.round(tick)) < 1e-9;
  const ticks = ticksOf(low, high, log).filter(isWhole);
  const values = ticks.map((tick) => [
    shape("line", { x1: PLOT.left, x2: width - PLOT.right, y1: y(tick), y2: y(tick) }),
    shape("text", { x: PLOT.left - 6, y: y(tick) + 4, "text-anchor": "end" }, figure(tick, unit)),
  ]);
  return [dates, values];
}

function describe(series, run) {
  const { times, commits } = series.track;
  const [samples, reason] = [series.samples(run), series.failure(run)];
  const values = samples.map((value) => figure(value, series.unit, samples[0])).join(", ");
  const outcome = reason == undefined ? values || "not run" : failedText(reason);
  return [
    `${times[run].slice(0, 16).replace("T", " ")} · `,
    commitRange(commits[run - 1], commits[run]),
    " · ",
    make("span", {}, outcome),
  ];
}

/** With `pick`, a click or Enter gives it a run, and the `chosen` runs are ringed. */
function plot(series, runs, changes, width, { chosen = [], pick } = {}) {
  const scale = scales(series, runs, width);
  const { y, spread } = scale;
  const xs = series.track.times.map((time) => scale.x(msOf(time)));
  const floor = PLOT.height - PLOT.bottom;
  const fitted = runs.filter((run) => series.levels[run] > 0);
  // A level holds until the next run, so that a step is upright at its first run.
  const stairs = (factor) =>
    fitted.flatMap((run, n) =>
      [fitted[n - 1] ?? run, run].map((at) => `${xs[run]} ${y(series.levels[at] * factor)}`),
    );
  const path = (name, d) => d && shape("path", { class: name, d });
  const joined = (points) => points.length && `M${points.join("L")}`;
  const dots = runs.flatMap((run) => series.samples(run).map((v) => `M${xs[run]} ${y(v)}h0`));
  const failed = runs.filter((run) => series.failure(run) != undefined);
  const mark = ([event, { time, percent, before, after }]) => {
    const x = scale.x(msOf(time));
    const size = percent == null ? "" : `, ${changeText(percent, series.method)}`;
    const lasting = percent != null && event.kind != "odd";
    return shape(
      "a",
      { href: eventAddress(event), class: `mark ${lasting ? toneOf(percent) : ""}` },
      shape("title", {}, `${dateOf(time)}: ${kindOf(event)}${size}`),
      lasting && shape("line", { x1: x, x2: x, y1: PLOT.top - 6, y2: floor }),
      shape("text", { x, y: PLOT.top - 9 }, lasting ? (after > before ? "▲" : "▼") : "◇"),
    );
  };

  const cursor = shape("line", { class: "cursor", y1: PLOT.top, y2: floor });
  const readout = make("p", { class: "readout", "aria-live": "polite" });
  let at;
  const point = (n) => {
    at = Math.max(0, Math.min(runs.length - 1, n));
    fill(cursor, { x1: xs[runs[at]], x2: xs[runs[at]] }, []);
    readout.replaceChildren(...describe(series, runs[at]));
  };
  const nearest = ({ clientX }) => {
    const x = clientX - svg.getBoundingClientRect().left;
    const away = (n) => Math.abs(xs[runs[n]] - x);
    point(runs.reduce((best, _, n) => (away(n) < away(best) ? n : best), 0));
  };
  const onkeydown = ({ key, target }) =>
    key == "Enter" && target == svg
      ? pick?.(runs[at])
      : point(at + (key == "ArrowRight") - (key == "ArrowLeft"));
  const onclick = (event) => void (event.target.closest("a") || (nearest(event), pick?.(runs[at])));
  const ring = (run) =>
    shape("circle", { class: "picked", cx: xs[run], cy: y(series.samples(run)[0]), r: 4 });
  const svg = shape(
    "svg",
    {
      ...{ width, height: PLOT.height, tabindex: 0, "aria-label": "Samples over time" },
      ...{ onpointermove: nearest, onpointerdown: nearest, onkeydown, onclick },
      id: pick ? "plot" : false,
    },
    axes(scale, series.unit, width),
    path("band", joined([...stairs(spread), ...stairs(1 / spread).reverse()])),
    path("samples", dots.join("")),
    path("level", joined(stairs(1))),
    path("failures", failed.map((run) => `M${xs[run] - 3} ${floor + 6}l6 6m0-6l-6 6`).join("")),
    cursor,
    chosen.filter((run) => runs.includes(run)).map(ring),
    changes.map(mark),
  );
  point(runs.includes(chosen[0]) && state.has("before") ? runs.indexOf(chosen[0]) : Infinity);
  const facts = [
    series.noise && `noise ${(100 * series.noise).toFixed(1)}%`,
    series.higher_is_better && "higher is better",
    scale.log && "logarithmic scale",
  ];
  return [make("div", { class: "legend" }, facts.filter(Boolean).join(" · ")), svg, readout];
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
        make("a", { href: eventAddress(event) }, `${dateOf(change.time)} ${kindOf(event)}`),
        " · ",
        commitRange(change.previous_commit, change.commit),
        event.whole_testbed && make("small", {}, " whole testbed"),
      );
    fill(card, {}, [
      runs.length
        ? plot(series, runs, changes, title.clientWidth)
        : note("No runs on these dates."),
      changes.map(line),
    ]);
  }
  const legend = `Dots are samples. The line is the fitted level, in a band of ${NOISE_BAND} standard
    deviations of a run's noise. ▲ and ▼ are changes, ◇ other events, and × failures.`;
  view.append(make("p", { class: "legend" }, legend));
}
