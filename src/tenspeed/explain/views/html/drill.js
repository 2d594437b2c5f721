// The drill-down, whose branches are made when they are first opened.

const root = { first: 0, last: Infinity, inner: [] };
const around = [root];
for (const span of data.spans)
  around[span.depth].inner.push((around[span.depth + 1] = { ...span, inner: [] }));
const summed = (span) => opsIn(span).filter((op) => !beside.has(op.id));

/** A span's own spans, in order, then its other ops by name, the costliest first. */
function branches(span) {
  const between = [{ last: span.first - 1 }, ...span.inner].map(({ last }, n) => ({
    first: last + 1,
    last: (span.inner[n]?.first ?? span.last + 1) - 1,
  }));
  const calls = (members) =>
    members.toSorted((a, b) => b[TIME] - a[TIME] || b.host_ns - a.host_ns).map((op) => ({ op }));
  const named = (members) => [
    dot(members[0]),
    nameOf(members[0]),
    members[0].category == "Host" && make("span", { class: "muted" }, ` ${timeOf(asOne(members))}`),
  ];
  const groups = groupsOf(between.flatMap(summed), (op) => op.name).map((members) => ({
    time: sum(members),
    ...(members.length > 1
      ? { label: named(members), members, open: () => calls(members) }
      : { op: members[0] }),
  }));
  const spans = span.inner.map((one) => ({
    label: make("b", {}, one.name),
    members: summed(one),
    key: one.key,
    open: () => branches(one),
  }));
  return [...spans.filter((one) => one.members.length), ...groups.sort((a, b) => b.time - a.time)];
}

function grow(parent, nodes, depth) {
  paged(parent, nodes, ({ op, members = [op], label, open, key }) => {
    const time = sum(members),
      floor = rate(members, "floor_percent");
    const parts = groupsOf(members, (one) => one.category)
      .map((ones) => [ones[0].category, sum(ones)])
      .sort();
    label ??= [
      dot(op),
      link(op, `ID ${op.id} ${nameOf(op)}`),
      make("span", { class: "muted" }, ` ${op.category == "Host" ? timeOf(op) : shapeOf(op)}`),
    ];
    const cells = [
      label,
      key
        ? make("a", { href: `#${key}`, title: "Choose these ops" }, whole(members.length))
        : whole(members.length),
      formatTime(time),
      shareOf(time),
      data.measured ? percent(floor) : "",
    ];
    const line = make(
      open ? "summary" : "div",
      { class: "line", style: `--depth: ${depth + (open ? 0 : 0.9)}` },
      cells.map((cell) => make("span", {}, cell)),
      bar(parts, data.total_ns),
    );
    if (!open) return line;
    const ontoggle = ({ target }) => target.children.length == 1 && grow(target, open(), depth + 1);
    return make("details", { ontoggle, open: nodes.length == 1 }, line);
  });
}

views.push({ start: () => grow($("#tree"), branches(root), 0) });
