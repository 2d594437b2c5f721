// The drill-down, whose branches are made when they are first opened.

const root = { first: 0, last: Infinity, inner: [] };
const around = [root];
for (const span of data.spans)
  around[span.depth].inner.push((around[span.depth + 1] = { ...span, inner: [] }));
const beside = new Set(data.beside); // the prefetcher has no share of kernel time
const opsIn = (span) =>
  ops.slice(indexAt(span.first), indexAt(span.last + 1)).filter((op) => !beside.has(op.id));

const total = sum(opsIn(root));

/** A span's own spans, in order, then its other ops by name, the costliest first. */
function branches(span) {
  const between = [{ last: span.first - 1 }, ...span.inner].map(({ last }, n) => ({
    first: last + 1,
    last: (span.inner[n]?.first ?? span.last + 1) - 1,
  }));
  const calls = (members) =>
    members.toSorted((a, b) => b[TIME] - a[TIME]).map((op) => ({ op }));
  const groups = groupsOf(between.flatMap(opsIn), (op) => op.name).map((members) => ({
    time: sum(members),
    ...(members.length > 1
      ? { label: [dot(members[0]), nameOf(members[0])], members, open: () => calls(members) }
      : { op: members[0] }),
  }));
  const spans = span.inner.map((one) => ({
    label: make("b", {}, one.name),
    members: opsIn(one),
    open: () => branches(one),
  }));
  return [...spans.filter((one) => one.members.length), ...groups.sort((a, b) => b.time - a.time)];
}

function grow(parent, nodes, depth) {
  paged(parent, nodes, ({ op, members = [op], label, open }) => {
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
      whole(members.length),
      formatTime(time),
      percent(time == null || !total ? null : (100 * time) / total),
      data.measured ? percent(floor) : "",
    ];
    const line = make(
      open ? "summary" : "div",
      { class: "line", style: `--depth: ${depth + (open ? 0 : 0.9)}` },
      cells.map((cell) => make("span", {}, cell)),
      bar(parts, total),
    );
    if (!open) return line;
    const ontoggle = ({ target }) => target.children.length == 1 && grow(target, open(), depth + 1);
    return make("details", { ontoggle, open: nodes.length == 1 }, line);
  });
}
