import assert from "node:assert/strict";
import { client, codecOf } from "./client.js";
import { type All, JsonNumber, KindsConnection, KindsError } from "./gen/kinds/index.js";

const all = codecOf(client.echo);
const item = codecOf(client["Kinds.add-item"]);
const raw = codecOf(client.raw);

function refuses(action: () => unknown, start: string): void {
  assert.throws(action, (error: Error) => error.message.startsWith(start) || assert.fail(`got "${error.message}", want "${start}"`));
}

// Values have the types that are declared for them.
const values = {
  Int: 9007199254740991,
  Int64: -9223372036854775808n,
  Uint64: 1n,
  Big: 10n ** 30n,
  Decimal: "1.10",
  Float64: 1e21,
  QuotedInt: 9007199254740993n,
  QuotedText: "a",
  Text: '\\"1.5\\',
  ByNumber: { "9007199254740993": "" },
} satisfies Partial<Omit<All, "toString">>;
const text = String.raw`{"Int":9007199254740991,"Int64":-9223372036854775808,"Uint64":1,"Big":1${"0".repeat(30)},"Decimal":1.10,"Float64":1e21,
  "QuotedInt":"9007199254740993","QuotedText":"\"a\"","Text":"\\\"1.5\\","ByNumber":{"9007199254740993":""}}`;
assert.deepEqual(all.decode(text), { ...all.decode("{}"), ...values });
assert.deepEqual(raw.decode("[1,0.50,1e2,1000000000000000,9007199254740993,0.10000000000000000001,1e999,1e-999]"), [
  1, 0.5, 100, 1e15, 9007199254740993n, ...["0.10000000000000000001", "1e999", "1e-999"].map((text) => new JsonNumber(text)),
]);
assert.deepEqual([KindsConnection.Last, KindsError.Odd], [2n ** 63n - 1n, '\x07"😀']);

// The changes that are safe between Go programs are safe here.
assert.deepEqual(item.decode(`{"added":1.5,"COUNT":2,"note":null}`), { count: 2, id: 0n });
assert.equal(item.encode({ count: 1, id: 2n, note: undefined, ...{ extra: 3 } }), `{"count":1,"id":2}`);

// No key reaches a prototype, and nothing comes from one.
const hostile = all.decode(`{"__proto__":{"count":7},"Tree":{"__proto__":{}},"Raw":{"__proto__":{"a":1.5}}}`);
for (const object of [hostile, hostile.Tree, hostile.Raw]) {
  assert.equal(Object.getPrototypeOf(object), Object.prototype);
  assert.ok(Object.hasOwn(object as object, "__proto__"));
}
assert.doesNotMatch(all.encode(all.decode("{}")), /__proto__|toString/);

for (const [text, error] of [
  [`{"Int":9007199254740992}`, "All.Int must be an integer from -9007199254740991 to 9007199254740991, but is 9007199254740992"],
  [`{"Slice":[null,{"count":1.00000000000000000001}]}`, "All.Slice[1].count must be an integer"],
  [`{"Uint64":-1}`, "All.Uint64 must be a bigint from 0"],
  [`{"Float64":1e999}`, "All.Float64 must be a finite float64"],
  [`{"Text":1.5}`, "All.Text must be a string, but is 1.5"],
  [`{"Page":1.5}`, "All.Page must be a plain object, but is 1.5"],
  [`{"Grid":[[1,2,3]]}`, "All.Grid must have 2 elements"],
  [`{"QuotedInt":"x"}`, "All.QuotedInt is not valid JSON"],
  [`{"Float64":01.5}`, "All is not valid JSON"],
  [`{"Text":"`, "All is not valid JSON"],
] as const) {
  refuses(() => all.decode(text), error);
}

const cycle: unknown[] = [];
cycle.push(cycle);
for (const [change, error] of [
  [{ Int: 1.5 }, "All.Int must be an integer"],
  [{ Int: 2 ** 53 }, "All.Int must be an integer"],
  [{ Int8: 128 }, "All.Int8 must be an integer from -128 to 127, but is 128"],
  [{ Int64: 1 }, "All.Int64 must be a bigint"],
  [{ Uint64: 2n ** 64n }, "All.Uint64 must be a bigint from 0"],
  [{ Float64: NaN }, "All.Float64 must be a finite float64, but is NaN"],
  [{ Float32: 4e38 }, "All.Float32 must be a finite float32"],
  [{ Bool: undefined }, "All.Bool must be a boolean, but is undefined"],
  [{ "a */ b-${c}": "\ud83d" }, 'All["a */ b-${c}"] has a lone surrogate'],
  [{ ByName: { "\ude00": [] } }, 'All.ByName["\\ude00"] has a lone surrogate'],
  [{ ByName: new Map([["a", []]]) }, "All.ByName must be a plain object"],
  [{ ByByte: { 256: true } }, 'All.ByByte["256"] must have a key that is an integer from 0 to 255'],
  [{ Bytes: "AP8" }, "All.Bytes must be padded base64"],
  [{ Time: "2030-01-31" }, "All.Time must be a time"],
  [{ Decimal: '1,"Bool":true' }, "All.Decimal must be a number"],
  [{ Raw: { a: [Infinity] } }, "All.Raw.a[0] must be a finite"],
  [{ Raw: new JsonNumber("1]") }, "All.Raw must be a number"],
  [{ List: cycle }, "All.List[0][0]"],
] as const) {
  refuses(() => all.encode({ ...all.decode("{}"), ...change } as unknown as All), error);
}
