// What changed and where: the list of events, and one event in full.

const FIRST_CHANGES = 4; // of an event in the list
// On the scale of a whole year, a step of a few percent is lost among the larger ones.
const around = ({ since, time }) => ({ from: daysAfter(since ?? time, -30), to: daysAfter(time, 30) });
const kindOf = (event) =>
  all("[name=kind] option").find((option) => option.value == event.kind)?.text ?? event.kind;
const isRecent = (event) => msOf(event.time) >= msOf(data.newest) - data.recent_days * DAY_MS;

const whatIsLeft = ({ left_percent, method }) =>
  left_percent && make("small", {}, `still ${changeText(left_percent, method)}`);

/** One line: what it is about, then from what to what and by how much, or why it has no figure. */
function changeLine(change, ...subject) {
  const { before, after, unit, reason, method, op } = change;
  const [like, percent] = [Math.min(before, after) || before + after, percentOf(change)];
  if (op) return opChangeLine(change, subject);
  const outcome =
    percent == null
      ? make("span", { class: "reason muted" }, reason)
      : [
          make("span", {}, `${figure(before, unit, like)} → ${figure(after, unit, like)}`),
          make("span", {}, verdict(percent, method), whatIsLeft(change)),
        ];
  return make("div", { class: "change" }, make("span", {}, subject), outcome);
}

/** The same for a model's op: the time of one call, and what all its calls add to a pass. */
function opChangeLine(change, subject) {
  const { before, after, unit, percent, delta_ns, op } = change;
  const known = [before, after].filter(Boolean);
  const times = known.map((time) => figure(time, unit, Math.min(...known))).join(" → ");
  const differences = op.differences.map((text) => text.replace(" -> ", " → "));
  return make(
    "div",
    { class: "change" },
    make(
      "span",
      {},
      subject,
      op.edit && [" ", make("mark", {}, op.edit.replace("changed", "reconfigured"))],
      opDetails(counted(op.calls, "call"), [op.inputs], [op.source?.label], differences),
    ),
    make("span", {}, times, times && op.calls > 1 && " each"),
    make(
      "span",
      {},
      delta_ns && make("b", { class: toneOf(delta_ns) }, signed(delta_ns, "ns")),
      percent && make("small", {}, changeText(percent)),
      whatIsLeft(change),
    ),
  );
}

const markLine = ({ word, note, link, time }) =>
  make(
    "p",
    { class: "triage" },
    make("span", { class: "muted" }, `Marked ${word} on ${dateOf(time)}. `),
    note,
    /^https?:\/\//.test(link) && [" ", make("a", { href: link, rel: "noreferrer" }, link)],
  );

const commandLine = ({ text, command }) =>
  make("p", { class: "action" }, text, " ", make("code", {}, command));

/** Where and when it was, what it is put down to, and its marks. */
function eventFacts(event) {
  const mark = (text, plain) => make("mark", { class: plain ? "plain" : false }, text);
  const [first] = event.changes;
  const starts = event.changes.map((change) => change.since).filter(Boolean);
  const cause = { ...event, since: starts.sort()[0], host_move: first?.host_move };
  const hasCause = event.kind != "gap";
  const sameCode = event.commit == event.previous_commit && isKnown(event.commit);
  return [
    make(
      "p",
      {},
      make("b", { class: "testbed" }, event.testbed),
      dateOf(event.time),
      hasCause && [" · ", causeOf(cause)],
      make("small", { class: "muted" }, ` event ${event.id}`),
    ),
    mark(kindOf(event), true),
    event.open && mark("open"),
    event.fixed && mark("fixed", true),
    event.mark && mark(event.mark.word, true),
    event.whole_testbed && mark("whole testbed"),
    sameCode && hasCause && mark("same commit: not the code's doing"),
    event.mark && markLine(event.mark),
    first?.method && make("p", {}, make("a", { href: eventRuns(event) }, "Compare its ops")),
  ];
}

function eventLine(event, change, inFull) {
  const sameRange = change.commit == event.commit && change.previous_commit == event.previous_commit;
  const facts = [
    !change.method && change.track != event.testbed && change.track,
    inFull &&
      change.method != "plan" &&
      change.confidence != null &&
      `confidence ${change.confidence > 0.99 ? "> 0.99" : change.confidence.toFixed(2)}`,
    event.open && change.undone && "since undone",
    inFull && change.since && `${dateOf(change.since)} to ${dateOf(change.time)}`,
  ];
  return changeLine(
    change,
    make("a", { href: trendAddress(change, change.track, around(change)) }, nameOf(change)),
    make("small", {}, ` ${facts.filter(Boolean).join(" · ")}`),
    inFull && !change.since && !sameRange && [" ", causeOf(change)],
  );
}

function eventCard(event) {
  // A search for a test brings it to the top of an event of hundreds, and the event opens on it.
  const sought = (change) => matches(nameOf(change));
  const changes = event.changes.toSorted((a, b) => sought(b) - sought(a));
  const href = eventAddress(event, changes[0] == event.changes[0] ? {} : changes[0]);
  // Different tests say more than one test on several testbeds does.
  const tests = groupsOf(changes, nameOf).slice(0, FIRST_CHANGES);
  const shown = tests.flatMap((own) => own.slice(0, Math.floor(FIRST_CHANGES / tests.length)));
  return make(
    "article",
    { class: "card event" },
    make("div", {}, make("h3", {}, make("a", { href }, event.title)), eventFacts(event)),
    make(
      "div",
      {},
      shown.map((change) => eventLine(event, change)),
      shown.length < changes.length &&
        make("div", {}, make("a", { href }, `All ${counted(changes.length, "change")}`)),
    ),
    event.action && commandLine(event.action),
  );
}

/** All that an event is found by. */
function wordsOf(event) {
  const { id, title, testbed, time, mark, changes, tracks } = event;
  const own = changes.flatMap((change) => [nameOf(change), change.reason, change.host_move]);
  const commits = data.commits[id] ?? [];
  const marked = [mark?.word, mark?.note, mark?.link];
  return distinct([id, title, testbed, dateOf(time), ...tracks, ...marked, ...commits, ...own]).join(" ");
}

function changesView(view) {
  if (!data.newest) return;
  const [query, kind] = [state.get("q")?.trim(), state.get("kind")];
  const scope = state.get("show") ?? (query && "all"); // what is searched for may be of any age
  const found = data.events.filter(
    (e) => (!kind || e.kind == kind) && (!query || matches((e.words ??= wordsOf(e)))),
  );
  if (!found.length && isHash(query)) {
    const only = "Only commits that were measured are known here, so try the date of its merge.";
    return view.append(note(`No event has this id or commit. ${only}`));
  }
  const days = `the ${data.recent_days} days to ${dateOf(data.newest)}`;
  const part = (recent, open) => found.filter((e) => isRecent(e) == recent && e.open == open);
  const now = [`Still open, from ${days}`, part(true, true)];
  const lately = [`Also in ${days}`, part(true, false)];
  const old = ["Older, and still open", part(false, true)];
  const large = ["Older, large and still open", part(false, true).filter((event) => event.large)];
  const sections = new Map([
    ["open", [now, old]],
    ["all", [now, lately, old, ["Older", part(false, false)]]],
    ["dated", [["Newest first", found.toSorted((a, b) => msOf(b.time) - msOf(a.time))]]],
  ]).get(scope) ?? [now, large, lately];

  for (const [n, [title, events]] of sections.entries()) {
    if (!events.length && (n || (query && found.length && scope == "all"))) continue;
    const list = make("section", {}, !events.length && note("Nothing."));
    view.append(make("h2", {}, title, make("small", {}, ` (${events.length})`)), list);
    paged(title, list, events, eventCard, 20);
  }
  if (sections.flatMap(([, events]) => events).length < found.length) {
    const text = `See all ${counted(found.length, "event")}`;
    view.append(note(make("a", { href: address({ show: "all" }) }, text)));
  }
}

/** By their id, or the start of it. */
function namedEvents() {
  const id = state.get("id")?.trim().toLowerCase();
  const found = data.events.filter((event) => id && event.id.toLowerCase().startsWith(id));
  const exact = found.filter((event) => event.id.length == id.length);
  return exact.length ? exact : found;
}

/** The change that the reader came from, or else the largest that is open. */
const changeInView = ({ changes }) =>
  changes.find((change) => ["test", "metric", "track"].every((key) => change[key] == state.get(key))) ??
  changes[0];
const eventTracks = () => loadTracks(namedEvents().slice(0, 1).map((e) => changeInView(e)?.track));

function eventView(view, [track]) {
  const [event, ...others] = namedEvents();
  if (!event) return view.append(note("No event has this id now. Look under Changes."));
  if (others.length) {
    return fill(view, {}, [note("Several ids start like this."), [event, ...others].map(eventCard)]);
  }
  entitle(event.title);
  const [change, first] = [changeInView(event), event.changes[0]];
  const takeOn = {
    text: "To take it on:",
    command: `tenspeed history triage ${event.id} acknowledged${data.branch_flag}`,
  };
  const card = (...parts) => view.appendChild(make("article", { class: "card event alone" }, parts));
  card(
    make("div", {}, eventFacts(event)),
    event.action && commandLine(event.action),
    change != first && note(`That goes by its leading change, ${nameOf(first)} on ${first.track}.`),
    event.open && !event.mark && commandLine(takeOn),
  );
  const series = track?.series.find((s) => s.test == change.test && s.metric == change.metric);
  if (series) {
    const { from, to } = around(change);
    const near = (date) => date >= from && date <= to;
    const runs = [...track.times.keys()].filter((run) => near(dateOf(track.times[run])));
    // No one run of a creep is to blame.
    const start = runs.find((run) => !change.since && track.times[run] == change.time);
    const title = make("h2", {}, `${nameOf(change)} on ${track.label}`);
    const trend = view.appendChild(make("section", { class: "card trend" }, title));
    fill(trend, {}, plot(series, runs, [[event, change]], title.clientWidth, { start }));
  }
  const changes = change ? [change, ...event.changes.filter((other) => other != change)] : [];
  if (change) card(make("div", {}, changes.map((one) => eventLine(event, one, true))));
}
