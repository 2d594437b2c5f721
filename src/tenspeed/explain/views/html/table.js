// The table to sort and search.

const FORMS = { number: whole, duration, percent, estimate, bytes: size };
const sourceOf = ({ source }) =>
  source ? make("span", { title: source }, source.replace(/[^<]*\//g, " ").trim()) : UNKNOWN;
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
let [sortedBy, direction] = [COLUMNS.find((column) => column.name == TIME) ?? COLUMNS[0], -1];

/** Calls of one op as one row: times are summed, and rates weighted by time. */
function asOne(calls) {
  if (calls.length == 1) return calls[0];
  const own = { count: calls.length, bound: distinct[calls[0].distinct]?.bound };
  for (const { name, combine } of data.table_fields) {
    if (combine == "sum") own[name] = sum(calls, (op) => op[name]);
    if (combine == "by_time") own[name] = rate(calls, name);
  }
  own.l1_bytes = calls.reduce((most, op) => (op.l1_bytes > most ? op.l1_bytes : most), null);
  return Object.setPrototypeOf(own, calls[0]);
}

function tabulate() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const only = findings[$("#only").value];
  const matches = (op) => {
    const text = [op.name, op.category, op.shape, op.bound, op.region, op.loc, op.source]
      .join(" ")
      .toLowerCase();
    return words.every((word) => text.includes(word) || word == `${op.id}`);
  };
  let rows = ops.filter((op) => (!only || only.has(op.id)) && (!words.length || matches(op)));
  const calls = rows.length,
    grouped = $("#grouped").checked;
  if (grouped) rows = groupsOf(rows, (op) => (op.source ? `${op.distinct} ${op.source}` : (op.distinct ?? -op.id))).map(asOne);
  // What is unknown comes last, either way.
  rows = rows
    .map((op) => ({ op, key: sortedBy.value(op) }))
    .sort(({ key: a }, { key: b }) => (a == null) - (b == null) || direction * ((a > b) - (a < b)))
    .map(({ op }) => op);
  $("#matches").textContent =
    `${whole(calls)} of ${whole(ops.length)} ops${grouped ? `, ${whole(rows.length)} distinct` : ""}`;
  for (const column of COLUMNS)
    column.head.ariaSort = column != sortedBy ? null : direction > 0 ? "ascending" : "descending";
  const cell = (op, { value, cell, text, format = known(String) }) =>
    make("td", { class: text ? "text" : false }, cell ? cell(op) : format(value(op)));
  $("#ops tbody").replaceChildren();
  paged(
    $("#ops tbody"),
    rows,
    (op) =>
      make(
        "tr",
        {},
        COLUMNS.map((column) => cell(op, column)),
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
$("#search").oninput = $("#grouped").onchange = $("#only").onchange = tabulate;
