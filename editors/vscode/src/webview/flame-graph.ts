// Runs in the flame graph's panel: lays the SVG's frames out as buttons, so that they fit any width and take the focus.
declare function acquireVsCodeApi(): { postMessage(message: "ready" | number): void };

interface Frame {
  button: HTMLButtonElement;
  /** As fractions of the whole graph's width. */
  left: number;
  width: number;
}

const ROW_HEIGHT = 20;
/** The SVG rounds its coordinates. */
const TOLERANCE = 1e-5;

const editor = acquireVsCodeApi();
const graph = document.querySelector("main") as HTMLElement;
const search = document.querySelector("input") as HTMLInputElement;
const legend = document.querySelector("strong") as HTMLElement;
let frames: Frame[] = [];

function zoom(to: Omit<Frame, "button"> = { left: 0, width: 1 }): void {
  for (const { button, left, width } of frames) {
    const start = Math.max(left, to.left);
    const end = Math.min(left + width, to.left + to.width);
    button.hidden = end - start < TOLERANCE;
    button.style.left = `${((start - to.left) / to.width) * 100}%`;
    button.style.width = `${((end - start) / to.width) * 100}%`;
  }
}

function highlightMatches(): void {
  const wanted = search.value.toLowerCase();
  for (const { button } of frames) {
    button.classList.toggle("dimmed", !button.textContent?.toLowerCase().includes(wanted));
  }
}

function draw(svg: string): void {
  const image = new DOMParser().parseFromString(svg, "image/svg+xml");
  legend.textContent = image.getElementById("subtitle")?.textContent ?? "";
  const elements = [...image.querySelectorAll("[data-frame]")];
  const attribute = (element: Element, name: string) => element.querySelector("rect")?.getAttribute(name) ?? "";
  const measure = (element: Element, name: string) => Number.parseFloat(attribute(element, name));
  // The root goes on top, where a panel starts.
  const rows = [...new Set(elements.map((element) => measure(element, "y")))].sort((a, b) => b - a);
  frames = elements.map((element) => {
    const button = document.createElement("button");
    const frame = { button, left: measure(element, "x") / 100, width: measure(element, "width") / 100 };
    button.title = element.querySelector("title")?.textContent ?? "";
    button.textContent = button.title.replace(/ \([^()]*\)$/, "");
    button.style.top = `${rows.indexOf(measure(element, "y")) * ROW_HEIGHT}px`;
    button.style.backgroundColor = attribute(element, "fill");
    button.addEventListener("click", (event) =>
      event.shiftKey ? zoom(frame) : editor.postMessage(Number(element.getAttribute("data-frame"))),
    );
    button.addEventListener("contextmenu", (event) => {
      event.preventDefault();
      zoom(frame);
    });
    return frame;
  });
  graph.replaceChildren();
  for (const { button } of frames) {
    graph.append(button);
  }
  graph.style.height = `${rows.length * ROW_HEIGHT}px`;
  zoom();
  highlightMatches();
}

search.addEventListener("input", highlightMatches);
window.addEventListener("keydown", (event) => event.key === "Escape" && zoom());
window.addEventListener("message", (event: MessageEvent<string>) => draw(event.data));
editor.postMessage("ready");
