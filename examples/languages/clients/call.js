// Calls Stock.reserve: once with success, once in vain, and once with a mistake.
const amqp = require('amqplib');
const { randomUUID } = require('node:crypto');
const { EventEmitter, once } = require('node:events');

async function main() {
  const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://localhost');
  const channel = await connection.createChannel();

  const replies = new EventEmitter();
  const replyTo = 'amq.rabbitmq.reply-to';
  await channel.consume(replyTo, (m) => replies.emit(m.properties.correlationId, m), { noAck: true });

  async function call(endpoint, request, messageId = randomUUID()) {
    const correlationId = randomUUID();
    channel.publish('mats.~json', endpoint, Buffer.from(JSON.stringify(request)), { messageId, replyTo, correlationId });
    const [reply] = await once(replies, correlationId, { signal: AbortSignal.timeout(60_000) });
    const body = JSON.parse(reply.content);
    if (reply.properties.type === 'mats.failure') {
      throw Object.assign(new Error(body.message), { code: body.code });
    }
    return body;
  }

  const level = await call('Stock.reserve', { sku: 'tea', count: 2 });
  console.log(level.left, 'left');

  for (const request of [{ sku: 'tea', count: 500 }, { sku: 'tea', count: -1 }, { sku: 'tea', cuont: 1 }]) {
    await call('Stock.reserve', request).catch((failure) => console.log(`${failure.code}: ${failure.message}`));
  }
  await connection.close();
}

main();
