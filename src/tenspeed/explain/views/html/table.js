// The table to sort and search.

const FORMS = { number: whole, duration, percent, estimate, bytes: size };
const sourceOf = ({ source, place }) =>
  source ? lineLink(data.places[place].lines[0], source.replace(/[^<]*\//g, " ").trim()) : UNKNOWN;
const variantOf = (op) =>
  data.variants[op.distinct] ? make("div", { class: "variant" }, data.variants[op.distinct]) : "";
const COLUMNS = [
  { title: "ID", value: (op) => op.id, cell: (op) => link(op, `${op.id}`), rising: true },
  { title: "Op", value: nameOf, cell: (op) => [dot(op), nameOf(op)], text: true },
  { title: "Shape", value: shapeOf, cell: (op) => [shapeOf(op), variantOf(op)], text: true },
  { title: "Calls", value: (op) => op.count ?? 1, format: whole },
  ...data.table_fields.map(({ name, title, form }) => ({
    name,
    title,
    value: (op) => op[name],
    format: FORMS[form],
    text: form == "text",
    cell: { [TIME]: timeOf, source: sourceOf }[name],
  })),
];
// A phone has room for four columns, and the time must be one of them.
if (narrow.matches) COLUMNS.splice(4, 0, ...COLUMNS.splice(2, 1));
const columnOf = (name) => COLUMNS.find((column) => column.name == name) ?? COLUMNS[0];
let [sortedBy, direction] = [columnOf(TIME), -1];

/** Equal for the calls that make one row. A host op has only its name. */
const repeatKey = (op) =>
  op.source ? `${op.distinct} ${op.source}` : (op.distinct ?? `host ${op.name}`);

/** Calls of one op as one row: times are summed, and rates weighted by time. */
function asOne(calls) {
  if (calls.length == 1) return calls[0];
  const own = { count: calls.length, bound: distinct[calls[0].distinct]?.bound };
  for (const { name, combine } of data.table_fields) {
    if (combine == "sum") own[name] = sum(calls, (op) => op[name]);
    if (combine == "by_time") own[name] = rate(calls, name);
  }
  own.host_ns = sum(calls, (op) => op.host_ns);
  own.l1_bytes = calls.reduce((most, op) => (op.l1_bytes > most ? op.l1_bytes : most), null);
  return Object.setPrototypeOf(own, calls[0]);
}

const holdsCurrent = (row) =>
  Boolean(current && row) && (row.count ? repeatKey(row) == repeatKey(current) : row == current);

function tabulate() {
  const calls = searched(choice?.ops ?? ops, $("#search").value);
  const grouped = $("#grouped").checked;
  let rows = grouped ? groupsOf(calls, repeatKey).map(asOne) : calls;
  // What is unknown comes last, either way.
  rows = rows
    .map((op) => ({ op, key: sortedBy.value(op) }))
    .sort(({ key: a }, { key: b }) => (a == null) - (b == null) || direction * ((a > b) - (a < b)))
    .map(({ op }) => op);
  $("#matches").textContent = [
    `${whole(calls.length)} of ${whole(ops.length)} ops`,
    grouped && `${whole(rows.length)} distinct`,
    calls.length < ops.length && timeAndShare(calls),
  ]
    .filter(Boolean)
    .join(", ");
  for (const column of COLUMNS)
    column.head.ariaSort = column != sortedBy ? null : direction > 0 ? "ascending" : "descending";
  const cell = (op, { value, cell, text, format = known(String) }) =>
    make("td", { class: text ? "text" : false }, cell ? cell(op) : format(value(op)));
  $("#ops tbody").replaceChildren();
  paged(
    $("#ops tbody"),
    rows,
    (op) =>
      Object.assign(
        make(
          "tr",
          { class: holdsCurrent(op) && "current" },
          COLUMNS.map((column) => cell(op, column)),
        ),
        { op },
      ),
    (button) => make("tr", {}, make("td", { colspan: COLUMNS.length, class: "text" }, button)),
  );
}

for (const column of COLUMNS) {
  const onclick = () => {
    [sortedBy, direction] = [
      column,
      column == sortedBy ? -direction : column.text || column.rising ? 1 : -1,
    ];
    tabulate();
  };
  column.head = make(
    "th",
    { class: column.text ? "text" : false, scope: "col" },
    make("button", { onclick }, column.title),
  );
  $("#ops thead tr").append(column.head);
}
$("#search").oninput = $("#grouped").onchange = tabulate;

let orderBeforeWaits = null;
views.push({
  section: "ops",
  // Ops that were chosen for their waits are sorted by them.
  onChoice() {
    if (orderBeforeWaits) [sortedBy, direction] = orderBeforeWaits;
    orderBeforeWaits = choice?.byWait ? [sortedBy, direction] : null;
    if (choice?.byWait) [sortedBy, direction] = [columnOf("gap_ns"), -1];
    tabulate();
  },
  onOp() {
    for (const row of all("#ops tbody tr")) row.classList.toggle("current", holdsCurrent(row.op));
  },
  reveal() {
    if (!choice) return;
    [$("#grouped").checked, $("#search").value] = [false, ""];
    tabulate();
  },
});
