// All that a view depends on is in the address's hash, and the form only mirrors it.

const FIRST_TRACKS = 4; // shown until others are chosen
const form = $("form");
let state = new URLSearchParams();

/** The address of this view with some keys changed. An empty value removes its key. */
function address(changes, from = state) {
  const next = new URLSearchParams(from);
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values].flat()) if (value) next.append(key, value);
  }
  return `#${next}`;
}
const fresh = (changes) => address({ ...changes, unit: state.get("unit") }, "");
const trendAddress = ({ test, metric }, track, dates) =>
  fresh({ view: "trend", test, metric, track, ...dates });
/** With one of its changes, the event opens on that test. */
const eventAddress = ({ id }, { test, metric, track } = {}) =>
  fresh({ view: "event", id, test, metric, track });

/** Changes the address to match what is already drawn, with no step in the history. */
function amend(keys) {
  history.replaceState(history.state, "", address(keys));
  state = new URLSearchParams(location.hash.slice(1));
}

/** Notes where the reader is in this view. `show` returns there. */
function keepPlace(changes) {
  const { scrollTop: top, scrollLeft: left } = $("#grid") ?? {};
  const focus = document.activeElement.id;
  history.replaceState({ scrollY, top, left, unfolded, focus, ...changes }, "");
}

/** Draws the view again with other keys, as a step in the history, and keeps the reader's place. */
function choose(keys, changes) {
  keepPlace();
  history.pushState({ ...history.state, ...changes }, "", address(keys));
  show();
}

const chosenTracks = () =>
  state.has("track")
    ? state.getAll("track")
    : data.tracks.slice(0, FIRST_TRACKS).map((track) => track.label);
const inRange = (date) => date >= (state.get("from") ?? "") && date <= (state.get("to") || "9");

/** Whether every word of the search is in these texts. */
function matches(...texts) {
  const [text, words] = [texts.join(" "), state.get("q") ?? ""].map((t) => t.toLowerCase());
  // A range is its two commits, and a full hash also finds a commit that was stored shortened.
  const cut = (word) => (word.length >= 40 && isHash(word) ? word.slice(0, 7) : word);
  return words.split(/\s+|\.{2,}|…/).every((word) => text.includes(cut(word)));
}

// Browsers may refuse storage to a page on disk, which then only forgets its settings.
function kept(key, value) {
  try {
    if (value == undefined) return localStorage.getItem(`tenspeed-${key}`);
    localStorage.setItem(`tenspeed-${key}`, value);
  } catch {}
}

function fillForm(view) {
  for (const part of all("[data-in]")) part.hidden = !part.dataset.in.split(" ").includes(view);
  if (view == "trend" && chosenTracks().some(isModel)) $(".chips").hidden = true;
  for (const input of form.elements) {
    const values = input.name == "track" ? chosenTracks() : state.getAll(input.name);
    if (input.type == "checkbox") input.checked = values.includes(input.value);
    // Setting the same value again would move the caret.
    else if (input.value != (values[0] ?? "")) input.value = values[0] ?? "";
  }
  // A filter that is on must not be out of sight.
  const details = $("form details");
  details.open ||= [...details.querySelectorAll("input")].some((input) => state.has(input.name));
}

form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target: { name, type, value } }) => {
  if (name == "unit") kept(name, value);
  if (type == "checkbox") value = new FormData(form).getAll(name);
  if (name == "track" && !value.length) value = "-"; // no key at all would mean the first ones
  // What is typed is one step back, not one for each letter.
  const typing = ["search", "date"].includes(type) && state.has(name) && value;
  keepPlace();
  history[typing ? "replaceState" : "pushState"](null, "", address({ [name]: value }));
  show();
};
