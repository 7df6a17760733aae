// Publishes an event to the topic Warehouse.delivered. However often this runs, it counts once.
const amqp = require('amqplib');

async function main() {
  const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://localhost');

  const channel = await connection.createConfirmChannel();
  const event = Buffer.from(JSON.stringify({ sku: 'tea', count: 20 }));
  channel.publish('mats.~json', 'Warehouse.delivered', event, { messageId: 'delivery-4711', persistent: true });
  await channel.waitForConfirms();

  await connection.close();
}

main();
