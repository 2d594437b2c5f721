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
const eventAddress = (event) => fresh({ view: "event", id: event.id });

const chosenTracks = () =>
  state.has("track")
    ? state.getAll("track")
    : data.tracks.slice(0, FIRST_TRACKS).map((track) => track.label);
const inRange = (date) => date >= (state.get("from") ?? "") && date <= (state.get("to") || "9");

/** Whether every word of the search is in these texts. */
function matches(...texts) {
  const [text, words] = [texts.join(" "), state.get("q") ?? ""].map((t) => t.toLowerCase());
  return words.split(/\s+/).every((word) => text.includes(word));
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
  history[typing ? "replaceState" : "pushState"](null, "", address({ [name]: value }));
  show();
};
