package rabbit_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestPlainClients(t *testing.T) {
	t.Parallel()
	drivertest.PlainReplies(t, rabbit.New(testserver.Rabbit(t).URL()))
	drivertest.PlainSubscribers(t, rabbit.New(testserver.Rabbit(t).URL()), func(prefix, topic, queue string) error {
		return operator(t).QueueBind(queue, topic, prefix+"~events", false, nil)
	})
}

func TestPlainMessageKeepsOnlyWhatTheContractNames(t *testing.T) {
	t.Parallel()
	c := connect(t)
	deliveries, _ := c.ListenTo(driver.Source{Queue: work, Prefetch: 1, Plain: true})
	commands, _ := c.ListenTo(driver.Source{Queue: replies, Prefetch: 1, Topic: "commands"})
	c.ListenTo(driver.Source{Queue: quick, Prefetch: 1, Topic: news.Name, Plain: true})
	publish := func(key string, headers amqp.Table) {
		m := amqp.Publishing{MessageId: "m", ReplyTo: "mine", Type: "mats.failure", Headers: headers}
		must(t, operator(t).PublishWithContext(t.Context(), c.Prefix+"~json", key, false, false, m))
	}

	publish(work.Name, amqp.Table{"mats-attempts": "5", "mats-plain": "Other.id", "mats-reply-to": "theirs", "mats-key": "k", "traceparent": []byte("p")})
	if got, want := c.Expect(deliveries, "m").Headers, (driver.Plain{To: work.Name, ReplyTo: "mine", TraceParent: "p"}).Headers(); !maps.Equal(got, want) {
		t.Errorf("got the headers %q, want %q", got, want)
	}
	// The broker also routes by these keys, so whoever gets such a copy must see what it is.
	publish(news.Name, amqp.Table{"BCC": []any{c.Prefix + "commands"}})
	if got := c.Expect(commands, "m"); got.Plain().To != news.Name {
		t.Errorf("got the headers %q", got.Headers)
	}
}

func plainReply(address, id string) driver.Message {
	p := driver.Plain{ReplyTo: address, CorrelationID: id}
	return driver.Message{To: driver.Queue{Name: "to " + address, Kind: driver.PlainReply}, Headers: p.Headers(), Body: []byte("1")}
}

func TestPlainReplyThatCannotArriveHarmsNothing(t *testing.T) {
	t.Parallel()
	server, client := testserver.Rabbit(t), operator(t)
	c := drivertest.ConnectBroker(t, rabbit.New(server.URL(), rabbit.Timeout(5*time.Second)))
	declare := func(name string, args amqp.Table) string {
		_, err := client.QueueDeclare("client"+c.Prefix+name, true, false, false, false, args)
		must(t, err)
		return "client" + c.Prefix + name
	}
	full, hung, good := declare("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"}), declare("hung", nil), declare("good", nil)
	control := func(action string) {
		_, err := server.Ctl(context.WithoutCancel(t.Context()), "eval", fmt.Sprintf(
			`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"%s">>)), sys:%s(amqqueue:get_pid(Q)).`, hung, action))
		must(t, err)
	}
	control("suspend")
	defer control("resume")
	late := c.Post(plainReply(hung, "c"))

	for _, address := range []string{full, "gone", "amq.rabbitmq.reply-to", "amq.rabbitmq.reply-to.", "amq.rabbitmq.reply-to.a.b", "amq.rabbitmq.reply-to.AAAA.AAAA", good} {
		must(t, drivertest.Await(t, c.Post(plainReply(address, "\xff"))))
	}
	got, found, err := client.Get(good, true)
	if !found || got.CorrelationId != "\xff" || got.ContentType != "application/json" || got.Type != "" || len(got.Headers) > 0 {
		t.Errorf("got %+v, %v", got, err)
	}
	must(t, drivertest.Await(t, late))
	must(t, c.Health())
}

func TestPlainRoutesAreMadeAgain(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(t *testing.T, prefix string) error{
		"~json": func(t *testing.T, prefix string) error {
			return deleteDuring(t, prefix+"~json", func(ch *amqp.Channel) error {
				return ch.QueueBind(prefix+work.Name, work.Name, prefix+"~json", false, nil)
			})
		},
		"~topic": func(t *testing.T, prefix string) error {
			return deleteDuring(t, prefix+"~topic", func(ch *amqp.Channel) error {
				return ch.ExchangeBind(prefix+"~events", news.Name, prefix+"~topic", false, nil)
			})
		},
		"~events": func(t *testing.T, prefix string) error {
			return operator(t).ExchangeDelete(prefix+"~events", false, false)
		},
		"~unrouted": func(t *testing.T, prefix string) error {
			return deleteDuring(t, prefix+"~unrouted", func(ch *amqp.Channel) error {
				return ch.QueueBind(prefix+driver.Unrouted.Name, "", prefix+"~unrouted", false, nil)
			})
		},
		"a binding and its spare": func(t *testing.T, prefix string) error {
			unbind := func(args amqp.Table) error {
				return operator(t).QueueUnbind(prefix+work.Name, work.Name, prefix+"~json", args)
			}
			return errors.Join(unbind(nil), unbind(amqp.Table{"matsgen-spare": true}))
		},
		"the queue for the unrouted": func(t *testing.T, prefix string) error {
			_, err := operator(t).QueueDelete(prefix+driver.Unrouted.Name, false, false, false)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, url := proxied(t)
			c := drivertest.ConnectBroker(t, rabbit.New(url))
			requests, _ := c.ListenTo(driver.Source{Queue: work, Prefetch: 9999, Plain: true})
			events, _ := c.ListenTo(driver.Source{Queue: replies, Prefetch: 9999, Topic: news.Name, Plain: true})
			unrouted, _ := c.Peer().Listen(driver.Unrouted, 9999)
			client := connect(t)
			copies, _ := client.Listen(replies, 9999)
			proxy.Stall(true) // or a renewal of the spare could meet the deletion too
			must(t, lose(t, c.Prefix))
			proxy.Stall(false)

			conn, err := amqp.Dial(testserver.Rabbit(t).URL())
			must(t, err)
			defer conn.Close()
			// Each try has a channel of its own, since a missing exchange closes that.
			try := func(use func(*amqp.Channel) error) bool {
				channel, err := conn.Channel()
				must(t, err)
				defer channel.Close()
				return use(channel) == nil
			}
			reaches := func(key string, deliveries <-chan driver.Delivery) {
				testserver.Eventually(t, key+" to be routed", func() bool {
					try(func(ch *amqp.Channel) error {
						return ch.PublishWithContext(t.Context(), c.Prefix+"~json", key, false, false, amqp.Publishing{MessageId: key})
					})
					for {
						select {
						case d := <-deliveries:
							if d.ID == key {
								return true
							}
						case <-time.After(10 * time.Millisecond):
							return false
						}
					}
				})
			}
			reaches(work.Name, requests)
			reaches(news.Name, events)
			reaches("typo", unrouted)
			testserver.Eventually(t, "a client to subscribe", func() bool {
				return try(func(ch *amqp.Channel) error {
					return ch.QueueBind(client.Prefix+replies.Name, news.Name, c.Prefix+"~events", false, nil)
				})
			})
			testserver.Eventually(t, "the client to get an event", func() bool {
				c.PostPlain(driver.Plain{To: news.Name}, "copy", "1")
				select {
				case <-copies:
					return true
				case <-time.After(10 * time.Millisecond):
					return false
				}
			})
		})
	}
}
