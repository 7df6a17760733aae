// A connection whose sockets, timers and clock are in a test's hands.
import { Connection } from "./connection.mjs";

export const json = { encode: JSON.stringify, decode: JSON.parse };

/** Resolves once the promises that can settle have done so. */
const settled = () => new Promise(setImmediate);

class FakeSocket extends EventTarget {
  closed = false;
  #sent = [];

  send(frame) {
    const [header, body] = frame.split("\n");
    this.#sent.push({ ...JSON.parse(header), ...(body && { body: JSON.parse(body) }) });
  }

  close() {
    this.closed = true;
  }

  /** Returns the frames that the client has sent since the last time. */
  take() {
    return this.#sent.splice(0);
  }

  emit(type, fields) {
    this.dispatchEvent(Object.assign(new Event(type), fields));
  }

  say(header, body) {
    this.emit("message", { data: JSON.stringify(header) + (body === undefined ? "" : `\n${body}`) });
  }

  ready(terms) {
    this.say({ type: "ready", user: "ann", expiresInMs: 900_000, maxBytes: 1000, maxCalls: 4, ...terms });
  }

  drop(code = 1006, reason = "") {
    this.emit("close", { code, reason });
  }
}

export class Rig {
  sockets = [];
  statuses = [];
  errors = [];
  /** What each call of token was told. */
  asked = [];
  token = () => "token";
  /** How long the device has slept, which moves the clock but no timer. */
  slept = 0;
  #timers;

  constructor(t, options = {}) {
    const rig = this;
    this.#timers = t.mock.timers;
    this.#timers.enable({ apis: ["setTimeout", "Date"] });
    const now = Date.now;
    Date.now = () => now() + this.slept; // This Date is the mock's, and goes with it.
    this.connection = new Connection({
      url: "https://shop.test/socket",
      token: (refused) => {
        this.asked.push(refused);
        return this.token();
      },
      onStatus: (status) => this.statuses.push(status),
      onError: (error) => this.errors.push(error),
      WebSocket: class extends FakeSocket {
        constructor(url) {
          super();
          rig.sockets.push(Object.assign(this, { url }));
        }
      },
      ...options,
    });
    this.endpoint = this.connection.endpoint("Shop.place", json, json);
  }

  async pass(ms) {
    this.#timers.tick(ms);
    await settled();
  }

  /** Lets time pass until the client makes a socket, and opens that. */
  async next() {
    const count = this.sockets.length;
    for (let waited = 0; this.sockets.length === count; waited += 50) {
      if (waited > 10_000) throw new Error("The client makes no socket.");
      await this.pass(50);
    }
    const socket = this.sockets.at(-1);
    socket.emit("open");
    return socket;
  }

  /** Is like next, and also accepts the token. */
  async accept(terms) {
    const socket = await this.next();
    socket.take();
    socket.ready(terms);
    return socket;
  }

  /** Returns an open subscription's id, and the list of what its listener hears. */
  async listen(socket, listener) {
    const heard = [];
    const opened = this.connection.topic("Shop.news", json).subscribe({
      onEvent: (event) => heard.push(event),
      onGap: () => heard.push("gap"),
      ...listener,
    });
    const [{ id }] = socket.take();
    socket.say({ type: "subscribed", id, cursor: "c0" });
    await opened;
    return { id, heard };
  }
}
