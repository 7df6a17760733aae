package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// answerTimeout is how long running replicas have to answer.
const answerTimeout = 2 * time.Second

var errWanted = errors.New("a replica wants the tick")

// Wanted asks the running replicas of a schedule whether one of them may have a tick
// among its times. That is needed only for a tick that was set ahead as a timer, as the
// first release does, since its replica may have gone by now.
func Wanted(ctx context.Context, conn driver.Conn, app, id string, tick time.Time) (bool, error) {
	var receiving sync.WaitGroup
	defer receiving.Wait()
	asking, end := context.WithCancelCause(ctx)
	defer end(nil)
	answers := mailbox.New(conn, flow.ReplyQueueStem(app), "")
	receiving.Go(func() {
		answers.Run(asking, func(body []byte) {
			if wants(body, id, tick) {
				end(errWanted)
			}
		})
	})
	err := outage.Retry(asking, func() error {
		address, err := answers.Address(asking)
		if err != nil {
			return err
		}
		question, _ := json.Marshal(control.Command{ReplyTo: address.Queue, Action: control.Describe, Target: id}) // it is all text
		return relay.Publish(asking, conn, driver.Message{To: driver.Queue{Name: flow.ControlTopic, Kind: driver.Topic}, Body: question})
	})
	if err == nil && !outage.Sleep(asking, answerTimeout) {
		err = asking.Err()
	}
	if errors.Is(context.Cause(asking), errWanted) {
		return true, nil
	}
	return false, err
}

// wants is true also of a replica that does not tell its expression.
func wants(answer []byte, id string, tick time.Time) bool {
	type stage struct{ ID, Schedule, Zone string }
	var replica struct{ Description struct{ Stages []stage } }
	return json.Unmarshal(answer, &replica) == nil && slices.ContainsFunc(replica.Description.Stages, func(s stage) bool {
		times, err := Parse(s.Schedule, s.Zone)
		return s.ID == id && (err != nil || times.Includes(tick))
	})
}
