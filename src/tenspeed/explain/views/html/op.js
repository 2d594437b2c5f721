// One op's details, and the links that lead to them.

const dialog = $("dialog");

function showOp(op) {
  const [details, group, rows] = [data.details[op.distinct], distinct[op.distinct], rowsOf(op)];
  const pairs = (list) =>
    list?.length &&
    make(
      "dl",
      {},
      list
        .filter(([, v]) => v != null)
        .map(([k, v]) => [make("dt", {}, k), make("dd", {}, typeof v == "object" ? v : `${v}`)]),
    );
  const list = (items) =>
    items?.length &&
    make(
      "ul",
      {},
      items.map((item) => make("li", {}, item)),
    );
  const part = (title, content) => content && [make("h3", {}, title), content];
  const button = (text, onclick, possible = true) =>
    make("button", { onclick, disabled: !possible }, text);
  const neighbour = (text, other, n) =>
    button(text, () => (showOp(other), dialog.querySelectorAll("button")[n].focus()), other);
  const slowest = rows.reduce((a, b) => (rowTime[b] > rowTime[a] ? b : a), rows[0]);
  const locate = () => {
    dialog.close();
    point(slowest, 12 * rowTime[slowest]);
    $("#timeline").scrollIntoView();
    canvas.focus();
  };
  const cores = `${op.cores ?? "unknown"}${details?.available_cores ? ` of ${details.available_cores}` : ""}`;
  const repeats =
    group?.count > 1 ? `${whole(group.count)}, with ${formatTime(group[TIME])} in all` : null;
  const planned = [
    ["Estimate", `${estimate(op.estimate_ns)}. ${$("#error")?.textContent}`],
    ["Floor", op.floor_ns == null ? `unknown: ${op.floor_unknown}` : duration(op.floor_ns)],
    ["Cores", cores],
    ["Fidelity", group?.fidelity],
    ["Calls like it", repeats],
  ];
  const place = data.places[op.place];
  const makers = op.reads?.map((id) => {
    const maker = byId.get(id);
    return maker ? [link(maker, `ID ${id} ${nameOf(maker)}`), ` ${maker.source ?? ""}`] : `ID ${id}`;
  });
  const figures =
    op.category == "Host"
      ? [["Time", timeOf(op)]]
      : [
          ["Kernel", op.kernel_ns == null ? "unknown" : duration(op.kernel_ns)],
          ["Gap before", op.gap_ns == null ? "unknown" : duration(op.gap_ns)],
          [
            "Floor",
            op.floor_ns == null
              ? `unknown: ${op.floor_unknown}`
              : op.beats_floor
                ? `${duration(op.floor_ns)}, which it beats, so that is wrong`
                : duration(op.floor_ns),
          ],
          ["Efficiency", op.floor_percent == null ? null : percent(op.floor_percent)],
          ["A tuned op", details?.tuned_ns ? `about ${duration(details.tuned_ns)}` : null],
          [
            "FLOP rate",
            op.flops_percent == null
              ? null
              : `${percent(op.flops_percent)} of the peak of the cores used`,
          ],
          ["DRAM rate", op.dram_percent == null ? null : `${percent(op.dram_percent)} of peak`],
          ["Bound", op.bound],
          ["Cores", cores],
          ["Fidelity", group?.fidelity],
          ["Calls like it", repeats],
        ];
  const within = data.spans.filter((span) => span.first <= op.position && op.position <= span.last);
  const tensors = details?.tensors.map(([name, sizes, padded, ...rest]) => [
    name,
    sizes.join("x") || UNKNOWN,
    `${padded}` == `${sizes}` ? "" : padded.join("x"),
    ...rest,
  ]);
  const line = (tag) => (cells) =>
    make(
      "tr",
      {},
      cells.map((cell) => make(tag, {}, cell)),
    );
  dialog.replaceChildren(
    make(
      "div",
      {},
      make(
        "div",
        { class: "tools" },
        neighbour("← Previous", ops[op.index - 1], 0),
        neighbour("Next →", ops[op.index + 1], 1),
        data.measured && button("Show on the timeline", locate, rows.length),
        fill(
          button("Close", () => dialog.close()),
          { autofocus: "" },
          [],
        ),
      ),
      make("h2", { id: "op-title" }, dot(op), `ID ${op.id}: ${op.name} ${op.shape ?? ""}`),
      op.shapes_doubtful &&
        make(
          "p",
          { class: "warning" },
          "Its shapes may be an earlier call's: profile with --no-op-info-cache.",
        ),
      pairs([
        ...(data.measured ? figures : planned),
        ["L1 in use", op.l1_bytes == null ? null : `${size(op.l1_bytes)} on the fullest core`],
        ["Within", within.map((span) => span.name).join(" / ") || null],
        ["LOC", op.loc],
      ]),
      part(
        `Source: ${place?.call}, called from`,
        list(
          place?.frames.map(([label, name, text]) => [`${label} in ${name}`, make("code", {}, text)]),
        ),
      ),
      part("Reads the result of", list(makers)),
      part(
        "Findings that it is part of",
        list(
          findings.flatMap((ids, n) =>
            ids.has(op.id)
              ? [
                  make(
                    "a",
                    { href: `#finding-${n + 1}` },
                    $(`#finding-${n + 1} .title`).textContent,
                  ),
                ]
              : [],
          ),
        ),
      ),
      part(
        "Tensors",
        tensors?.length &&
          make(
            "div",
            { class: "scroll" },
            make(
              "table",
              {},
              line("th")(["Tensor", "Shape", "Padded", "Type", "Layout", "Memory"]),
              tensors.map(line("td")),
            ),
          ),
      ),
      part("How the floor was reached", list(details?.steps)),
      part(
        "On each chip",
        rows.length > 1 &&
          pairs(
            rows.map((row) => [
              `Chip ${rowChip[row]}`,
              [bar([[op.category, rowTime[row]]], rowTime[slowest]), duration(rowTime[row])],
            ]),
          ),
      ),
      part("Configuration", pairs(details?.config)),
      part("Attributes", pairs(details?.attributes)),
      make(
        "p",
        { class: "legend" },
        `${details ? "Every column of its row" : "More"}: tenspeed op TRACE ${op.id}`,
      ),
    ),
  );
  if (!dialog.open) dialog.showModal();
  history.replaceState(null, "", `#op-${op.id}`);
}

/** Go where `#op-12` or `#finding-3` points, and say whether it was one of those. */
function follow(hash) {
  const [, kind, number] = /^#(op|finding)-(\d+)$/.exec(hash) ?? [];
  const target = kind == "op" ? byId.get(+number) : kind && $(hash);
  if (target && kind == "op") showOp(target);
  else if (target) {
    dialog.close();
    target.open = true;
    target.querySelector("summary").focus();
  }
  return Boolean(target);
}
dialog.onclick = (event) => event.target == dialog && dialog.close();
dialog.onclose = () => dialog.open || history.replaceState(null, "", location.href.split("#")[0]);
onhashchange = () => follow(location.hash);
document.onclick = (event) => {
  if (!event.ctrlKey && !event.metaKey && follow(event.target.closest("a")?.getAttribute("href")))
    event.preventDefault();
};
