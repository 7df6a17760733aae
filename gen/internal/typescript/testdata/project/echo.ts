// Decodes and encodes each line of its input.

import { readFileSync } from "node:fs";
import { client, codecOf } from "./client.js";

const all = codecOf(client.echo);
for (const line of readFileSync(0, "utf8").trim().split("\n")) console.log(all.encode(all.decode(line)));
