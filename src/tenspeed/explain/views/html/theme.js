// Light or dark: the system's, until the button says otherwise. The dashboard keeps the same key.

const THEME_KEY = "tenspeed-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const rootStyle = document.documentElement.style;
// A browser may refuse storage to a local file. The theme then lasts as long as the tab.
try {
  rootStyle.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
} catch {}

systemIsDark.onchange = () => dispatchEvent(new Event("theme"));
document.querySelector("#theme").onclick = () => {
  const wasDark = rootStyle.colorScheme ? rootStyle.colorScheme == "dark" : systemIsDark.matches;
  rootStyle.colorScheme = wasDark ? "light" : "dark";
  try {
    localStorage.setItem(THEME_KEY, rootStyle.colorScheme);
  } catch {}
  dispatchEvent(new Event("theme"));
};
