// The one selection that all views share, and its address.
//
// It is a set of ops, the `choice`, and one op, the `current`. The address `#finding-2+op-14` has
// both. Each view adds itself to `views`, with any of:
//   start()      draw, once
//   onChoice()   `choice` has changed
//   onOp()       `current` has changed
//   reveal(op)   bring the op, or else the choice, into sight; may return what to focus

const views = [];
const dialog = $("dialog");
let choice = null,
  current = null,
  trouble = ""; // about a link that leads nowhere

const findingLabel = (number) => `Finding ${number}: ${$(`#finding-${number} .title`).textContent}`;

// For each kind of address, the ops that it stands for and the section that shows it best.
const CHOICES = {
  finding(number) {
    const finding = data.findings[number];
    const members = finding?.ids.map((id) => byId.get(id));
    return finding && { label: findingLabel(number), members, byWait: finding.by_wait };
  },
  line(name) {
    const line = sourceLines.get(name);
    const places = Object.keys(data.places).filter((n) => data.places[n].lines.includes(name));
    const through = new Set(places.map(Number));
    const members = ops.filter((op) => through.has(op.place));
    return line && { label: line.label, members, line, section: "sources" };
  },
  part(index) {
    const span = data.spans[index];
    if (!span) return;
    const outer = data.spans.filter(
      (one) => one.depth <= span.depth && one.first <= span.first && span.last <= one.last,
    );
    const label = outer.map((one) => one.name).join(" / ");
    return { label, members: opsIn(span), span, section: data.measured ? "timeline" : "ops" };
  },
  like(id) {
    const like = byId.get(+id);
    if (like?.distinct == null) return;
    const members = ops.filter((op) => op.distinct === like.distinct);
    return { label: `Calls like ID ${id} ${nameOf(like)}`, members, section: "ops" };
  },
};

function choiceOf(key) {
  const [, kind, name] = /^(\w+)-(.+)$/.exec(key ?? "") ?? [];
  const found = CHOICES[kind]?.(name);
  if (!found) return null;
  const isMember = new Uint8Array(ops.length);
  for (const op of found.members) isMember[op.index] = 1;
  const has = (op) => isMember[op.index] == 1;
  return { ...found, key, has, ops: ops.filter(has) };
}

function longestChosen() {
  const figure = (op) => (choice.byWait ? op.gap_ns : op[TIME]) ?? -1;
  return choice.ops.reduce((a, b) => (figure(b) > figure(a) ? b : a));
}

function timeAndShare(members) {
  const ns = timeOfAll(members);
  return ns == null ? "" : `${formatTime(ns)} (${shareOf(ns)})`;
}

/** The bar at the foot of the page, which says what is chosen. */
function tell() {
  const waits = choice?.byWait && `${duration(sum(choice.ops, (op) => op.gap_ns))} of gaps`;
  const figures = choice && [counted(choice.ops.length, "op"), waits || timeAndShare(choice.ops)];
  $("#chosen").hidden = !(choice || current || trouble);
  $("#chosen .links").classList.toggle("idle", !(choice || current));
  $("#chosen span").replaceChildren();
  fill($("#chosen span"), {}, [
    trouble && make("span", { class: "trouble" }, prose(trouble)),
    choice && [make("b", {}, choice.label), make("span", {}, figures.filter(Boolean).join(", "))],
    current && link(current, `ID ${current.id} ${nameOf(current)}`),
  ]);
  for (const menu of all("[data-finding]")) {
    menu.value = choice?.key ?? "";
    if (menu.selectedIndex < 0) menu.value = "";
  }
}

function setCurrent(op) {
  if (op == current) return;
  current = op;
  for (const view of views) view.onOp?.();
  tell();
}

function parseAddress(hash) {
  const parts = hash.slice(1).split("+");
  const id = parts.map((part) => /^op-(\d+)$/.exec(part)?.[1]).find(Boolean);
  return { key: parts.find((part) => /^(finding|line|part|like)-[\d-]+$/.test(part)), id };
}

function addressOf({ key, id }) {
  const hash = [key, id != null && `op-${id}`].filter(Boolean).join("+");
  return location.href.split("#")[0] + (hash && `#${hash}`);
}

/** Shows the choice with this key, and the panel of the op with this ID. Either may be missing. */
function apply({ key, id }) {
  const op = id == null ? undefined : opOf(+id);
  if (key != choice?.key) {
    choice = choiceOf(key);
    for (const view of views) view.onChoice?.();
    if (current && !choice?.has(current)) setCurrent(null);
  }
  trouble = key && !choice ? `This page has no ${key.replace("-", " ")}.` : "";
  if (id != null && !op)
    trouble = `ID ${id} is not on this page: it is outside the scope or the filters, was thinned out, or is no op. Try \`tenspeed op TRACE ${id}\`.`;
  if (op) {
    setCurrent(op);
    fillPanel(op, +id);
    if (!dialog.open) dialog.showModal();
  } else dialog.close();
  tell();
}

/** The same, as a step that Back undoes. */
function select(state) {
  if (addressOf(state) != location.href) {
    // An op that is opened again after its panel was closed needs no second step.
    const again = history.state && addressOf(history.state) == addressOf(state);
    history[again ? "replaceState" : "pushState"](state, "", addressOf(state));
  }
  apply(state);
}
const openOp = (op) => select({ key: choice?.key, id: op.id });

/** The step keeps its op, though the address does not, so Back opens the panel again. */
function closePanel() {
  const state = history.state ?? parseAddress(location.hash);
  history.replaceState(state, "", addressOf({ key: choice?.key }));
  dialog.close();
}

/** Scrolls to a section, and takes the keyboard there. */
function goTo(section, focus = section) {
  if (focus == section) section.tabIndex = -1;
  section.scrollIntoView();
  focus.focus();
}

function reveal(section, op) {
  const focus = views.find((view) => view.section == section)?.reveal?.(op);
  if ($(`#${section}`)) goTo($(`#${section}`), focus);
}

function revealChoice() {
  if (choice?.section) reveal(choice.section);
  else if (choice) {
    const card = Object.assign($(`#${choice.key}`), { open: true });
    goTo(card, card.querySelector("summary") ?? card);
  }
}

onpopstate = () => {
  apply(history.state ?? parseAddress(location.hash));
  if (!history.state && !dialog.open) revealChoice(); // an address that was typed
};
dialog.onclick = (event) => event.target == dialog && closePanel();
dialog.oncancel = closePanel;
$("#clear").onclick = () => (select({}), setCurrent(null));
for (const menu of all("[data-finding]"))
  menu.onchange = () => select({ key: menu.value || undefined });
for (const button of all("[data-show]")) {
  button.onclick = () => {
    if (button.dataset.choose) (setCurrent(null), select({ key: button.dataset.choose }));
    reveal(button.dataset.show);
  };
}
document.onclick = (event) => {
  const anchor = event.target.closest("a[href]");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const hash = anchor.getAttribute("href");
  const { key, id } = parseAddress(hash);
  if (id != null) select({ key: choice?.key, id });
  else if (!key) goTo($(hash));
  else {
    select({ key });
    // A line that is chosen in the listing is in sight already.
    if (!(choice?.line && anchor.closest("#listing"))) revealChoice();
  }
};
