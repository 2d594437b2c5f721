// The grid as CSV, with every row and not only those drawn so far.

function field(value) {
  if (typeof value == "number") return isNaN(value) ? "" : +value.toPrecision(7);
  // A spreadsheet runs text that starts like a formula, even in quotes.
  const text = /^(\s*[=+\-@]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function csv({ tracks, tests }, dates) {
  const titles = dates.map((date) => `${date} (${commitsOn(tracks, date).map(short).join(" ")})`);
  const line = (series) => {
    const [unit, size] = unitFor(0, series.unit); // ns, unless a unit is chosen
    const cells = dates.map((date) => {
      const { run, value } = cellOn(series, date);
      const reason = series.failure(run);
      return reason == undefined ? value / size : failedText(reason);
    });
    return [series.test, series.categories[0], series.track.label, series.metric, unit, ...cells];
  };
  const lines = [
    ["Operation", "Category", "Config", "Metric", "Unit", ...titles],
    ...tests.flatMap((test) => test.rows).map(line),
  ];
  return lines.map((cells) => `${cells.map(field).join(",")}\r\n`).join("");
}

function exportButtons(found) {
  const every = datesOf(found.tracks);
  const choices = { "This view": found.dates, "Newest date": every.slice(-1), "All dates": every };
  const buttons = Object.entries(choices).map(([text, dates]) => {
    const onclick = () => {
      // Without the byte order mark, Excel misreads µs.
      const href = URL.createObjectURL(
        new Blob(["\ufeff", csv(found, dates)], { type: "text/csv" }),
      );
      make("a", { href, download: `tenspeed-${dates.at(-1)}.csv` }).click();
      URL.revokeObjectURL(href);
    };
    return [" ", make("button", { onclick }, text)];
  });
  return make("span", { id: "export" }, "CSV", buttons);
}
