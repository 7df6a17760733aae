import { Connection, MatsError, ShopClient } from "./gen/index.js";
import * as view from "./view.js";

const customer = new URLSearchParams(location.search).get("customer") || "customer-1";

// The connection asks for a token when it opens, and again before that one expires.
async function token(): Promise<string> {
  const response = await fetch("/demo/sign-in", { method: "POST", body: new URLSearchParams({ customer }) });
  if (!response.ok) throw new Error(`signing in: ${response.statusText}`);
  return response.text();
}

const shop = new ShopClient(new Connection({ url: "/socket", token, onStatus: view.showStatus }));

async function place(product: string, card: string): Promise<void> {
  try {
    // However often the socket drops meanwhile, this is one order, and its answer comes.
    view.showReceipt(await shop.place.call({ product, card }));
  } catch (error) {
    if (!(error instanceof MatsError)) throw error;
    view.showFailure(error);
  }
  loadProducts();
}

function loadProducts(): void {
  shop.products.call({}).then(view.showProducts, view.showFailure);
}

function loadOrders(): void {
  shop.orders.call({}).then((list) => list.orders?.forEach(view.showOrder), view.showFailure);
}

view.start(customer, place);
// Subscribing comes before loading, so that no step falls between the two.
await shop.progress.subscribe({ onEvent: view.showProgress, onGap: loadOrders });
loadOrders();
loadProducts();
