// A worker that runs Graphviz, so that a large graph never freezes the page.
importScripts("viz.js");

const width = (svg) => parseFloat(svg.match(/<svg width="(\d+)/)[1]);

onmessage = async ({ data: dot }) => {
  try {
    const viz = await Viz.instance(); // a fresh one gives back all the memory of the last
    const render = (text, rankdir) => viz.renderString(text, { format: "svg", graphAttributes: { rankdir } });
    // A long flow reads best downwards, and a wide fan sideways with its labels centred.
    const down = render(dot, "TB");
    const across = width(down) > 1150 ? render(dot.replaceAll("\\l", "\\n"), "LR") : down;
    postMessage({ svg: width(across) < width(down) ? across : down });
  } catch (error) {
    postMessage({ error: String(error) });
  }
};
