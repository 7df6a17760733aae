// Calls Stock.reserve through RabbitMQ's STOMP plugin.
const { Client } = require('@stomp/stompjs');
const { TCPWrapper } = require('@stomp/tcp-wrapper');
const { randomUUID } = require('node:crypto');

const [host, port] = (process.env.STOMP_ADDR ?? 'localhost:61613').split(':');
const count = Number(process.argv[2] ?? 1);
const client = new Client({
  webSocketFactory: () => new TCPWrapper(host, Number(port)),
  connectHeaders: { login: 'guest', passcode: 'guest' },
  reconnectDelay: 0,
});

client.onUnhandledMessage = (reply) => {
  console.log(reply.headers['correlation-id'], reply.headers.type ?? 'reply', reply.body);
  client.deactivate();
};
client.onConnect = () => client.publish({
  destination: '/exchange/mats.~json/Stock.reserve',
  headers: { 'amqp-message-id': randomUUID(), 'reply-to': '/temp-queue/replies', 'correlation-id': 'first' },
  body: JSON.stringify({ sku: 'tea', count }),
});
client.activate();
