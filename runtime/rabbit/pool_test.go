package rabbit_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestManyDestinationsFitALowChannelLimit(t *testing.T) {
	t.Parallel()
	const topics, queuesOfEachKind = 1200, 20
	c := drivertest.ConnectBroker(t, rabbit.New(testserver.Rabbit(t).URL()+"?channel_max=16"))
	channel, events := operator(t), c.Prefix+"events"
	c.Send(news, "declares the exchange")
	_, err := channel.QueueDeclare(events, false, false, true, false, nil)
	must(t, err)
	want := map[string]int{events: 2 * topics}
	var destinations []driver.Queue
	for i := range topics {
		destinations = append(destinations, driver.Queue{Name: strconv.Itoa(i), Kind: driver.Topic})
		must(t, channel.QueueBind(events, c.Prefix+strconv.Itoa(i), c.Prefix+"~topic", false, nil))
	}
	for i := range queuesOfEachKind {
		for name, kind := range map[string]driver.QueueKind{"durable": driver.Durable, "transient": driver.Transient} {
			destinations = append(destinations, driver.Queue{Name: name + strconv.Itoa(i), Kind: kind})
			want[c.Prefix+name+strconv.Itoa(i)] = 2
		}
	}

	for range 2 {
		var results []<-chan error
		for _, to := range destinations {
			results = append(results, c.Post(driver.Message{To: to}))
		}
		for _, result := range results {
			must(t, drivertest.Await(t, result))
		}
	}
	for name, messages := range want {
		testserver.Eventually(t, name+" to have its messages", func() bool {
			q, err := channel.QueueDeclarePassive(name, true, false, false, false, nil)
			must(t, err)
			return q.Messages == messages
		})
	}
}

func TestHungQueuesLeaveChannelsToOthers(t *testing.T) {
	t.Parallel()
	const hung = 8 // more than there are channels
	server := testserver.Rabbit(t)
	c := drivertest.ConnectBroker(t, rabbit.New(server.URL()+"?channel_max=8", rabbit.Timeout(time.Hour)))
	var queues []driver.Queue
	for i := range hung {
		queues = append(queues, driver.Queue{Name: "hung" + strconv.Itoa(i)})
	}
	must(t, c.Declare(t.Context(), append(queues, work), nil))
	impatient, err := rabbit.New(server.URL(), rabbit.Timeout(10*time.Second)).Connect(t.Context(), driver.Client{Prefix: c.Prefix, Logger: quiet})
	must(t, err)
	defer impatient.Close(t.Context())
	must(t, impatient.Declare(t.Context(), queues[:1], nil))
	control := func(action string) {
		_, err := server.Ctl(context.WithoutCancel(t.Context()), "eval", fmt.Sprintf(`[begin
			{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, list_to_binary("%shung" ++ integer_to_list(I)))),
			sys:%s(amqqueue:get_pid(Q)) end || I <- lists:seq(0, %d)].`, c.Prefix, action, hung-1))
		must(t, err)
	}
	control("suspend")
	defer control("resume")
	timedOut := make(chan error, 1)
	impatient.Publish(t.Context(), driver.Message{To: queues[0]}, func(err error) { timedOut <- err })
	for range 600 {
		for _, q := range queues {
			c.Post(driver.Message{To: q})
		}
	}
	for range 20 {
		testserver.Eventually(t, "a message to be confirmed", func() bool { return drivertest.Await(t, c.Post(driver.Message{To: work})) == nil })
	}
	awaitHealthy(t, c)
	wantError(t, drivertest.Await(t, timedOut), "the destination is stuck")
	must(t, impatient.Health())
}
