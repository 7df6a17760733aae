// A worker that runs Graphviz, so that a large graph never freezes the page.
importScripts("viz.js");

onmessage = async ({ data: dot }) => {
  try {
    // A fresh instance each time gives back all the memory of the last.
    postMessage({ svg: (await Viz.instance()).renderString(dot, { format: "svg" }) });
  } catch (error) {
    postMessage({ error: String(error) });
  }
};
