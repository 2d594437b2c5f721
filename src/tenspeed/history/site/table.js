// The grid as a table of shaded cells, and as small charts.

const BANDS = [2, 5, 10, 15, 20, 25]; // percent, as on today's dashboard
const LARGE = 5; // percent: the least that is named above the table
const PAGE_CELLS = 1600; // drawn at a time
const bandOf = (change) => BANDS.filter((edge) => Math.abs(change) >= edge).length;
const failuresOf = (series, dates) => dates.map((date) => series.failure(cellOn(series, date).run));
const REVERSED = { slower: "faster", faster: "slower", largest: "smallest", smallest: "largest" };

/** `failures` has a reason where a value is missing for one, and each gets a tick. */
function sparkline(values, failures = []) {
  const known = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  // At least a tenth of the value from top to bottom, or noise would look like news.
  const span = Math.max(high - low, high / 10) || 1;
  const y = (value) => (50 - (100 * (value - (low + high) / 2)) / span).toFixed(1);
  const points = values.flatMap((value, n) => (isNaN(value) ? [] : `${n} ${y(value)}`));
  const ticks = failures.flatMap((why, n) => (why == undefined ? [] : `M${n} 100v-25`)).join("");
  const viewBox = `0 0 ${Math.max(1, values.length - 1)} 100`;
  return shape(
    "svg",
    { class: "spark", viewBox, preserveAspectRatio: "none", "aria-hidden": true },
    known.length && shape("path", { d: `M${points.join("L")}h0` }),
    ticks && shape("path", { class: "failures", d: ticks }),
  );
}

/** A cell with no value. Its reason opens over the page, so that nothing moves under the finger. */
function emptyCell(series, date, run) {
  const { label, aside } = series.track;
  const noRun = aside.includes(date) ? "its run was left out of the series" : "no run on this date";
  const reason = series.failure(run);
  const why = () => (run == undefined ? noRun : whyMissing(series, run));
  const tell = () => {
    $("#why").replaceChildren(make("b", {}, `${nameOf(series)} on ${label}, ${date}`), why());
    $("#why").togglePopover(true);
  };
  const onpointerenter = ({ target }) => void (target.title = why());
  const [kind, ...words] =
    reason != undefined
      ? ["failed", "failed", make("small", {}, reason)]
      : ["muted", series.skip(run) == undefined ? "–" : "skipped"];
  return make("td", { class: kind, tabindex: 0, onfocus: tell, onclick: tell, onpointerenter }, words);
}

function tableCell(series, date, like) {
  const { run, value, change } = cellOn(series, date);
  if (isNaN(value)) return emptyCell(series, date, run);
  const [band, text] = [bandOf(change), figure(value, series.unit, like)];
  if (!band) return make("td", {}, text);
  const attributes = { class: toneOf(change), style: `--band: ${band}` };
  return make("td", attributes, text, make("small", {}, changeText(change)));
}

function rowsOf({ rows, name, heading }, { tracks, dates }) {
  const wide = (kind, title) =>
    make("tr", { class: kind }, make("th", {}, title), make("td", { colspan: dates.length }));
  const several = tracks.length > 1;
  const href = trendAddress(
    rows[0],
    rows.map((series) => series.track.label),
  );
  const row = (series) => {
    const values = valuesOf(series, dates);
    const title = make(
      "a",
      { href: trendAddress(series, series.track.label), class: several ? "muted" : "test" },
      make("span", {}, several ? series.track.label : name),
      sparkline(values, failuresOf(series, dates)),
    );
    const like = values.findLast((value) => value > 0);
    const cells = dates.map((date) => tableCell(series, date, like));
    return make("tr", { class: "series" }, make("th", { scope: "row" }, title), cells);
  };
  return [
    heading && wide("category", make("b", {}, heading)),
    several && wide("heading", make("a", { href, class: "test" }, name)),
    rows.map(row),
  ];
}

function largestMoves({ tests, tracks, dates }) {
  const moves = tests
    .flatMap((test) => test.rows)
    .map((series) => [series, cellOn(series, dates.at(-1)).change])
    .filter(([, change]) => Math.abs(change) >= LARGE)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const three = (tone) => moves.filter(([, change]) => toneOf(change) == tone).slice(0, 3);
  const named = [...three("slower"), ...three("faster")].map(([series, change], n) => [
    n ? ", " : "",
    make("a", { href: trendAddress(series, series.track.label) }, nameOf(series)),
    tracks.length > 1 ? ` (${series.track.label}) ` : " ",
    verdict(change),
  ]);
  const lead = `Largest moves on ${dates.at(-1)}, which may be noise: `;
  return named.length && make("p", { id: "moves", class: "legend" }, lead, named);
}

/** Says how much is in view, and is false if nothing is. */
function summarise(view, found) {
  const { tests, dates, available, by } = found;
  if (!tests.length || !dates.length) {
    view.append(note("Nothing to show. Choose other tracks or dates, or search for less."));
    return false;
  }
  const every = make("a", { href: address({ dates: "all" }) }, `Show all ${available} dates`);
  const order = by && Object.hasOwn(REVERSED, state.get("sort")) ? `, sorted by ${by}` : "";
  const text = `${counted(tests.length, "test")} on ${counted(dates.length, "date")}${order}. `;
  const count = make("span", { id: "count" }, text, dates.length < available && every);
  return view.appendChild(make("div", { class: "tools" }, count, exportButtons(found)));
}

/** Scroll to the end, and widen the names over a column that they cut, or 26 would read as 6. */
function showNewest(box) {
  box.scrollLeft = box.scrollWidth;
  if (!box.scrollLeft) return;
  const [names, ...columns] = all("thead th").map((th) => th.getBoundingClientRect());
  const whole = columns.find((column) => column.left >= names.right) ?? { left: names.right };
  box.style.setProperty("--spare", `${whole.left - names.right}px`);
  box.scrollLeft = box.scrollWidth;
}

function tableView(view, found) {
  if (!summarise(view, found)) return;
  const { tracks, dates, tests, by = dates.at(-1) } = found;
  const sort = Object.hasOwn(REVERSED, state.get("sort")) && state.get("sort");
  const column = (date) => {
    const sorted = sort && date == by;
    const keys = { by: date, sort: sorted ? REVERSED[sort] : sort || "slower" };
    const onclick = () => choose(keys, { top: 0 });
    const way = ["slower", "largest"].includes(sort) ? "descending" : "ascending";
    return make(
      "th",
      { scope: "col", "aria-sort": sorted && way },
      make("button", { id: `by-${date}`, title: "Sort by this date", onclick }, date),
      commitsOn(tracks, date).map((c) => commitRange(c, c)),
    );
  };
  const head = make("thead", {}, make("tr", {}, make("th", {}, "Test"), dates.map(column)));
  const body = make("tbody");
  const box = make(
    "div",
    { id: "grid", class: "card", tabindex: 0 },
    make("table", {}, head, body),
  );
  const swatches = (tone) =>
    BANDS.map((edge, n) =>
      make("span", { class: `swatch ${tone}`, style: `--band: ${n + 1}` }, `${edge}`),
    );
  const legend = make(
    "p",
    { class: "legend" },
    "The mean of each date's last run, against the date before. Click a date to sort by it, ",
    "or a cell with no value for the reason. ",
    ["slower", "faster"].map((tone) => [make("span", {}, `% ${tone} `, swatches(tone)), " "]),
  );
  const why = make("p", { id: "why", class: "card", popover: "auto", role: "status" });
  fill(view, {}, [largestMoves(found), box, legend, why]);
  const size = Math.ceil(PAGE_CELLS / Math.max(dates.length, 10) / tracks.length);
  paged("rows", body, tests, (test) => rowsOf(test, found), size, box);
  showNewest(box);
}

function chartsView(view, found) {
  if (!summarise(view, found)) return;
  const chart = (series) => {
    const values = valuesOf(series, found.dates);
    const [first, last] = endsOf(values);
    const ends = [first, last].map((value) => figure(value, series.unit, last || first));
    const words = [series.track.label, last == undefined ? "no value" : ends.join(" → ")];
    const failures = failuresOf(series, found.dates);
    const failed = found.dates.filter((_, n) => failures[n] != undefined);
    const newest = failures.findLast((why) => why != undefined);
    const told = `Failed on ${counted(failed.length, "date")}, last on ${failed.at(-1)}`;
    return make(
      "a",
      { href: trendAddress(series, series.track.label) },
      make(
        "div",
        { class: "legend" },
        words.map((text) => make("div", {}, text)),
      ),
      sparkline(values, failures),
      failed.length && make("small", { class: "failed" }, told, newest && `: ${newest}`),
    );
  };
  const card = ({ rows, name, heading }) => [
    heading && make("h2", {}, heading),
    make("div", { class: "card" }, make("b", {}, name), rows.map(chart)),
  ];
  paged("charts", view.appendChild(make("div", { id: "charts" })), found.tests, card, 60);
}
