// The first drawing, of what the address asks for.

for (const text of all(".prose")) text.replaceChildren(...prose(text.textContent));
for (const view of views) (view.start?.(), view.onChoice?.());
apply(parseAddress(location.hash));
if (!dialog.open) revealChoice();
document.body.ariaBusy = "false";
