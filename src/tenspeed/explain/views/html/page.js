// What joins the views, and their first drawing.

for (const button of document.querySelectorAll("[data-choose]")) {
  button.onclick = () => {
    const select = $(`#${button.dataset.choose}`);
    if (select.id == "only") [$("#grouped").checked, $("#search").value] = [false, ""];
    select.value = button.value;
    select.onchange();
    select.closest("section").scrollIntoView();
    select.focus();
  };
}
for (const evidence of document.querySelectorAll("#findings summary + p")) {
  const pieces = evidence.textContent.split(/(?<=\bIDs? )(\d+)/);
  evidence.replaceChildren(
    ...pieces.map((text, n) => (n % 2 && byId.has(+text) ? link(byId.get(+text), text) : text)),
  );
}
const dark = matchMedia("(prefers-color-scheme: dark)");
const redraw = () => data.measured && draw();
dark.onchange = onresize = redraw;
$("#theme").onclick = () => {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme == "dark" : dark.matches)
    ? "light"
    : "dark";
  redraw();
};

grow($("#tree"), branches(root), 0);
if (data.measured) plots();
tabulate();
if (data.measured) layOut();
follow(location.hash);
document.body.ariaBusy = "false";
