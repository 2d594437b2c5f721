// The scripts are joined into one module, this one first and site.js last.
// Names, reasons and commits reach the page only as text nodes, through `make`: never as markup.

const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(3).filter(Boolean));
  return element;
}
const make = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...text) => make("p", { class: "muted" }, text);

let unfolded = {}; // how many items each list of the view shows, by its name

/** Append a page of items, and after `anchor` a button for the next. */
function paged(name, parent, items, render, size, anchor = parent, from = 0) {
  const to = (unfolded[name] = Math.max(from + size, unfolded[name] ?? 0));
  fill(parent, {}, items.slice(from, to).map(render));
  if (to >= items.length) return;
  const onclick = () => (more.remove(), paged(name, parent, items, render, size, anchor, to));
  const more = make("button", { class: "more", onclick }, `Show more (${items.length - to} left)`);
  anchor.after(more);
}

function groupsOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return [...groups.values()];
}

// Figures

const DAY_MS = 86_400_000;
const UNIT_NS = new Map(Object.entries({ s: 1e9, ms: 1e6, us: 1e3, ns: 1 }));
const BYTES = Object.entries({ GB: 1e9, MB: 1e6, kB: 1e3, B: 1 });
const digits = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
}).format;
const counted = (n, noun) => `${digits(n)} ${noun}${n == 1 ? "" : "s"}`;
const dateOf = (time) => time.slice(0, 10);
const msOf = (time) => Date.parse(`${time.slice(0, 19)}Z`);
const daysAfter = (time, days) => dateOf(new Date(msOf(time) + days * DAY_MS).toISOString());

/** The unit to show a value in, and what to divide it by. Only times are converted. */
function unitFor(value, unit) {
  if (!UNIT_NS.has(unit)) return [unit, 1];
  const suits = ([, ns]) => value * UNIT_NS.get(unit) >= ns;
  const chosen = state.get("unit");
  const name = UNIT_NS.has(chosen) ? chosen : ([...UNIT_NS].find(suits)?.[0] ?? "ns");
  return [name.replace("us", "µs"), UNIT_NS.get(name) / UNIT_NS.get(unit)];
}

/** `like` chooses the unit, so that figures side by side share one. */
function figure(value, unit, like = value) {
  if (unit == "ops") return counted(value, "op");
  const [name, size] = unit == "B" ? BYTES.find(([, n]) => like >= n || n == 1) : unitFor(like, unit);
  return `${digits(value / size)} ${name}`.trim();
}

// A change is in percent, and positive when slower. Its word says what its colour does.
const toneOf = (change) => (change > 0 ? "slower" : "faster");
// A plan has counts and sizes, and says nothing of speed.
const wordOf = (change, method) =>
  method == "plan" ? (change > 0 ? "more" : "less") : toneOf(change);
const changeText = (change, method) =>
  change == Infinity
    ? "up from 0"
    : `${Math.abs(change).toFixed(Math.abs(change) < 9.95 ? 1 : 0)}% ${wordOf(change, method)}`;
/** Of a change in an event. It is null for a test that fails or is gone. */
const percentOf = ({ before, after, percent }) => percent ?? (before === 0 && after ? Infinity : null);
const verdict = (change, method) =>
  make("b", { class: toneOf(change) }, changeText(change, method));
const failedText = (reason) => (reason ? `failed: ${reason}` : "failed");

// Commits

const isHash = (commit) => /^[0-9a-f]{7,64}$/i.test(commit);
const isKnown = (commit) => commit != "" && commit != "unknown";
const short = (commit) => (isHash(commit) ? commit.slice(0, 8) : commit.slice(0, 16) || "unknown");

/** Linked only between hashes: other text could lead anywhere on the repository's host. */
function commitRange(previous, commit) {
  const one = previous == commit || !previous;
  const text = make("code", {}, one ? short(commit) : `${short(previous)}…${short(commit)}`);
  if (!data.repo || !isHash(commit) || !(one || isHash(previous))) return text;
  const path = one ? `commit/${commit}` : `compare/${previous}...${commit}`;
  return make("a", { href: `${data.repo}/${path}`, rel: "noreferrer" }, text);
}

/** What a change is put down to: its commits, unless it is a drift or came with another host. */
function causeOf({ since, host_move, previous_commit, commit }) {
  if (since) return `a drift since ${dateOf(since)}`;
  if (host_move) return `the host changed from ${host_move}, so no commit is blamed`;
  return commitRange(previous_commit, commit);
}
