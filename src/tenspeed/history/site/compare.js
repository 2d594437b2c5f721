// What changed in a model's ops between two of its runs. Figures only: models.js draws them.

// Standard deviations of the difference of two runs. So many, since a model has hundreds of ops.
const BEYOND_NOISE = 4;

const valueAt = (series, run) => series.samples(run)[0] ?? NaN;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const distinct = (values) => [...new Set(values)].filter(Boolean);
/** `noise` is one run's, as a share of its value. */
const isNoise = (before, after, noise) =>
  before == after || Math.abs(Math.log(after / before)) <= BEYOND_NOISE * Math.SQRT2 * noise;

/** The runs that can be compared. One that lacks some ops' times has no total. */
const wholeRuns = (track) =>
  [...track.times.keys()].filter((run) => valueAt(track.series[track.total], run) > 0);

/** For links. Unlike its number, it stays when other runs are imported. */
function runName({ times, commits }, run) {
  const time = times[run].replace("Z", "");
  return isHash(commits[run]) ? `${time} ${short(commits[run])}` : time;
}

/** The last whole run whose time or commit starts with each word. */
function runNamed(track, name) {
  const words = name.trim().toLowerCase().split(/\s+/);
  return wholeRuns(track).findLast((run) => {
    const texts = [track.times[run], track.times[run].slice(11), track.commits[run]];
    return words.every((word) => texts.some((text) => text.toLowerCase().startsWith(word)));
  });
}

function callsAt(track, run) {
  const version = track.versions.findLast(({ first }) => first <= run);
  const [ids, rows, order] = track.layouts[version.layout];
  return ids.map((id, n) => ({
    id,
    series: track.series[rows[n]],
    op: track.ops[version.ops[order[n]]],
    source: track.sources[version.sources[order[n]]],
  }));
}

/** Sets each call's `partner`. An op that was removed and then put back has a new id. */
function pairUp(old, now) {
  for (const key of ["id", "op"]) {
    const single = old.filter((call) => !call.partner);
    const waiting = new Map(groupsOf(single, (call) => call[key]).map((own) => [own[0][key], own]));
    for (const call of now.filter((call) => !call.partner)) {
      call.partner = waiting.get(call[key])?.shift();
      if (call.partner) call.partner.partner = call;
    }
  }
}

/** As `differences` and `phrases` do in ops/differences.py. */
function changedSettings(then, now, plan) {
  if (then == now) return [];
  const found = distinct([...Object.keys(then.facts), ...Object.keys(now.facts)])
    .map((name) => [name, then.facts[name], now.facts[name]])
    // In traces, a fact that only one side has is a change of the profiler.
    .filter(([, before, after]) => before != after && (plan || (before && after)))
    .map(([name, before, after]) => [name, `${before ?? "none"} → ${after ?? "none"}`]);
  return groupsOf(found, ([, values]) => values)
    .filter(([[, values]]) => values != "none → none")
    .map((alike) => `${alike.map(([name]) => name).join(", ")} ${alike[0][1]}`);
}

/**
 * A row for each op. Every call is in one row, so the rows add up to the total.
 *
 * Only a series' mean is known. So if a series was split, as when the op was reconfigured in one
 * layer, its parts share a row: their sum is exact, where each part's share would be a guess.
 */
function opRows(track, ...runs) {
  const plan = track.method == "plan";
  const [old, now] = runs.map((run) => callsAt(track, run));
  pairUp(old, now);
  const joined = new Map();
  const rootOf = (series) => (joined.has(series) ? rootOf(joined.get(series)) : series);
  for (const { series, partner } of now.filter((call) => call.partner)) {
    if (rootOf(series) != rootOf(partner.series)) joined.set(rootOf(series), rootOf(partner.series));
  }
  const isOld = new Set(old);
  return groupsOf([...now, ...old], (call) => rootOf(call.series)).map((calls) => {
    const sides = [calls.filter((c) => isOld.has(c)), calls.filter((c) => !isOld.has(c))];
    const [before, after] = sides.map((side, n) =>
      plan ? side.length : sum(side.map((call) => valueAt(call.series, runs[n]) || 0)),
    );
    const [removed, added] = sides.map((side) => side.filter((call) => !call.partner).length);
    const told = sides[1].map(({ op, partner }) => changedSettings(partner?.op ?? op, op, plan));
    const shown = sides[1].length ? sides[1] : sides[0];
    const series = distinct(shown.map((call) => call.series));
    const noise = Math.max(...calls.map((call) => call.series.noise));
    return {
      ...{ series, before, after, delta: after - before, differences: distinct(told.flat()) },
      edits: { added, removed, reconfigured: told.filter((own) => own.length).length },
      calls: sides.map((side) => side.length),
      inputs: distinct(shown.map((call) => call.op.inputs)),
      sources: distinct(shown.map((call) => call.source)),
      quiet: before == after || (added == removed && isNoise(before, after, noise)),
      noise,
    };
  });
}

/** The same for the total, another sum or a peak. A sum of no ops has no sample. */
function sumRow(series, ...runs) {
  const [before, after] = runs.map((run) => valueAt(series, run) || 0);
  const quiet = isNoise(before, after, series.noise);
  return { series: [series], before, after, delta: after - before, quiet, noise: series.noise };
}
