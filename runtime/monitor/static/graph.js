// Draws the traffic. Graphviz sees only placeholders, and only when the shape has
// changed. Names and counts are then written over them as plain text.
"use strict";

{
  const graph = document.getElementById("graph"), worker = new Worker("layout.js");
  let drawn = "", drawing = null; // the DOT on show, and that with the worker

  function write(marks) {
    for (const [id, mark] of Object.entries(marks)) {
      const element = graph.querySelector("#" + id);
      if (!element) continue; // Graphviz has given up on it
      const link = element.querySelector("a");
      element.setAttribute("class", `${element.classList[0]} ${mark.class}`);
      element.querySelector("title").textContent = mark.title;
      element.querySelectorAll("text").forEach((text, i) => (text.textContent = mark.lines[i]));
      if (link) {
        for (const name of link.getAttributeNames()) link.removeAttribute(name);
        link.setAttribute("href", mark.link);
      }
    }
  }

  function update() {
    const { dot, marks } = JSON.parse(document.getElementById("drawing").dataset.json);
    graph.hidden = !dot || !drawn;
    if (dot && dot === drawn) write(marks);
    else if (dot && !drawing) worker.postMessage((drawing = { dot, marks }).dot);
  }

  function parse(text) {
    const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    // A point becomes a pixel, so that the text is as large as the page's.
    for (const size of ["width", "height"]) svg.setAttribute(size, parseFloat(svg.getAttribute(size)));
    svg.querySelector(".graph > title")?.remove();
    return svg;
  }

  const apology = (why) => `The graph cannot be laid out: ${why}. The table has the same figures.`;

  worker.onerror = (event) => {
    graph.replaceChildren(apology(event.message ?? "Graphviz did not load"));
    graph.hidden = false;
    document.removeEventListener("refreshed", update);
  };
  worker.onmessage = ({ data }) => {
    graph.replaceChildren(data.error ? apology(data.error) : parse(data.svg));
    write(drawing.marks);
    [drawn, drawing] = [drawing.dot, null];
    update();
  };
  document.addEventListener("refreshed", update);
  update();
}
