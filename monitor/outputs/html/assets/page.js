// Draws each chart as it nears the screen, so that a page of many models opens at once.
"use strict";

const CONFIG = { displayModeBar: false, responsive: true, showTips: false };

function theme() {
  const style = getComputedStyle(document.body);
  const [card, ink, soft, rule] = ["card", "ink", "soft", "rule"].map((name) =>
    style.getPropertyValue(`--${name}`).trim(),
  );
  const axis = {
    automargin: true,
    gridcolor: rule,
    ticks: "",
    ticklabelstandoff: 4,
    zeroline: false,
    zerolinecolor: soft,
    title: { font: { size: 12 }, standoff: 8 },
  };
  return {
    data: { heatmap: [{ colorbar: { thickness: 8, outlinewidth: 0 } }] },
    layout: {
      font: { family: style.fontFamily, size: 11, color: soft },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 44, r: 8, t: 32, b: 32 },
      legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.02, yanchor: "bottom" },
      hoverlabel: { bgcolor: card, bordercolor: rule, font: { color: ink }, namelength: -1 },
      xaxis: axis,
      yaxis: axis,
    },
  };
}

function draw(chart) {
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  // A constant uirevision keeps the reader's zoom and hidden lines when the figures are renewed.
  return Plotly.react(chart, data, { ...layout, template: theme(), uirevision: 1 }, CONFIG);
}

const nearby = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
  { rootMargin: "300px" },
);

function watch() {
  nearby.disconnect();
  document.querySelectorAll(".chart").forEach((chart) => nearby.observe(chart));
}

// Swaps in a newer report, keeping the charts that are drawn and the tables that are open.
function show(main) {
  const old = document.querySelector("main");
  const position = [scrollX, scrollY];
  for (const kept of old.querySelectorAll(".js-plotly-plot, details[open]")) {
    const twin = main.querySelector(`#${kept.id}`);
    if (kept.matches("details")) twin?.setAttribute("open", "");
    else if (twin) twin.replaceWith(kept);
    else Plotly.purge(kept);
  }
  old.replaceWith(main);
  scrollTo(...position);
  watch();
}

async function follow(seconds) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (document.hidden) continue;
    let main = null;
    try {
      const response = await fetch(location.href, {
        cache: "no-store",
        signal: AbortSignal.timeout(60_000),
      });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      main = response.ok ? page.querySelector("main") : null;
    } catch {
      // The notice below says so, and the next round tries again.
    }
    document.getElementById("stale").hidden = Boolean(main);
    if (main) show(document.adoptNode(main));
  }
}

watch();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", watch);
addEventListener("beforeprint", () => document.querySelectorAll(".chart").forEach(draw));
if (document.body.dataset.refresh) follow(Number(document.body.dataset.refresh));
