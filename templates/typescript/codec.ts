// Turns JSON text into typed values and back, as the shapes of the Go types direct.

import type { Codec } from "./connection.js";

/** JSON whose form only a Go type's own methods know. An integer beyond 2^53 is a bigint. */
export type JsonValue = null | boolean | number | bigint | JsonNumber | string | JsonValue[] | { [key: string]: JsonValue };

/** A number in a JsonValue that has a fraction or an exponent, and that `number` would round. */
export class JsonNumber {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }

  toString(): string {
    return this.text;
  }
}

/** What a Go type looks like in JSON. A function stands for a named shape, which may contain itself. */
export type Shape =
  | Scalar
  | "json"
  | readonly ["nullable" | "quoted" | "slice", Shape]
  | readonly ["array", Shape, number]
  | readonly ["map", Shape, Key]
  | readonly ["object", readonly Field[]]
  | (() => Shape);

type Field = readonly [name: string, shape: Shape, presence?: "optional"];
type Scalar = Key | "bool" | "float32" | "float64";
type Key = Integer | keyof typeof texts;
type Integer = keyof typeof integers;
type Members = { [key: string]: unknown };

/** Returns the codec of a type. Its errors name a field by the path from `name`. */
export function codec<T>(name: string, shape: Shape): Codec<T> {
  function naming<R>(convert: () => R): R {
    try {
      return convert();
    } catch (error) {
      throw error instanceof Mismatch ? new TypeError(`${name}${error.path} ${error.message}`) : error;
    }
  }
  return {
    encode: (value) => naming(() => encode(shape, value, 0)),
    decode: (text) => naming(() => decodeText(shape, text, 0) as T),
  };
}

// The ranges of the integers. Their type is that of the values.
const integers = {
  int8: [-0x80, 0x7f],
  int16: [-0x8000, 0x7fff],
  int32: [-0x80000000, 0x7fffffff],
  int: [Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER],
  int64: [-(2n ** 63n), 2n ** 63n - 1n],
  uint8: [0, 0xff],
  uint16: [0, 0xffff],
  uint32: [0, 0xffffffff],
  uint: [0, Number.MAX_SAFE_INTEGER],
  uint64: [0n, 2n ** 64n - 1n],
  bigint: undefined,
} as const;

const integerSyntax = /^(?:0|-?[1-9]\d*)$/;
const numberSyntax = /^-?(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

// The shapes whose values are strings. A decimal is a number in JSON.
const texts = {
  string: { expected: "a string", zero: "", syntax: /^/ },
  bytes: { expected: "padded base64", zero: "", syntax: { test: (text: string) => text.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(text) } },
  time: { expected: "a time such as 2030-01-31T12:00:00Z", zero: "0001-01-01T00:00:00Z", syntax: /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/ },
  uuid: { expected: "a UUID", zero: "00000000-0000-0000-0000-000000000000", syntax: /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i },
  decimal: { expected: "a number in a string", zero: "0", syntax: numberSyntax },
};

// This ends a value that contains itself, well before the stack does.
const maxDepth = 1000;

// A Mismatch gathers its path on the way out, so that a value that fits pays nothing for one.
class Mismatch extends Error {
  path = "";
}

function mismatch(expected: string, value: unknown): never {
  let found = `of type ${Array.isArray(value) ? "array" : typeof value}`; // a string may be long, or secret
  if (value === null || value === undefined || typeof value === "number" || typeof value === "boolean") found = String(value);
  if (typeof value === "bigint") found = `${value}n`;
  if (value instanceof JsonNumber) found = value.text;
  throw new Mismatch(`must be ${expected}, but is ${found}`);
}

function within(key: string | number | undefined, error: unknown): unknown {
  if (error instanceof Mismatch && key !== undefined) {
    error.path = (typeof key === "string" && /^[A-Za-z_]\w*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`) + error.path;
  }
  return error;
}

function deeper(depth: number): number {
  if (depth >= maxDepth) throw new Mismatch(`is nested more than ${maxDepth} deep`);
  return depth + 1;
}

function isInteger(shape: string): shape is Integer {
  return shape in integers;
}

function isBig(shape: Integer): boolean {
  return typeof integers[shape]?.[0] !== "number";
}

function fits(shape: Integer, value: number | bigint): boolean {
  const range = integers[shape];
  return range === undefined || (value >= range[0] && value <= range[1]);
}

function describe(shape: Integer): string {
  const range = integers[shape];
  return (isBig(shape) ? "a bigint" : "an integer") + (range === undefined ? "" : ` from ${range[0]} to ${range[1]}`);
}

// A Map, a Date or a Promise has no members to send, and must not pass for an empty object.
function members(value: unknown): Members {
  return Object.prototype.toString.call(value) === "[object Object]" ? (value as Members) : mismatch("a plain object", value);
}

function elements(value: unknown, length?: number): unknown[] {
  if (!Array.isArray(value)) return mismatch("an array", value);
  if (length !== undefined && value.length !== length) throw new Mismatch(`must have ${length} elements, but has ${value.length}`);
  return value;
}

// Keys such as __proto__ and toString are data like any other.
function get(object: Members, key: string): unknown {
  return Object.prototype.hasOwnProperty.call(object, key) || !(key in Object.prototype) ? object[key] : undefined;
}

function set(object: Members, key: string, value: unknown): void {
  if (key === "__proto__") Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  else object[key] = value;
}

function encode(shape: Shape, value: unknown, depth: number): string {
  while (typeof shape === "function") shape = shape();
  if (shape === "json") return encodeJson(value, depth);
  if (typeof shape === "string") return encodeScalar(shape, value);
  if (shape[0] === "nullable") return value === null ? "null" : encode(shape[1], value, depth);
  if (shape[0] === "quoted") return JSON.stringify(encode(shape[1], value, depth));

  depth = deeper(depth);
  let key: string | number | undefined;
  let text = "";
  try {
    if (shape[0] === "object") {
      const object = members(value);
      for (const field of shape[1]) {
        const member = get(object, (key = field[0]));
        if (member !== undefined || !field[2]) text += `${text && ","}${JSON.stringify(key)}:${encode(field[1], member, depth)}`;
      }
      return `{${text}}`;
    }
    if (shape[0] === "map") {
      const object = members(value);
      for (key of Object.keys(object)) {
        if (object[key] !== undefined) text += `${text && ","}${encodeKey(shape[2], key)}:${encode(shape[1], object[key], depth)}`;
      }
      return `{${text}}`;
    }
    const array = elements(value, shape[2]);
    for (key = 0; key < array.length; key++) text += (text && ",") + encode(shape[1], array[key], depth);
    return `[${text}]`;
  } catch (error) {
    throw within(key, error);
  }
}

function encodeScalar(shape: Scalar, value: unknown): string {
  if (shape === "bool") return typeof value === "boolean" ? String(value) : mismatch("a boolean", value);
  if (shape === "float32" || shape === "float64") {
    if (typeof value !== "number" || !Number.isFinite(shape === "float32" ? Math.fround(value) : value)) mismatch(`a finite ${shape}`, value);
    return Object.is(value, -0) ? "-0" : String(value);
  }
  if (isInteger(shape)) {
    const isWhole = isBig(shape) ? typeof value === "bigint" : Number.isInteger(value);
    return isWhole && fits(shape, value as number | bigint) ? String(value) : mismatch(describe(shape), value);
  }
  if (typeof value !== "string") return mismatch(texts[shape].expected, value);
  if (!texts[shape].syntax.test(value)) throw new Mismatch(`must be ${texts[shape].expected}`);
  if (/\p{Surrogate}/u.test(value)) throw new Mismatch("has a lone surrogate, which UTF-8 cannot carry");
  return shape === "decimal" ? value : JSON.stringify(value);
}

function encodeKey(shape: Key, key: string): string {
  if (!isInteger(shape)) return encodeScalar(shape, key);
  if (!integerSyntax.test(key) || !fits(shape, BigInt(key))) throw new Mismatch(`must have a key that is ${describe(shape)}`);
  return `"${key}"`;
}

function encodeJson(value: unknown, depth: number): string {
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (typeof value === "number") return encodeScalar("float64", value);
  if (typeof value === "string") return encodeScalar("string", value);
  if (value instanceof JsonNumber) return encodeScalar("decimal", value.text);
  if (typeof value !== "object") return mismatch("JSON", value);
  return encode(Array.isArray(value) ? ["slice", "json"] : ["map", "json", "string"], value, depth);
}

// JSON.parse rounds numbers, and not every runtime shows it their source. So each
// number but an integer of up to 15 digits is first set aside in a list of literals,
// and its place is taken by its index plus firstLiteral, which has 16 digits.
const firstLiteral = 1e15;

function decodeText(shape: Shape, text: string, depth: number): unknown {
  const literals: string[] = [];
  let masked = "";
  let copied = 0;
  for (let at = 0; at < text.length; ) {
    const start = at;
    if (text[at] === '"') {
      at = endOfString(text, at);
      continue;
    }
    let isWhole = true;
    for (; isInNumber(text.charCodeAt(at), at === start); at++) isWhole &&= at === start || isDigit(text.charCodeAt(at));
    if (at === start) {
      at++;
    } else if (!isWhole || at - start > 15) {
      const literal = text.slice(start, at);
      if (!numberSyntax.test(literal)) throw new Mismatch("is not valid JSON");
      masked += text.slice(copied, start) + (firstLiteral + literals.push(literal) - 1);
      copied = at;
    }
  }
  let parsed: unknown;
  try {
    parsed = JSON.parse(masked + text.slice(copied));
  } catch {
    throw new Mismatch("is not valid JSON");
  }
  return decode(shape, parsed, literals, depth);
}

function isDigit(code: number): boolean {
  return code >= 0x30 && code <= 0x39;
}

// A number begins with a digit or "-", and goes on with those or any of "+.eE".
function isInNumber(code: number, isFirst: boolean): boolean {
  return isDigit(code) || code === 0x2d || (!isFirst && (code === 0x2b || code === 0x2e || code === 0x65 || code === 0x45));
}

function endOfString(text: string, at: number): number {
  while ((at = text.indexOf('"', at + 1)) >= 0) {
    let backslashes = 0;
    while (text[at - backslashes - 1] === "\\") backslashes++;
    if (backslashes % 2 === 0) return at + 1;
  }
  return text.length;
}

// As in Go, unknown fields are dropped and a missing value is zero, so that either side may add a field first.
function decode(shape: Shape, value: unknown, literals: string[], depth: number): unknown {
  while (typeof shape === "function") shape = shape();
  value ??= null;
  const literal = typeof value === "number" && value >= firstLiteral ? literals[value - firstLiteral] : undefined;
  if (shape === "json") {
    if (literal !== undefined) return exactNumber(literal);
    if (value === null || typeof value !== "object") return value;
    shape = Array.isArray(value) ? ["slice", "json"] : ["map", "json", "string"];
  }
  if (typeof shape === "string") return decodeScalar(shape, value, literal);
  if (shape[0] === "nullable") return value === null ? null : decode(shape[1], value, literals, depth);
  if (shape[0] === "quoted") return decodeText(shape[1], value === null ? "null" : (decodeScalar("string", value, literal) as string), depth);
  if (literal !== undefined) mismatch(shape[0] === "object" || shape[0] === "map" ? "a plain object" : "an array", new JsonNumber(literal));

  depth = deeper(depth);
  let key: string | number | undefined;
  try {
    if (shape[0] === "object") {
      const object = members(value ?? {});
      const result: Members = {};
      const renamed = unknownMembers(object, shape[1]);
      for (const field of shape[1]) {
        let member = get(object, (key = field[0]));
        if (member === undefined) member = renamed?.get(key.toLowerCase());
        const isAbsent = field[2] && (member === undefined || (member === null && !allowsNull(field[1])));
        if (!isAbsent) set(result, key, decode(field[1], member, literals, depth));
      }
      return result;
    }
    if (shape[0] === "map") {
      const object = members(value ?? {});
      for (key of Object.keys(object)) set(object, key, decode(shape[1], object[key], literals, depth));
      return object;
    }
    const array = elements(value ?? new Array(shape[2] ?? 0), shape[2]);
    for (key = 0; key < array.length; key++) array[key] = decode(shape[1], array[key], literals, depth);
    return array;
  } catch (error) {
    throw within(key, error);
  }
}

// Go matches names whatever their case, so a field whose name changes only in that is the same field.
function unknownMembers(object: Members, fields: readonly Field[]): Map<string, unknown> | undefined {
  let unknown: Map<string, unknown> | undefined;
  let at = 0; // Go writes the fields in order, so one pass over both mostly does
  for (const key of Object.keys(object)) {
    while (at < fields.length && fields[at]?.[0] !== key) at++;
    if (at < fields.length) continue;
    at = 0;
    if (!fields.some((field) => field[0] === key)) (unknown ??= new Map()).set(key.toLowerCase(), object[key]);
  }
  return unknown;
}

function allowsNull(shape: Shape): boolean {
  return typeof shape === "function" ? allowsNull(shape()) : shape === "json" || shape[0] === "nullable";
}

function decodeScalar(shape: Scalar, value: unknown, literal: string | undefined): unknown {
  let expected: string;
  if (shape === "bool") {
    if (value === null || typeof value === "boolean") return value ?? false;
    expected = "a boolean";
  } else if (shape === "float32" || shape === "float64") {
    const number = literal === undefined ? (value ?? 0) : Number(literal);
    if (Number.isFinite(number)) return number;
    expected = `a finite ${shape}`;
  } else if (isInteger(shape)) {
    const whole = literal === undefined ? (value ?? 0) : integerSyntax.test(literal) && BigInt(literal);
    if ((typeof whole === "number" || typeof whole === "bigint") && fits(shape, whole)) return isBig(shape) ? BigInt(whole) : Number(whole);
    expected = describe(shape);
  } else {
    if (value === null) return texts[shape].zero;
    if (typeof value === (shape === "decimal" ? "number" : "string")) return literal ?? String(value);
    expected = shape === "decimal" ? "a number" : "a string";
  }
  return mismatch(expected, literal === undefined ? value : new JsonNumber(literal));
}

// A number is exact if it would be written back with the same value.
function exactNumber(literal: string): number | bigint | JsonNumber {
  const number = Number(literal);
  if (integerSyntax.test(literal)) return Number.isSafeInteger(number) ? number : BigInt(literal);
  return Number.isFinite(number) && magnitude(String(number)) === magnitude(literal) ? number : new JsonNumber(literal);
}

// Spells alike all literals with one absolute value, such as 0.150 and 15e-2.
function magnitude(literal: string): string {
  const [, whole = "", fraction = "", exponent = "0"] = numberSyntax.exec(literal) ?? [];
  const digits = (whole + fraction).replace(/^0+/, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return end === 0 ? "0" : `${digits.slice(0, end)}e${Number(exponent) - fraction.length + digits.length}`;
}
