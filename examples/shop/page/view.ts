import type { MatsError, Order, ProductList, Receipt, ConnectionStatus } from "./gen/index.js";

const find = (selector: string) => document.querySelector<HTMLElement>(selector)!;
const form = document.forms[0]!;
const button = form.querySelector("button")!;
const chosen = (name: string) => String(new FormData(form).get(name) ?? "");
const price = (cents: number) => (cents / 100).toLocaleString("en", { style: "currency", currency: "EUR" });
const short = (id: string) => id.slice(0, 8);

// All text goes in through textContent, so none of it can become markup.
function element(tag: string, className: string, text = "", ...children: Node[]): HTMLElement {
  const e = Object.assign(document.createElement(tag), { className, textContent: text });
  e.append(...children);
  return e;
}

export function start(customer: string, place: (product: string, card: string) => Promise<void>): void {
  for (const link of document.querySelectorAll("a")) link.ariaCurrent = String(link.textContent === customer);
  form.onsubmit = (event) => {
    event.preventDefault();
    button.disabled = true;
    find("#answer").replaceChildren();
    void place(chosen("product"), chosen("card")).finally(() => (button.disabled = false));
  };
}

export function showStatus(status: ConnectionStatus): void {
  Object.assign(find("#status"), { className: status, textContent: status === "open" ? "connected" : status });
}

export function showProducts({ products }: ProductList): void {
  const before = chosen("product");
  const choices = (products ?? []).map(({ name, cents, stock }, i) => {
    const input = Object.assign(document.createElement("input"), { type: "radio", name: "product", value: name });
    input.checked = before ? name === before : i === 0;
    return element("label", "", "", input, element("b", "", name), element("span", "", price(cents)), element("small", "", `${stock} left`));
  });
  find("#products").replaceChildren(...choices);
  if (!before) button.disabled = false;
}

export function showReceipt({ order, cents }: Receipt): void {
  find("#answer").replaceChildren(element("span", "receipt", `Order ${short(order)} is paid: ${price(cents)}.`));
}

export function showFailure({ code, message, uncertain }: MatsError): void {
  const text = uncertain ? `${message} The request may have taken effect all the same.` : message;
  find("#answer").replaceChildren(element("span", "failure", "", element("code", "", code), element("span", "", text)));
}

const orders = new Map<string, Order>();

export function showOrder(order: Order): void {
  // A list that was loaded may be older than an event that came meanwhile.
  if ((orders.get(order.id)?.steps?.length ?? 0) > (order.steps?.length ?? 0)) return;
  orders.set(order.id, order);
  const newestFirst = [...orders.values()].sort((a, b) => Date.parse(b.placed) - Date.parse(a.placed));
  find("#orders").replaceChildren(...newestFirst.map(({ id, product, steps }) => {
    const trail = (steps ?? []).map((step) => element("li", step, step));
    return element("li", "", "", element("b", "", product), element("code", "", short(id)), element("ol", "steps", "", ...trail));
  }));
}

export function showProgress(order: Order): void {
  showOrder(order);
  find("#events").prepend(element("li", "", `${short(order.id)} ${order.steps?.at(-1)}`));
}
