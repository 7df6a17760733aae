// A connection to the bridge of a Go service (package runtime/socket). It reconnects by itself,
// sends again what was not answered, and renews its token.

/** Turns a value into JSON text and back. Both throw an error that names the field at fault. */
export interface Codec<T> {
  encode(value: T): string;
  decode(text: string): T;
}

/** A failure of a flow, a refusal by the server, or the end of the wait for either. */
export class MatsError extends Error {
  /**
   * The code of the flow's failure, or one of: "forbidden", "invalid", "not_exposed", "limit",
   * "internal", "unauthenticated", "no_answer" and "closed".
   */
  readonly code: string;
  /** The outcome is not known: the request may have taken effect, or may yet do so. */
  readonly uncertain: boolean;

  constructor(code: string, message: string, uncertain = false) {
    super(message || code);
    this.name = "MatsError";
    this.code = code;
    this.uncertain = uncertain;
  }
}

/** "unauthenticated" means that two tokens in a row were refused. The connection keeps trying. */
export type ConnectionStatus = "connecting" | "open" | "unauthenticated" | "closed";

export interface CallOptions {
  /** Ends the wait, with the signal's reason. A flow that has started goes on. */
  signal?: AbortSignal | undefined;
  /** How long to wait, reconnects included. The default is 150 seconds, and the most an hour. */
  timeoutMs?: number | undefined;
}

export interface Endpoint<Req, Rep> {
  /** Starts a flow, once, and waits for its reply. A failure rejects with a MatsError. */
  call(request: Req, options?: CallOptions): Promise<Rep>;
}

export interface Terminator<Req> {
  /** Starts a flow, once, and waits only until it has started. */
  send(request: Req, options?: CallOptions): Promise<void>;
}

export interface Listener<Event> {
  /** Gets each event once, in order, also those that came while the socket was down. */
  onEvent(event: Event): void;
  /** Says that events were missed, so whatever they keep up to date should be fetched again. */
  onGap(): void;
  /** Ends the subscription. */
  signal?: AbortSignal | undefined;
}

export interface Topic<Event> {
  /** Resolves once no later event can be missed unnoticed. Fetch the present state after that. */
  subscribe(listener: Listener<Event>): Promise<void>;
}

/** What a connection uses of a WebSocket. Those of browsers, Node.js and the package ws all fit. */
export interface WebSocketLike {
  send(data: string): void;
  close(): void;
  addEventListener(type: "open" | "error", listener: () => void): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  addEventListener(type: "close", listener: (event: { code: number; reason: string }) => void): void;
}

export interface ConnectionOptions {
  /** Where the bridge is served. In a browser, it may be relative to the page. */
  url: string;
  /**
   * Returns the user's token. It is called for each socket, and again before the token expires.
   * `refused` says that the server would not take the last one, so a cached one will not do.
   */
  token(refused: boolean): string | Promise<string>;
  onStatus?: ((status: ConnectionStatus) => void) | undefined;
  /** Gets the errors that no promise is there for. The default is console.error. */
  onError?: ((error: unknown) => void) | undefined;
  /** For Node.js before version 22, which has none of its own: pass that of the package ws. */
  WebSocket?: (new (url: string, protocol: string) => WebSocketLike) | undefined;
}

const PROTOCOL = "matsgen.v1";
const DEFAULT_TIMEOUT = 150_000;
// The server keeps a reply for this long.
const MAX_TIMEOUT = 3_600_000;
// The server sends a frame every 15 seconds at least.
const MAX_SILENCE = 35_000;
const MIN_PAUSE = 100;
const MAX_PAUSE = 10_000;
// The close codes of a refused token, and of the mistakes that a developer should hear of.
const REFUSED = 4401;
const REPORTED = [1008, 1009, 4429];

type Timer = ReturnType<typeof setTimeout>;

/** What the server says when it accepts a token. */
interface Terms {
  user: string;
  expiresInMs: number;
  maxBytes: number;
  maxCalls: number;
}

interface Header extends Terms {
  type: "ready" | "ack" | "reply" | "failure" | "subscribed" | "event" | "beat";
  id?: string;
  cursor?: string;
  gap?: boolean;
  code?: string;
  message?: string;
  uncertain?: boolean;
}

type Send = (frame: string) => void;

/** One WebSocket after another, each with a valid token. */
class Link {
  private readonly options: ConnectionOptions;
  private readonly url: string;
  private readonly WebSocket: NonNullable<ConnectionOptions["WebSocket"]>;
  private readonly owner: LinkOwner;
  /** Stands for the present attempt, so that what an earlier one still reports is ignored. */
  private attempt: { socket?: WebSocketLike; readyAt?: number } = {};
  private failures = 0;
  private refusals = 0;
  /** Either ends an attempt that has fallen silent, or begins the next. */
  private timer: Timer | undefined;
  private renewal: Timer | undefined;

  constructor(options: ConnectionOptions, owner: LinkOwner) {
    const scope = globalThis as { location?: { href: string }; WebSocket?: unknown };
    const WebSocket = options.WebSocket ?? (scope.WebSocket as ConnectionOptions["WebSocket"]);
    if (!WebSocket) throw new Error("There is no WebSocket here. Pass that of the package ws as the option WebSocket.");
    // Outside a page, a relative url gets a scheme that is refused below.
    const url = new URL(options.url, scope.location?.href ?? "file:///").href.replace(/^http/, "ws");
    if (!/^wss?:/.test(url)) throw new Error(`The url ${options.url} must start with http, https, ws or wss.`);
    this.options = options;
    this.url = url;
    this.WebSocket = WebSocket;
    this.owner = owner;
    this.wait(0, () => this.connect());
  }

  close(): void {
    const { socket } = this.attempt;
    this.attempt = {};
    clearTimeout(this.timer);
    clearTimeout(this.renewal);
    socket?.close();
  }

  private wait(ms: number, then: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(then, ms);
  }

  /** Returns a handler that does nothing once the present attempt has ended. */
  private whileCurrent<T = void>(handle: (value: T) => void): (value: T) => void {
    const attempt = this.attempt;
    return (value) => {
      if (this.attempt === attempt) handle(value);
    };
  }

  private connect(): void {
    this.wait(MAX_SILENCE, () => this.retry());
    const open = (auth: string) => {
      const socket = (this.attempt.socket = new this.WebSocket(this.url, PROTOCOL));
      socket.addEventListener("open", this.whileCurrent(() => socket.send(auth)));
      socket.addEventListener("message", this.whileCurrent((event: { data: unknown }) => this.receive(socket, String(event.data))));
      socket.addEventListener("close", this.whileCurrent((event: { code: number; reason: string }) => this.closed(event.code, event.reason)));
      // When Node.js's own WebSocket cannot connect, no close follows the error.
      socket.addEventListener("error", this.whileCurrent(() => this.retry()));
    };
    // The token comes first, since fetching it may take long, or set a cookie.
    this.withToken(open, () => this.retry());
  }

  /** Gives `use` the frame with a token. If either step throws, `recover` runs and the error is reported. */
  private withToken(use: Send, recover: () => void): void {
    Promise.resolve()
      .then(() => this.options.token(this.refusals > 0))
      .then(this.whileCurrent((token: string) => use(JSON.stringify({ type: "auth", token }))))
      .catch(this.whileCurrent((error: unknown) => {
        recover();
        this.owner.error(error);
      }));
  }

  private receive(socket: WebSocketLike, text: string): void {
    this.wait(MAX_SILENCE, () => this.retry());
    const end = text.indexOf("\n");
    const header = JSON.parse(end < 0 ? text : text.slice(0, end)) as Header;
    if (header.type !== "ready") return this.owner.frame(header, end < 0 ? "" : text.slice(end + 1));

    const send: Send = (frame) => socket.send(frame);
    this.refusals = 0;
    // A source that caches may return the same token. It is then asked again as the rest runs down.
    this.renewAfter(Math.min(Math.max(header.expiresInMs * 0.75, 500), 2 ** 31 - 1), send);
    if (this.attempt.readyAt === undefined) {
      this.attempt.readyAt = Date.now();
      this.owner.up(header, send);
    }
  }

  /** A token that cannot be had leaves the socket open, since the last one is still valid. */
  private renewAfter(ms: number, send: Send): void {
    clearTimeout(this.renewal);
    this.renewal = setTimeout(() => this.withToken(send, () => this.renewAfter(MAX_PAUSE, send)), ms);
  }

  private closed(code: number, reason: string): void {
    if (code === REFUSED) this.refusals++;
    this.retry();
    if (REPORTED.includes(code)) this.owner.error(new MatsError("closed", `The server closed the socket: ${reason}`));
  }

  private retry(): void {
    // A socket that fails soon after it opens counts as a failure, or a sick server would get no rest.
    if (Date.now() - (this.attempt.readyAt ?? Infinity) > MAX_PAUSE) this.failures = 0;
    this.close();
    // The pauses differ, so that the clients of a replica that dies do not all come back at once.
    const pause = Math.min(MIN_PAUSE * 2 ** this.failures++, MAX_PAUSE);
    this.wait(pause * (0.5 + Math.random() / 2), () => this.connect());
    this.owner.down(this.refusals > 1);
  }
}

interface LinkOwner {
  up(terms: Terms, send: Send): void;
  down(unauthenticated: boolean): void;
  frame(header: Header, body: string): void;
  error(error: unknown): void;
}

interface PendingCall {
  readonly id: string;
  readonly to: string;
  readonly body: string;
  readonly deadline: number;
  readonly signal: AbortSignal | undefined;
  /** How far the request has got on any socket. */
  progress: "unsent" | "sent" | "acknowledged";
  resolve(body: string): void;
  reject(error: unknown): void;
}

/** The calls that have no answer yet. Each keeps its id, by which the server knows a repeat. */
class Calls {
  /** Oldest first. */
  private readonly byId = new Map<string, PendingCall>();
  /**
   * The present socket has the `active` calls, and `rest` goes on through the others, later ones too.
   * A new iterator for each would have to pass over all that were deleted, which takes quadratic time.
   */
  private socket: { terms: Terms; send: Send; active: Set<PendingCall>; rest: Iterator<PendingCall> } | undefined;

  add(to: string, body: string, options: CallOptions): Promise<string> {
    const { signal, timeoutMs = DEFAULT_TIMEOUT } = options;
    if (!(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT)) throw new RangeError(`timeoutMs must be above 0 and at most ${MAX_TIMEOUT}`);
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const ending = <T>(settle: (value: T) => void) => (value: T) => {
        clearTimeout(timer);
        stopWatching();
        this.byId.delete(call.id);
        this.socket?.active.delete(call);
        settle(value);
      };
      const call: PendingCall = {
        id: newId(), to, body, deadline: Date.now() + timeoutMs, signal, progress: "unsent", resolve: ending(resolve), reject: ending(reject),
      };
      const timer = setTimeout(() => this.giveUp(call, noAnswer(call)), timeoutMs);
      const stopWatching = onAbort(signal, () => this.giveUp(call, signal?.reason));
      this.byId.set(call.id, call);
      this.sendWaiting();
    });
  }

  up(terms: Terms, send: Send): void {
    this.socket = { terms, send, active: new Set(), rest: this.byId.values() };
    this.sendWaiting();
  }

  down(): void {
    this.socket = undefined;
  }

  frame(header: Header, body: string): void {
    const call = this.byId.get(header.id ?? "");
    if (!call) return;
    if (header.type === "ack") call.progress = "acknowledged";
    else if (header.type === "reply") call.resolve(body);
    else if (header.type === "failure") call.reject(failureOf(header));
    this.sendWaiting();
  }

  failAll(code: string, message: string): void {
    for (const call of this.byId.values()) call.reject(errorFor(call, code, message));
  }

  private giveUp(call: PendingCall, error: unknown): void {
    if (this.socket?.active.has(call)) this.socket.send(JSON.stringify({ type: "forget", id: call.id }));
    call.reject(error);
    this.sendWaiting();
  }

  private sendWaiting(): void {
    if (!this.socket) return;
    const { terms, send, active, rest } = this.socket;
    // Counting keeps `rest` from reaching its end, after which it would yield no later call.
    while (active.size < Math.min(this.byId.size, terms.maxCalls)) {
      const call = rest.next().value as PendingCall;
      const { id, to, progress, signal } = call;
      const frame = progress === "acknowledged"
        ? JSON.stringify({ type: "await", id, to })
        : `${JSON.stringify({ type: "call", id, to, again: progress === "sent" })}\n${call.body}`;
      if (signal?.aborted) {
        call.reject(signal.reason); // Its place was freed by another call with the same signal.
      } else if (Date.now() >= call.deadline) {
        call.reject(noAnswer(call)); // Timers stand still while a device sleeps.
      } else if (frame.length * 3 > terms.maxBytes && new TextEncoder().encode(frame).length > terms.maxBytes) {
        call.reject(errorFor(call, "limit", `The request is larger than the server's limit of ${terms.maxBytes} bytes.`));
      } else {
        active.add(call);
        if (progress === "unsent") call.progress = "sent";
        send(frame);
      }
    }
  }
}

interface Subscription {
  readonly id: string;
  readonly to: string;
  readonly codec: Codec<unknown>;
  readonly listener: Listener<unknown>;
  /** Says that the server has accepted it, on any socket. */
  open: boolean;
  /** The place after the last event that has come. If an open one has none, it has a gap to report. */
  cursor: string | undefined;
  resolve(): void;
  end(error: unknown): void;
}

/** The subscriptions, each of which resumes from its cursor on a new socket. */
class Subscriptions {
  private readonly byId = new Map<string, Subscription>();
  private readonly report: (error: unknown) => void;
  private send: Send | undefined;

  constructor(report: (error: unknown) => void) {
    this.report = report;
  }

  add<Event>(to: string, codec: Codec<Event>, listener: Listener<Event>): Promise<void> {
    const { signal } = listener;
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const id = newId();
      const end = (error: unknown) => {
        stopWatching();
        this.byId.delete(id);
        this.send?.(JSON.stringify({ type: "unsubscribe", id }));
        reject(error);
      };
      const stopWatching = onAbort(signal, () => end(signal?.reason));
      const subscription: Subscription = { id, to, codec, listener, open: false, cursor: undefined, resolve, end };
      this.byId.set(id, subscription);
      this.subscribe(subscription);
    });
  }

  up(send: Send): void {
    this.send = send;
    for (const subscription of this.byId.values()) this.subscribe(subscription);
  }

  down(): void {
    this.send = undefined;
  }

  frame(header: Header, body: string): void {
    const subscription = this.byId.get(header.id ?? "");
    if (!subscription) return;
    const { open, cursor, listener } = subscription;
    // One that has been open stays, and is tried again on the next socket.
    if (header.type === "failure") return open ? this.report(failureOf(header)) : subscription.end(failureOf(header));
    subscription.cursor = header.cursor;
    if (header.type === "event") this.deliver(subscription, body);
    if (header.type !== "subscribed") return;
    subscription.open = true;
    subscription.resolve();
    if (header.gap || (open && cursor === undefined)) listener.onGap();
  }

  /** Has each subscription begin anew, with a gap. */
  restart(): void {
    for (const subscription of this.byId.values()) subscription.cursor = undefined;
  }

  /** Ends those that are not open yet, and if the connection is closed the others too. */
  fail(error: MatsError): void {
    for (const subscription of this.byId.values()) {
      if (!subscription.open || error.code === "closed") subscription.end(error);
    }
  }

  private subscribe({ id, to, cursor }: Subscription): void {
    this.send?.(JSON.stringify({ type: "subscribe", id, to, cursor }));
  }

  private deliver({ codec, listener }: Subscription, body: string): void {
    let event: unknown;
    try {
      event = convert(() => codec.decode(body), "event", false);
    } catch (error) {
      this.report(error);
      return listener.onGap();
    }
    listener.onEvent(event);
  }
}

/** A connection to a bridge, for any number of generated clients. It opens at once. */
export class Connection {
  private readonly options: ConnectionOptions;
  private readonly link: Link;
  private readonly calls = new Calls();
  private readonly subscriptions = new Subscriptions((error) => this.report(error));
  private user: string | undefined;
  private current: ConnectionStatus = "connecting";

  constructor(options: ConnectionOptions) {
    this.options = options;
    this.link = new Link(options, {
      up: (terms, send) => {
        if (terms.user !== (this.user ?? terms.user)) {
          // A request must never be sent again in another user's name.
          this.calls.failAll("unauthenticated", "Another user has signed in.");
          this.subscriptions.restart();
        }
        this.user = terms.user;
        this.subscriptions.up(send); // first, so that the events of a call that has waited are heard
        this.calls.up(terms, send);
        this.setStatus("open");
      },
      down: (unauthenticated) => {
        if (unauthenticated) this.down("unauthenticated", "The server refuses the token.");
        else this.down("connecting");
      },
      frame: (header, body) => {
        this.calls.frame(header, body);
        this.guarded(() => this.subscriptions.frame(header, body));
      },
      error: (error) => this.report(error),
    });
  }

  get status(): ConnectionStatus {
    return this.current;
  }

  /** Closes the connection for good. Calls that still wait fail with the code "closed". */
  close(): void {
    this.link.close();
    this.down("closed", "The connection is closed.");
  }

  /** For generated clients. */
  endpoint<Req, Rep>(id: string, request: Codec<Req>, reply: Codec<Rep>): Endpoint<Req, Rep> {
    return {
      call: async (value, options = {}) => {
        const body = await this.call(id, request, value, options);
        return convert(() => reply.decode(body), "reply", true);
      },
    };
  }

  /** For generated clients. */
  terminator<Req>(id: string, request: Codec<Req>): Terminator<Req> {
    return { send: async (value, options = {}) => void (await this.call(id, request, value, options)) };
  }

  /** For generated clients. */
  topic<Event>(id: string, event: Codec<Event>): Topic<Event> {
    return {
      subscribe: async (listener) => {
        this.checkOpen();
        return this.subscriptions.add(id, event, listener);
      },
    };
  }

  private call<Req>(id: string, codec: Codec<Req>, value: Req, options: CallOptions): Promise<string> {
    this.checkOpen();
    return this.calls.add(id, convert(() => codec.encode(value), "request", false), options);
  }

  private checkOpen(): void {
    if (this.current === "closed") throw new MatsError("closed", "The connection is closed.");
  }

  /** With a message, whatever waits for an answer fails, and has the status as its code. */
  private down(status: ConnectionStatus, message?: string): void {
    this.calls.down();
    this.subscriptions.down();
    if (message) {
      this.calls.failAll(status, message);
      this.subscriptions.fail(new MatsError(status, message));
    }
    this.setStatus(status);
  }

  private setStatus(status: ConnectionStatus): void {
    if (status === this.current) return;
    this.current = status;
    this.guarded(() => this.options.onStatus?.(status));
  }

  /** Keeps an error in the application's code from disturbing the connection. */
  private guarded(run: () => void): void {
    try {
      run();
    } catch (error) {
      this.report(error);
    }
  }

  private report(error: unknown): void {
    (this.options.onError ?? console.error)(error);
  }
}

const abortHandlers = new WeakMap<AbortSignal, Set<() => void>>();

function handleAbort(this: AbortSignal): void {
  for (const handle of abortHandlers.get(this) ?? []) handle();
}

/**
 * Calls `handle` when the signal aborts, unless the returned function is called first. A signal gets one
 * listener for all its calls, since adding one searches the others, and Node.js warns of more than ten.
 */
function onAbort(signal: AbortSignal | undefined, handle: () => void): () => void {
  if (!signal) return () => {};
  const handlers = abortHandlers.get(signal) ?? new Set();
  abortHandlers.set(signal, handlers.add(handle));
  signal.addEventListener("abort", handleAbort); // This does nothing if it is there already.
  return () => {
    handlers.delete(handle);
    if (handlers.size === 0) signal.removeEventListener("abort", handleAbort);
  };
}

function newId(): string {
  // Unlike randomUUID, this also exists on a page without TLS.
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");
}

function convert<T>(run: () => T, what: string, uncertain: boolean): T {
  try {
    return run();
  } catch (error) {
    throw new MatsError("invalid", `The ${what} does not fit its type: ${error instanceof Error ? error.message : String(error)}`, uncertain);
  }
}

function failureOf(header: Header): MatsError {
  return new MatsError(header.code ?? "", header.message ?? "", header.uncertain ?? false);
}

function errorFor(call: PendingCall, code: string, message: string): MatsError {
  return new MatsError(code, message, call.progress !== "unsent");
}

function noAnswer(call: PendingCall): MatsError {
  return errorFor(call, "no_answer", `${call.to} gave no answer in time.`);
}
