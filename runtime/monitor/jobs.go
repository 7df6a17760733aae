package monitor

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

const (
	maxRunning    = 8
	maxRemembered = 100
	// maxFlows are named for each action. The log has all.
	maxFlows    = 100
	maxFlowName = 1024
)

// A task says what an action is, and who took it.
type task struct {
	ID, Title, Cause, Why string
	Action                Action
	Endpoint, By          string
	At                    time.Time
	// Back is the page that shows its effect.
	Back string
}

// Participle is for "3 letters reissued".
func (t task) Participle() string { return string(t.Action) + "d" }

// An outcome is what has become of an action so far.
type outcome struct {
	// Flows are the trace ids of the letters that have gone.
	Flows display.Part[string]

	// Result is set for dead letters, Report once replicas have answered a command, and
	// Retired once a retirement has ended.
	Retired          *admin.Retirement
	Result           *admin.Result
	Report           *admin.Report
	Running, Stopped bool
	Error            string
}

func (o *outcome) addFlow(name string) {
	if len(o.Flows.Items) == maxFlows {
		o.Flows.Omitted++
		return
	}
	o.Flows.Items = append(o.Flows.Items, display.Shorten(name, maxFlowName))
}

// Level is the CSS class that says how it went.
func (o outcome) Level() string {
	switch {
	case o.Running:
		return ""
	case o.Error != "", o.Report != nil && !o.Report.OK():
		return "bad"
	case o.Stopped, o.Result != nil && (o.Result.Done == 0 || len(o.Result.Skipped) > 0 || len(o.Result.Missing) > 0):
		return "warn"
	}
	return "good"
}

// A job is an action that goes on if the browser leaves.
type job struct {
	task
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	outcome outcome
}

func (j *job) update(change func(*outcome)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.outcome)
}

// A jobView is a job at one moment.
type jobView struct {
	task
	outcome
}

func (j *job) snapshot() jobView {
	j.mu.Lock()
	defer j.mu.Unlock()
	return jobView{j.task, j.outcome}
}

// jobs are the latest actions, newest first.
type jobs struct {
	background *background

	mu  sync.Mutex
	all []*job
}

func (s *jobs) list() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.all)
}

func (s *jobs) find(id string) *job {
	for _, j := range s.list() {
		if j.ID == id {
			return j
		}
	}
	return nil
}

// start runs an action, and sends the browser to watch it.
func (s *jobs) start(planned task, first outcome, run func(context.Context, *job) error) (page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var kept []*job
	running := 0
	for i, j := range s.all {
		if j.snapshot().Running {
			running++
		} else if i >= maxRemembered-1 {
			continue
		}
		kept = append(kept, j)
	}
	if running >= maxRunning {
		return page{}, refusal{http.StatusTooManyRequests, "Too many actions are running. Wait for one to end, or stop one under Actions."}
	}

	planned.ID, planned.At, first.Running = rand.Text(), time.Now(), true
	ctx, stop := context.WithCancel(s.background.ctx)
	j := &job{task: planned, stop: stop, done: make(chan struct{}), outcome: first}
	err := s.background.start(func(context.Context) {
		defer close(j.done)
		defer stop()
		err := run(ctx, j)
		j.update(func(o *outcome) {
			if o.Running, o.Stopped = false, err != nil && ctx.Err() != nil; err != nil && !o.Stopped {
				o.Error = err.Error()
			}
		})
	})
	if err != nil {
		stop()
		return page{}, err
	}
	s.all = append([]*job{j}, kept...)
	return page{redirect: "progress?id=" + planned.ID}, nil
}

var errNoSuchJob = refusal{http.StatusNotFound, "This monitor does not remember that action. It may have restarted; its log has every action."}

// progress shows an action while it runs, and then leads back to where it was taken.
func (m *Monitor) progress(r *http.Request) (page, error) {
	j := m.jobs.find(r.Form.Get("id"))
	if j == nil {
		return page{}, errNoSuchJob
	}
	select {
	case <-j.done:
	case <-r.Context().Done():
	}
	o := m.viewOf(r, j)
	if !o.Running {
		return page{redirect: o.Back + "&did=" + o.ID}, nil
	}
	return page{Template: "progress", Title: o.Title, Tab: "actions", Live: true, Body: o}, nil
}

// viewOf leaves out what tells of the letters, unless the reader may see them.
func (m *Monitor) viewOf(r *http.Request, j *job) jobView {
	o := j.snapshot()
	if !m.access.mayRead(r, o.Endpoint) {
		o.Cause, o.Why, o.Flows = "", "", display.Part[string]{}
	}
	return o
}

func (m *Monitor) stop(r *http.Request) (page, error) {
	j := m.jobs.find(r.PostForm.Get("id"))
	if j == nil {
		return page{}, errNoSuchJob
	}
	o := j.snapshot()
	who, err := m.access.permit(r, o.Action, o.Endpoint)
	if err != nil {
		return page{}, err
	}
	if o.Running {
		m.access.logger.Info("action stopped", "action", string(o.Action), "endpoint", o.Endpoint, "by", who)
		j.stop()
	}
	return page{redirect: "progress?id=" + o.ID}, nil
}

func (m *Monitor) actions(r *http.Request) (page, error) {
	var outcomes []jobView
	for _, j := range m.jobs.list() {
		outcomes = append(outcomes, m.viewOf(r, j))
	}
	return page{Template: "actions", Title: "Actions", Tab: "actions", Live: true, Body: outcomes}, nil
}
