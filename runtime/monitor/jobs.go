package monitor

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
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
	// The ids outlast their jobs, so that a repeat of a forgotten one is not taken for new.
	maxIDs = 10 * maxRemembered
	// maxFlows are named for each action. The log has all.
	maxFlows    = 100
	maxFlowName = 1024
)

// A job is an action that goes on if the browser leaves.
type job struct {
	ID, Title, Cause, Why string
	Action                Action
	Endpoint, By          string
	At                    time.Time
	// Back is the page that shows its effect.
	Back string
	outcome

	stop context.CancelFunc
	done chan struct{}
}

// Participle is for "3 letters reissued".
func (j job) Participle() string { return string(j.Action) + "d" }

// An outcome is what has become of an action so far.
type outcome struct {
	// Flows are the trace ids of the letters that have gone, or that of the flow that was changed.
	Flows display.Part[string]

	// Result is set for dead letters, Report once replicas have answered a command, and
	// Retired once a retirement has ended.
	Retired          *admin.Retirement
	Result           *admin.Result
	Report           *admin.Report
	Running, Stopped bool
	Error            string

	// Changed says that a change has been made. Draft is the form of a resume that has not.
	Changed bool
	Draft   *change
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

// An updater changes the outcome of one job.
type updater = func(change func(*outcome))

// jobs are the latest actions, newest first.
type jobs struct {
	pool

	// mu also guards the jobs' outcomes.
	mu  sync.Mutex
	all []*job
	ids []string
}

// jobID is the same for a form that is posted again, as by a double click. Another button
// or choice makes it another form, but another remark does not.
func jobID(r *http.Request) string {
	if !r.PostForm.Has("once") {
		return rand.Text()
	}
	fields := maps.Clone(r.Form)
	fields.Del("why")
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(r.URL.Path+"?"+fields.Encode())))
}

// start runs an action unless its form is a repeat, and sends the browser to watch it.
func (s *jobs) start(r *http.Request, j *job, run func(context.Context, updater) error) (page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j.ID, j.At, j.Running, j.done = jobID(r), time.Now(), true, make(chan struct{})
	watch := page{redirect: "progress?id=" + j.ID}
	if slices.Contains(s.ids, j.ID) {
		return watch, nil
	}
	update := func(change func(*outcome)) {
		s.mu.Lock()
		defer s.mu.Unlock()
		change(&j.outcome)
	}
	ctx, stop := context.WithCancel(s.life)
	if j.stop = stop; !s.tryGo(func() {
		defer close(j.done)
		defer stop()
		err := run(ctx, update)
		update(func(o *outcome) {
			if o.Running, o.Stopped = false, err != nil && ctx.Err() != nil; err != nil && !o.Stopped {
				o.Error = err.Error()
			}
		})
	}) {
		stop()
		return page{}, cmp.Or(context.Cause(s.life), errTooManyJobs)
	}
	s.ids = append(s.ids[max(0, len(s.ids)-maxIDs+1):], j.ID)
	s.all = slices.Insert(s.all, 0, j)
	recent := min(len(s.all), maxRemembered)
	s.all = append(s.all[:recent], slices.DeleteFunc(s.all[recent:], func(old *job) bool { return !old.Running })...)
	return watch, nil
}

// list returns copies of the jobs as they are now.
func (s *jobs) list() (copies []job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.all {
		copies = append(copies, *j)
	}
	return copies
}

var (
	errTooManyJobs error = refusal{http.StatusTooManyRequests, "Too many actions are running. Wait for one to end, or stop one under Actions."}
	errNoSuchJob   error = refusal{http.StatusNotFound, "This monitor does not remember that action. It may have restarted; its log has every action."}
)

// findJob returns what the reader may see of a job, or nil.
func (m *Monitor) findJob(r *http.Request, id string) *job {
	for _, j := range m.jobs.list() {
		if j.ID == id {
			return m.redact(r, j)
		}
	}
	return nil
}

// redact leaves out what tells of the letters or the flow, unless the reader may see them.
func (m *Monitor) redact(r *http.Request, j job) *job {
	if !m.access.mayRead(r, j.Endpoint) {
		j.Cause, j.Why, j.Flows, j.Draft = "", "", display.Part[string]{}, nil
		if j.Error != "" && (j.Action == CancelFlow || j.Action == ResumeFlow || j.Action == UnblockKey) { // It may quote a key or the input.
			j.Error = "It failed."
		}
	}
	return &j
}

// took reports whether a request comes from the person who took an action.
func (a access) took(r *http.Request, j *job) bool {
	who, ok := a.ask(r, j.Action, j.Endpoint)
	return ok && who == j.By
}

// progress shows an action while it runs, and then leads back to where it was taken.
func (m *Monitor) progress(r *http.Request) (page, error) {
	j := m.findJob(r, r.Form.Get("id"))
	if j == nil {
		return page{}, errNoSuchJob
	}
	select {
	case <-j.done:
	case <-r.Context().Done():
	}
	if now := m.findJob(r, j.ID); now != nil && now.Running {
		return page{Template: "progress", Title: j.Title, Tab: "actions", Live: true, Body: now}, nil
	} else if now != nil && now.Draft != nil && m.access.took(r, now) {
		j.Back = now.Draft.Link()
	}
	return page{redirect: j.Back + "&did=" + j.ID}, nil
}

func (m *Monitor) stop(r *http.Request) (page, error) {
	j := m.findJob(r, r.PostForm.Get("id"))
	if j == nil {
		return page{}, errNoSuchJob
	}
	who, err := m.access.permitAll(r, j.Action, j.Endpoint)
	if err == nil && j.Running {
		m.access.logger.Info("action stopped", "action", string(j.Action), "endpoint", j.Endpoint, "by", who)
		j.stop()
	}
	return page{redirect: "progress?id=" + j.ID}, err
}

func (m *Monitor) actions(r *http.Request) (page, error) {
	var shown []*job
	for _, j := range m.jobs.list() {
		shown = append(shown, m.redact(r, j))
	}
	return page{Template: "actions", Title: "Actions", Tab: "actions", Live: true, Body: shown}, nil
}
