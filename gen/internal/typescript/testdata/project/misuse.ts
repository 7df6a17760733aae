// The compiler must refuse each marked line, and no other.

import { client } from "./client.js";
import * as api from "./gen/kinds/index.js";

export async function misuse(all: api.All): Promise<unknown[]> {
  const items = client["Kinds.add-item"];
  await items.send({ count: 1, id: 1n });
  // @ts-expect-error: there is no such field
  await items.send({ count: 1, id: 1n, nite: "" });
  // @ts-expect-error: a field is missing
  await items.send({ count: 1 });
  // @ts-expect-error: an int64 is a bigint
  await items.send({ count: 1, id: 1 });
  // @ts-expect-error: a terminator has no reply
  await items.call({ count: 1, id: 1n });
  // @ts-expect-error: the reply may be null
  (await client.names.call([])).length;
  await client["Kinds.constructor"].subscribe({ onEvent: (item) => void item.id, onGap() {} });

  all.Status = api.Status.Paid;
  all.Status = "added later";
  all.About = "news" satisfies api.KindsTopic;
  all.Promoted = all.toSlice = all.Bytes = all.Twice = null;
  // @ts-expect-error: Go leaves the field out instead
  all.omitted = null;
  // @ts-expect-error: an array has its length
  all.Grid[0] = [1, 2];
  // @ts-expect-error: an empty struct has no fields
  all.Nothing = { a: 1 };
  // @ts-expect-error: a comment stays a comment
  api.injected;
  // @ts-expect-error: a state stays on the server
  const secret: api.Secret = {};

  const renamed: [api.KindsError, api.KindsPromise, api.KindsRecord, api.KindsConnection, api.KindsService2ndClient, api.Class, api.KindsJsonValue] = ["", { Kept: true }, {}, 1n, {}, true, 1];
  const made: [api.PageOfItem, api.AllAnonymous, api.OtherKindsItem] = [all.Page, all.Anonymous, all.Clashes.Theirs];
  return [secret, renamed, made, api.Service2ndClient];
}
