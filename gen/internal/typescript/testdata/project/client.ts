// A generated client whose connection hands back the codecs, in place of endpoints.

import { type Codec, type Connection, KindsClient } from "./gen/kinds/index.js";

const second = (_: string, codec: unknown) => codec;
export const client = new KindsClient({ endpoint: second, terminator: second, topic: second } as unknown as Connection);

export function codecOf<T>(member: { call(request: T): unknown } | { send(request: T): unknown }): Codec<T> {
  return member as unknown as Codec<T>;
}
