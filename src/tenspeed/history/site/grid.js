// Tests by date, filtered and sorted: what the table, the charts and the export all show.

const NEWEST_DATES = 20;
// Today's dashboard's rule: this share of a track's tests moved by one of these percentages.
const EVENTFUL = { share: 0.1, faster: 5, slower: 10 };

/** The mean of a date's last run, and the change from the last date that had a value. */
function cellOn(series, date) {
  const { places, lastRuns } = series.track;
  const place = places.get(date);
  if (place == undefined) return { value: NaN, change: NaN };
  const [run, value] = [lastRuns[place], mean(series.samples(lastRuns[place]))];
  let last = NaN;
  for (let n = place - 1; n >= 0 && !isNaN(value) && isNaN(last); n--) {
    last = mean(series.samples(lastRuns[n]));
  }
  return { run, value, change: changeFrom(last, value, series) };
}

/** In percent, and infinite for a rise from 0. */
function changeFrom(last, value, series) {
  if (last != undefined && last == value) return 0;
  // As in the events, it is how much longer the same work takes.
  const ratio = series.higher_is_better ? last / value : value / last;
  // Rounded, or 32-bit samples would put exactly 5% a hair to either side of its band.
  return Math.round(1e5 * (ratio - 1)) / 1e3;
}

const isKnownNumber = (value) => !isNaN(value);
const valuesOf = (series, dates) => dates.map((date) => cellOn(series, date).value);
const endsOf = (values) => [values.find(Number.isFinite), values.findLast(Number.isFinite)];
const changeAcross = (series, dates) => changeFrom(...endsOf(valuesOf(series, dates)), series);

function isEventful(track, date) {
  const changes = track.series.map((s) => cellOn(s, date).change).filter(isKnownNumber);
  const moved = changes.filter((change) => change >= EVENTFUL.slower || -change >= EVENTFUL.faster);
  return moved.length > 0 && moved.length / changes.length >= EVENTFUL.share;
}

const datesOf = (tracks) => [...new Set(tracks.flatMap((t) => [...t.places.keys()]))].sort();

// Each gives a series' rank from one cell, or from all dates in view. The highest goes first.
const SORTS = new Map([
  ["largest", (cell, series) => cell.value * (UNIT_NS.get(series.unit) ?? 1)],
  ["smallest", (cell, series) => -cell.value * (UNIT_NS.get(series.unit) ?? 1)],
  ["slower", (cell) => cell.change],
  ["faster", (cell) => -cell.change],
  ["grew", (_, series, dates) => changeAcross(series, dates)],
  ["shrank", (_, series, dates) => -changeAcross(series, dates)],
]);

/** `tests` holds, for each test, its series in the chosen tracks. */
async function grid() {
  const tracks = await loadTracks(chosenTracks().filter((label) => !isModel(label)));
  let dates = datesOf(tracks).filter(inRange);
  if (state.has("eventful")) dates = dates.filter((d) => tracks.some((t) => isEventful(t, d)));
  const available = dates.length;
  if (!state.has("dates") && !state.has("from")) dates = dates.slice(-NEWEST_DATES);

  const wanted = state.getAll("category");
  const series = tracks
    .flatMap((track) => track.series)
    .filter((s) => !wanted.length || s.categories.some((name) => wanted.includes(name)))
    .filter((s) => matches(nameOf(s)));
  const newest = new Map(tracks.map((t) => [t, dates.findLast((date) => t.places.has(date))]));
  const by = dates.find((date) => date == state.get("by"));
  const cellOf = (s) => cellOn(s, by ?? newest.get(s.track));
  const rankOf = SORTS.get(state.get("sort")) ?? (() => 0);
  const tests = groupsOf(series, (s) => JSON.stringify([s.test, s.metric])).map((rows) => ({
    rows,
    name: nameOf(rows[0]),
    group: state.has("group") ? data.categories.indexOf(rows[0].categories[0]) : -1,
    rank: Math.max(...rows.map((s) => rankOf(cellOf(s), s, dates)).filter(isKnownNumber)),
  }));
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  tests.sort((a, b) => a.group - b.group || b.rank - a.rank || byName(a.name, b.name));
  tests.forEach((test, n) => {
    test.heading = test.group != tests[n - 1]?.group && data.categories[test.group];
  });
  return { tracks, dates, available, tests, by };
}

/** Tracks may have measured different commits on one date. */
function commitsOn(tracks, date) {
  const commits = tracks.map((track) => track.commits[track.lastRuns[track.places.get(date)]]);
  return [...new Set(commits)].filter((commit) => commit != undefined);
}
