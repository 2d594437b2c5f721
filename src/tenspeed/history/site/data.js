// The events, which are in the page, and the tracks, which are loaded when a view needs them.

function unpack(text) {
  const bytes =
    Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const data = await unpack($("#data").textContent).json();

async function load({ file, ...known }) {
  const script = make("script", { src: file });
  await new Promise((done, fail) => {
    script.onload = done;
    script.onerror = () =>
      fail(Error(`${file} did not load. Keep it beside this page, and reload.`));
    document.head.append(script);
  });
  const [about, ...arrays] = script.packed.split(" ").map(unpack);
  script.remove();
  const track = { ...known, ...(await about.json()) };
  const [samples, levels] = await Promise.all(
    arrays.map(async (array) => new Float32Array(await array.arrayBuffer())),
  );
  const runs = track.times.length;
  const [reasons, skips] = [track.failures, track.skips].map(
    (cells) => new Map(cells.map(([n, run, reason]) => [n * runs + run, reason])),
  );
  const byDate = new Map(track.times.map((time, run) => [dateOf(time), run]));
  track.lastRuns = [...byDate.values()]; // of each date
  track.places = new Map([...byDate.keys()].map((date, n) => [date, n])); // in `lastRuns`
  track.series = track.series.map((series, n) => ({
    ...series,
    track,
    method: track.method,
    categories: track.categories[n],
    noise: track.noise[n] ?? 0,
    levels: levels.subarray(n * runs, (n + 1) * runs),
    failure: (run) => reasons.get(n * runs + run),
    skip: (run) => skips.get(n * runs + run),
    samples(run) {
      const [start, found] = [(n * runs + run) * track.depth, []];
      for (let i = start; i < start + track.depth; i++) {
        if (Number.isFinite(samples[i])) found.push(samples[i]);
      }
      return found;
    },
  }));
  return track;
}

const lastMeasured = (series, before) =>
  series.track.times.findLastIndex((_, run) => run < before && series.samples(run).length);

/** Why a series has no sample in a run. */
function whyMissing(series, run) {
  const { track } = series;
  if (series.failure(run) != undefined) return failedText(series.failure(run));
  if (series.skip(run) != undefined) return `skipped: ${series.skip(run) || "no reason was given"}`;
  if (!track.series.some((one) => one.samples(run).length)) return "this run measured nothing";
  const last = track.times[lastMeasured(series, run)];
  return `not in this run; ${last ? `last measured on ${dateOf(last)}` : "never measured before it"}`;
}

const loadTracks = (labels) =>
  Promise.all(
    [...data.tracks, ...data.models]
      .filter((t) => labels.includes(t.label))
      .map((t) => (t.loaded ??= load(t))),
  );
const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;
const isModel = (label) => data.models.some((model) => model.label == label);
/** Only a model's series and changes have a `method`. */
const nameOf = ({ test, metric, method }) =>
  method ? (data.peaks[metric] ?? test) : data.many_metrics ? `${test} · ${metric}` : test;
