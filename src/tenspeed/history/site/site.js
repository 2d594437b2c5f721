// Draws the view that the address names.

const VIEWS = new Map([
  ["changes", { title: "What changed", draw: changesView }],
  ["event", { title: "Event", draw: eventView, needs: eventTracks }],
  ["models", { title: "Models", draw: modelsView }],
  ["model", { title: "Model", draw: modelView, needs: () => loadTracks(state.getAll("track")) }],
  ["table", { title: "Tests by date", draw: tableView, needs: grid }],
  ["charts", { title: "Charts", draw: chartsView, needs: grid }],
  ["trend", { title: "Trend", draw: trendView, needs: () => loadTracks(chosenTracks()) }],
]);

function entitle(title) {
  $("h1").textContent = title;
  document.title = `${title} · tenspeed`;
}

async function show() {
  const mine = (state = new URLSearchParams(location.hash.slice(1)));
  const name = VIEWS.has(state.get("view")) ? state.get("view") : "changes";
  const { title, draw, needs } = VIEWS.get(name);
  document.body.ariaBusy = "true";
  fillForm(name);
  for (const link of all("nav a")) {
    const { view } = link.dataset;
    // The table and the charts are two looks at one selection.
    const same = needs == grid && VIEWS.get(view)?.needs == grid;
    link.setAttribute("href", same ? address({ view }) : fresh({ view }));
    link.ariaCurrent = (view || "changes") == name ? "page" : null;
  }
  const found = await needs?.().catch((error) => error);
  if (state != mine) return; // the reader moved on while a track was loading
  entitle(title);
  const place = history.state ?? {};
  unfolded = { ...place.unfolded };
  $("#view").replaceChildren();
  if (found instanceof Error) $("#view").append(make("p", { class: "warning" }, found.message));
  else draw($("#view"), found);
  if (history.state) scrollTo(0, place.scrollY);
  $("#grid")?.scrollTo({ top: place.top, left: place.left });
  if (place.focus) document.getElementById(place.focus)?.focus({ preventScroll: true });
  document.body.ariaBusy = "false";
}

// A link opens its view at the top, and going back returns to where the link was.
history.scrollRestoration = "manual";
document.addEventListener("click", ({ target }) => target.closest("a") && keepPlace());
onhashchange = async () => {
  await show();
  $("h1").focus({ preventScroll: true });
  if (!history.state) scrollTo(0, 0);
};

// Plots and the table are drawn to a width. A phone that was turned may report the window's late.
let drawnWidth = $("main").clientWidth;
new ResizeObserver(([{ target }]) => {
  const resized = target.clientWidth != drawnWidth;
  drawnWidth = target.clientWidth;
  if (!resized || document.body.ariaBusy == "true" || !$(".trend, #grid")) return;
  keepPlace({ left: undefined });
  setTimeout(show); // an observer may not change the size of what it observes
}).observe($("main"));

const { style } = document.documentElement;
style.colorScheme = kept("theme") ?? "";
$("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) == "dark" ? "light" : "dark";
  kept("theme", style.colorScheme);
};

// A link shows the same to everyone, so the kept unit applies only to the bare address.
if (!location.hash && kept("unit")) history.replaceState(null, "", address({ unit: kept("unit") }));
show();
