// In these tests, the test plays the server and moves the clock.
import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { Connection } from "./connection.mjs";
import { Rig, json } from "./rig.mjs";

const to = "Shop.place";
const fail = () => {
  throw new Error("broken");
};
const messages = (errors) => errors.map((error) => error.message);

test("mistakes in the arguments are named", async (t) => {
  for (const url of ["/socket", "localhost:8080", "ftp://shop.test"]) {
    assert.throws(() => new Connection({ url, WebSocket: class {} }), /must start with http/);
  }
  const rig = new Rig(t);
  const socket = await rig.accept();
  assert.equal(socket.url, "wss://shop.test/socket");
  for (const timeoutMs of [0, NaN, 3_600_001]) await assert.rejects(rig.endpoint.call(1, { timeoutMs }), RangeError);
  await assert.rejects(rig.endpoint.call(1n), { code: "invalid", uncertain: false });
  await assert.rejects(rig.endpoint.call(1, { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.deepEqual(socket.take(), []);

  const call = rig.endpoint.call(1);
  socket.say({ type: "reply", id: socket.take()[0].id }, "{");
  await assert.rejects(call, { code: "invalid", uncertain: true });
});

test("pauses double up to a limit, and start over only after a socket has lasted", async (t) => {
  t.mock.method(Math, "random", () => 0);
  const rig = new Rig(t);
  let socket = await rig.accept();
  const pause = async () => {
    const since = Date.now();
    socket.drop();
    socket = await rig.accept();
    return Date.now() - since;
  };
  for (const want of [50, 100, 200, 400, 800, 1600, 3200, 5000, 5000]) assert.equal(await pause(), want);
  await rig.pass(11_000);
  assert.equal(await pause(), 50);
});

test("an error brings one new socket, whether or not a close follows", async (t) => {
  const rig = new Rig(t);
  (await rig.next()).emit("error");
  const socket = await rig.next();
  socket.emit("error");
  socket.drop();
  await rig.accept();
  await rig.pass(30_000);
  assert.deepEqual(rig.sockets.map((socket) => socket.closed), [true, true, false]);
});

test("a silent socket is replaced, and what it says later is ignored", async (t) => {
  const rig = new Rig(t);
  const old = await rig.accept();
  const { id, heard } = await rig.listen(old);
  await rig.pass(30_000);
  old.say({ type: "beat" });
  await rig.pass(30_000);
  assert.equal(old.closed, false);
  await rig.pass(5000);
  assert.equal(old.closed, true);
  await rig.accept();
  old.say({ type: "event", id, cursor: "c1" }, "1");
  old.drop();
  assert.deepEqual(heard, []);
  assert.deepEqual(rig.statuses, ["open", "connecting", "open"]);
});

test("the token is renewed on the same socket, also after token has thrown", async (t) => {
  const rig = new Rig(t);
  const socket = await rig.accept({ expiresInMs: 4000 });
  rig.token = async () => "second";
  await rig.pass(3000);
  assert.deepEqual(socket.take(), [{ type: "auth", token: "second" }]);
  socket.ready({ expiresInMs: 44_000 });
  rig.token = fail;
  await rig.pass(33_000);
  assert.deepEqual(messages(rig.errors), ["broken"]);
  socket.say({ type: "beat" });
  rig.token = () => "third";
  await rig.pass(10_000);
  assert.deepEqual(socket.take(), [{ type: "auth", token: "third" }]);
  assert.deepEqual(rig.statuses, ["open"]);
});

test("one refused token costs nothing, and a second fails what waits", async (t) => {
  const rig = new Rig(t);
  const socket = await rig.accept();
  const { id } = await rig.listen(socket);
  const sent = rig.endpoint.call(1);
  socket.drop(4401);
  const unsent = rig.endpoint.call(2);
  const unopened = rig.connection.topic("Shop.news", json).subscribe({});
  (await rig.next()).drop(4401);
  await Promise.all([
    assert.rejects(sent, { code: "unauthenticated", uncertain: true }),
    assert.rejects(unsent, { code: "unauthenticated", uncertain: false }),
    assert.rejects(unopened, { code: "unauthenticated" }),
  ]);
  const later = await rig.accept();
  assert.deepEqual(later.take(), [{ type: "subscribe", id, to: "Shop.news", cursor: "c0" }]);
  later.drop();
  await rig.next();
  assert.deepEqual(rig.asked, [false, true, true, false]);
  assert.deepEqual(rig.statuses, ["open", "connecting", "unauthenticated", "open", "connecting"]);
});

test("token is asked again when it throws or hangs", async (t) => {
  const rig = new Rig(t);
  let answerLate;
  const answers = [fail, () => new Promise((resolve) => (answerLate = resolve)), () => "good"];
  rig.token = () => answers.shift()();
  for (const ms of [1, 100, 35_000]) await rig.pass(ms);
  const socket = await rig.next();
  answerLate("late");
  await rig.pass(1);
  assert.deepEqual(socket.take(), [{ type: "auth", token: "good" }]);
  assert.equal(rig.sockets.length, 1);
  assert.deepEqual(messages(rig.errors), ["broken"]);
});

test("a close that a developer should hear of is reported", async (t) => {
  const rig = new Rig(t);
  (await rig.next()).drop(1001, "stopping");
  (await rig.next()).drop(4429, "too many");
  assert.deepEqual(messages(rig.errors), ["The server closed the socket: too many"]);
});

test("a new socket gets each call in order, as far as it has come", async (t) => {
  const rig = new Rig(t);
  const old = await rig.accept();
  const calls = [rig.endpoint.call(1), rig.endpoint.call(2)];
  const [first, second] = old.take();
  old.say({ type: "ack", id: second.id });
  old.drop();
  calls.push(rig.endpoint.call(3));
  const socket = await rig.accept();
  const frames = socket.take();
  assert.deepEqual(frames, [
    { type: "call", id: first.id, to, again: true, body: 1 },
    { type: "await", id: second.id, to },
    { type: "call", id: frames[2].id, to, again: false, body: 3 },
  ]);
  for (const i of [2, 0, 1]) socket.say({ type: "reply", id: frames[i].id }, `${i}`);
  assert.deepEqual(await Promise.all(calls), [0, 1, 2]);
});

test("nothing is sent in another user's name", async (t) => {
  const rig = new Rig(t);
  const old = await rig.accept();
  const { id, heard } = await rig.listen(old);
  const sent = assert.rejects(rig.endpoint.call(1), { code: "unauthenticated", uncertain: true });
  old.drop();
  const unsent = assert.rejects(rig.endpoint.call(2), { code: "unauthenticated", uncertain: false });
  (await rig.accept({ user: "bob" })).drop(); // The gap must outlast a socket that never answers.
  await Promise.all([sent, unsent]);
  const socket = await rig.accept({ user: "bob" });
  assert.deepEqual(rig.sockets[1].take(), [{ type: "subscribe", id, to: "Shop.news" }]);
  socket.say({ type: "subscribed", id, cursor: "c9" });
  assert.deepEqual(heard, ["gap"]);
});

test("a call that times out is forgotten, and gives its place to the next", async (t) => {
  const rig = new Rig(t);
  const socket = await rig.accept({ maxCalls: 1 });
  const sent = assert.rejects(rig.endpoint.call(1, { timeoutMs: 2000 }), { code: "no_answer", uncertain: true });
  const unsent = assert.rejects(rig.endpoint.call(2, { timeoutMs: 2000 }), { code: "no_answer", uncertain: false });
  rig.endpoint.call(3);
  const [{ id }] = socket.take();
  await rig.pass(2000);
  await Promise.all([sent, unsent]);
  const [forget, ...rest] = socket.take();
  assert.deepEqual(forget, { type: "forget", id });
  assert.deepEqual(rest.map((frame) => frame.body), [3]);
});

test("a call is not sent after a sleep past its deadline", async (t) => {
  const rig = new Rig(t);
  const call = assert.rejects(rig.endpoint.call(1), { code: "no_answer", uncertain: false });
  rig.slept = 150_000;
  assert.deepEqual((await rig.accept()).take(), []);
  await call;
});

test("a signal that ends many calls lets none of those that wait be sent", async (t) => {
  const rig = new Rig(t);
  const socket = await rig.accept({ maxCalls: 1 });
  const controller = new AbortController();
  const calls = [1, 2, 3].map((n) => rig.endpoint.call(n, { signal: controller.signal }));
  controller.abort(new Error("enough"));
  await Promise.all(calls.map((call) => assert.rejects(call, /enough/)));
  assert.deepEqual(socket.take().map((frame) => frame.type), ["call", "forget"]);
});

test("a subscription resumes from its cursor, and tells of each gap", async (t) => {
  const rig = new Rig(t);
  const controller = new AbortController();
  let socket = await rig.accept();
  const { id, heard } = await rig.listen(socket, { signal: controller.signal });
  const resumesAt = async () => {
    socket.drop();
    socket = await rig.accept();
    return socket.take()[0].cursor;
  };
  socket.say({ type: "event", id, cursor: "c1" }, "1");
  assert.equal(await resumesAt(), "c1");
  socket.say({ type: "subscribed", id, cursor: "c1" });
  socket.say({ type: "beat", id, cursor: "c2" });
  assert.equal(await resumesAt(), "c2");
  socket.say({ type: "failure", id, code: "not_exposed" });
  assert.equal(await resumesAt(), "c2");
  socket.say({ type: "subscribed", id, cursor: "c3", gap: true });
  socket.say({ type: "event", id, cursor: "c4" }, "4");
  socket.say({ type: "event", id, cursor: "c5" }, "{");
  controller.abort();
  socket.say({ type: "event", id, cursor: "c6" }, "6");
  assert.deepEqual(heard, [1, "gap", 4, "gap"]);
  assert.deepEqual(socket.take(), [{ type: "unsubscribe", id }]);
  assert.deepEqual(rig.errors.map((error) => error.code), ["not_exposed", "invalid"]);
});

test("callbacks that throw are reported, and disturb nothing", async (t) => {
  const rig = new Rig(t, { onStatus: fail });
  const socket = await rig.accept();
  const { id } = await rig.listen(socket, { onEvent: fail, onGap: fail });
  socket.say({ type: "subscribed", id, cursor: "c1", gap: true });
  socket.say({ type: "event", id, cursor: "c2" }, "2");
  assert.deepEqual(messages(rig.errors), ["broken", "broken", "broken"]);
  socket.drop();
  assert.equal((await rig.accept()).take()[0].cursor, "c2");
});

for (const callback of ["onEvent", "onStatus", "onError", "token"]) {
  test(`close from within ${callback} is final`, async (t) => {
    let armed = false;
    const closeIn = (name) => () => {
      if (armed && name === callback) rig.connection.close();
    };
    const rig = new Rig(t, { onStatus: closeIn("onStatus"), onError: closeIn("onError"), token: closeIn("token") });
    const socket = await rig.accept();
    const { signal } = new AbortController();
    const { id } = await rig.listen(socket, { onEvent: closeIn("onEvent"), signal });
    const call = assert.rejects(rig.endpoint.call(1, { signal }), { code: "closed", uncertain: true });
    armed = true;
    socket.say({ type: "event", id, cursor: "c1" }, "1");
    socket.drop(1008);
    for (const ms of [100, 35_000, 900_000]) await rig.pass(ms);
    await call;
    await assert.rejects(rig.endpoint.call(2), { code: "closed", uncertain: false });
    assert.equal(rig.connection.status, "closed");
    assert.deepEqual(rig.sockets.map((socket) => socket.closed), [true]);
    assert.deepEqual(getEventListeners(signal, "abort"), []);
  });
}

test("100,000 waiting calls are each sent once, in order, and share one listener on their signal", async (t) => {
  const rig = new Rig(t);
  const socket = await rig.accept({ maxCalls: 64 });
  t.mock.timers.reset(); // The real ones are faster.
  t.after(() => rig.connection.close());
  const { signal } = new AbortController();
  const calls = Array.from({ length: 100_000 }, (_, i) => rig.endpoint.call(i, { signal }));
  assert.equal(getEventListeners(signal, "abort").length, 1);
  let answered = 0;
  for (let frames = socket.take(); frames.length > 0; frames = socket.take()) {
    assert.ok(frames.length <= 64);
    for (const { id } of frames) socket.say({ type: "reply", id }, `${answered++}`);
  }
  assert.equal(answered, calls.length);
  assert.ok((await Promise.all(calls)).every((reply, i) => reply === i));
});
