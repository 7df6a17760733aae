// These tests use the package ws, and the bridge that client_test.go starts.
import assert from "node:assert/strict";
import { EventEmitter, on, once } from "node:events";
import { test } from "node:test";
import { WebSocket } from "ws";
import { Connection } from "./connection.mjs";

const text = { encode: (Text) => JSON.stringify({ Text }), decode: (json) => JSON.parse(json).Text };

function connect(t, options = {}) {
  const sockets = [];
  const errors = [];
  const connection = new Connection({
    url: process.env.BRIDGE_URL,
    token: () => t.name,
    onError: (error) => errors.push(error),
    WebSocket: class extends WebSocket {
      constructor(...args) {
        super(...args);
        sockets.push(this);
      }
    },
    ...options,
  });
  t.after(() => {
    connection.close();
    assert.deepEqual(errors, []);
  });
  return {
    connection,
    sockets,
    echo: connection.endpoint("Notes.echo", text, text),
    idle: connection.endpoint("Notes.idle", text, text),
    post: connection.terminator("Notes.post", text),
    posted: connection.topic("Notes.posted", text),
  };
}

test("a call gets its reply, or its failure", async (t) => {
  const { connection, echo } = connect(t);
  assert.equal(await echo.call("two\nlines 🙂"), "two\nlines 🙂");
  await assert.rejects(echo.call(""), { name: "MatsError", code: "empty", message: "the note has no text", uncertain: false });
  await assert.rejects(connection.endpoint("Notes.hidden", text, text).call("a"), { code: "not_exposed" });
  await assert.rejects(connection.topic("Notes.hidden", text).subscribe({}), { code: "not_exposed" });
});

test("events come once, also those from while the socket was down", async (t) => {
  let token = t.name;
  const reader = connect(t, { token: () => token });
  const writer = connect(t);
  const emitter = new EventEmitter();
  const heard = on(emitter, "heard");
  const next = async () => (await heard.next()).value[0];
  await reader.posted.subscribe({ onEvent: (event) => emitter.emit("heard", event), onGap: () => emitter.emit("heard", "a gap") });
  assert.equal(await writer.post.send("one"), undefined);
  assert.equal(await next(), "one");

  // The reader gets no token, and so no socket, until the next event has been out.
  token = once(emitter, "out").then(() => t.name);
  reader.sockets[0].terminate();
  await writer.posted.subscribe({ onEvent: () => emitter.emit("out") });
  await writer.post.send("two");
  assert.equal(await next(), "two");
  await writer.post.send("three");
  assert.equal(await next(), "three");
});

test("calls past the server's limit wait their turn, and outlast a socket", async (t) => {
  const { echo, sockets } = connect(t);
  const texts = Array.from({ length: 30 }, (_, i) => `note ${i}`);
  const replies = texts.map((text) => echo.call(text));
  await replies[5];
  sockets[0].terminate();
  assert.deepEqual(await Promise.all(replies), texts);
});

test("a signal ends calls, and frees their places on the server", async (t) => {
  const { echo, idle, sockets } = connect(t);
  await echo.call("open");
  const controller = new AbortController();
  const calls = Array.from({ length: 6 }, () => idle.call("a", { signal: controller.signal }));
  controller.abort();
  await Promise.all(calls.map((call) => assert.rejects(call, { name: "AbortError" })));
  assert.equal(await echo.call("b"), "b");
  assert.equal(sockets.length, 1);
});

test("a request is refused just where the server would close the socket", async (t) => {
  const { echo, sockets } = connect(t);
  await assert.rejects(echo.call("€".repeat(400)), { code: "limit", uncertain: false });
  const sizes = Array.from({ length: 40 }, (_, i) => 885 + i);
  const outcomes = await Promise.all(sizes.map((size) => echo.call("a".repeat(size)).then(() => "reply", (error) => error.code)));
  assert.deepEqual(new Set(outcomes), new Set(["reply", "limit"]));
  assert.equal(sockets.length, 1);
});

test("close leaves nothing that keeps the process alive", async (t) => {
  const { connection, echo, idle, posted } = connect(t);
  await posted.subscribe({});
  const call = idle.call("a", { timeoutMs: 3_600_000 });
  await echo.call("b");
  connection.close();
  await assert.rejects(call, { code: "closed", uncertain: true });
});
