// What changed and where: the list of events, and one event in full.

const FIRST_CHANGES = 4; // of an event in the list
// On the scale of a whole year, a step of a few percent is lost among the larger ones.
const around = (time) => ({ from: daysAfter(time, -30), to: daysAfter(time, 30) });
const kindOf = (event) =>
  all("[name=kind] option").find((option) => option.value == event.kind)?.text ?? event.kind;
const isRecent = (event) => msOf(event.time) >= msOf(data.newest) - data.recent_days * DAY_MS;

/** One line: what it is about, then from what to what and by how much, or why it has no figure. */
function changeLine(change, ...subject) {
  const { before, after, unit, percent, reason, method, op } = change;
  const like = Math.min(before, after);
  if (op) return opChangeLine(change, subject);
  const outcome =
    percent == null
      ? make("span", { class: "reason muted" }, reason)
      : [
          make("span", {}, `${figure(before, unit, like)} → ${figure(after, unit, like)}`),
          verdict(percent, method),
        ];
  return make("div", { class: "change" }, make("span", {}, subject), outcome);
}

/** The same for a model's op: the time of one call, and what all its calls add to a pass. */
function opChangeLine({ before, after, unit, percent, delta_ns, op }, subject) {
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

function eventCard(event, alone = false) {
  const mark = (text, plain) => make("mark", { class: plain ? "plain" : false }, text);
  const sameCode = event.commit == event.previous_commit && isKnown(event.commit);
  // A search for a test brings it to the top of an event of hundreds.
  const sought = (change) => matches(nameOf(change));
  const changes = event.changes.toSorted((a, b) => sought(b) - sought(a));
  // Different tests say more than one test on several testbeds does.
  const tests = groupsOf(changes, nameOf).slice(0, FIRST_CHANGES);
  const most = Math.floor(FIRST_CHANGES / tests.length);
  const shown = alone ? changes : tests.flatMap((own) => own.slice(0, most));
  const line = (change) => {
    const facts = [
      !change.method && change.track != event.testbed && change.track,
      alone &&
        change.method != "plan" &&
        change.confidence != null &&
        `confidence ${change.confidence > 0.99 ? "> 0.99" : change.confidence.toFixed(2)}`,
      event.open && change.undone && "since undone",
    ];
    return changeLine(
      change,
      make(
        "a",
        { href: trendAddress(change, change.track, event.kind != "creep" && around(change.time)) },
        nameOf(change),
      ),
      make("small", {}, ` ${facts.filter(Boolean).join(" · ")}`),
      alone &&
        change.commit != event.commit && [" ", commitRange(change.previous_commit, change.commit)],
    );
  };
  const href = eventAddress(event);
  return make(
    "article",
    { class: `card event${alone ? " alone" : ""}` },
    make(
      "div",
      {},
      !alone && make("h3", {}, make("a", { href }, event.title)),
      make(
        "p",
        {},
        make("b", { class: "testbed" }, event.testbed),
        `${dateOf(event.time)} · `,
        commitRange(event.previous_commit, event.commit),
        make("small", { class: "muted" }, ` event ${event.id}`),
      ),
      mark(kindOf(event), true),
      event.open && mark("open"),
      event.fixed && mark("fixed", true),
      event.mark && mark(event.mark.word, true),
      event.whole_testbed && mark("whole testbed"),
      sameCode && event.kind != "gap" && mark("same commit: not the code's doing"),
      event.mark && markLine(event.mark),
      changes[0]?.method && make("p", {}, make("a", { href: eventRuns(event) }, "Compare its ops")),
    ),
    make(
      "div",
      {},
      shown.map(line),
      shown.length < changes.length &&
        make("div", {}, make("a", { href }, `All ${counted(changes.length, "change")}`)),
    ),
  );
}

function changesView(view) {
  if (!data.newest) return;
  const [scope, kind] = [state.get("show"), state.get("kind")];
  const found = data.events.filter(
    (e) =>
      (!kind || e.kind == kind) &&
      matches(e.title, e.testbed, e.commit, e.id, e.mark?.word ?? "", dateOf(e.time), e.changes.map(nameOf).join(" ")),
  );
  const days = `the ${data.recent_days} days to ${dateOf(data.newest)}`;
  const part = (recent, open) => found.filter((e) => isRecent(e) == recent && e.open == open);
  const now = [`Still open, from ${days}`, part(true, true)];
  const lately = [`Also in ${days}`, part(true, false)];
  const old = ["Older, and still open", part(false, true)];
  const sections = new Map([
    ["open", [now, old]],
    ["all", [now, lately, old, ["Older", part(false, false)]]],
    ["dated", [["Newest first", found.toSorted((a, b) => msOf(b.time) - msOf(a.time))]]],
  ]).get(scope) ?? [now, lately];

  for (const [n, [title, events]] of sections.entries()) {
    if (n && !events.length) continue;
    const list = make("section", {}, !events.length && note("Nothing."));
    view.append(make("h2", {}, title, make("small", {}, ` (${events.length})`)), list);
    paged(list, events, (event) => eventCard(event), 20);
  }
  if (sections.flatMap(([, events]) => events).length < found.length) {
    const text = `See all ${counted(found.length, "event")}`;
    view.append(note(make("a", { href: address({ show: "all" }) }, text)));
  }
}

const namedEvent = () => data.events.find((event) => event.id == state.get("id"));
const eventTracks = () => loadTracks([namedEvent()?.changes[0]?.track]);

function eventView(view, [track]) {
  const event = namedEvent();
  if (!event) return view.append(note("No event has this id now. Look under Changes."));
  entitle(event.title);
  const [largest] = event.changes;
  const series = track?.series.find((s) => s.test == largest.test && s.metric == largest.metric);
  if (series) {
    const { from, to } = around(largest.time);
    const near = (date) => date >= from && date <= to;
    const runs = [...track.times.keys()].filter((run) => near(dateOf(track.times[run])));
    const title = make("h2", {}, `${nameOf(largest)} on ${track.label}`);
    const card = view.appendChild(make("section", { class: "card trend" }, title));
    fill(card, {}, plot(series, runs, [[event, largest]], title.clientWidth));
  }
  const command = (why, words) => make("p", {}, why, make("code", {}, `tenspeed ${words}`));
  if (["step", "jump"].includes(event.kind) && event.commit != event.previous_commit) {
    const build = largest?.method ? "" : " --build CMD";
    view.append(command("To find the commit: ", `bisect --event ${event.id}${build}`));
  }
  if (event.open) view.append(command("To take it on: ", `history triage ${event.id} acknowledged`));
  view.append(eventCard(event, true));
}
