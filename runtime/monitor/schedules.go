package monitor

import (
	"net/http"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

type schedulesPage struct {
	Filter string
	Rows   display.Part[scheduleRow]
	Gaps   display.Part[admin.Gap]
	// Pending says that the services have yet to answer, and Err why there is no list.
	Pending bool
	Err     error
}

type scheduleRow struct {
	admin.Schedule
	// Run is the link to the question, if the reader may answer it.
	Run string
}

func (m *Monitor) schedules(r *http.Request) (page, error) {
	return page{Template: "schedules", Title: "Schedules", Tab: "flows", Live: true, Body: m.listSchedules(r, r.Form.Get("q"))}, nil
}

func (m *Monitor) listSchedules(r *http.Request, filter string) schedulesPage {
	list := m.scheduled.get(r.Context(), 0)
	p := schedulesPage{Filter: filter, Gaps: display.FirstOf(list.Value.Gaps, maxGaps), Pending: list.At.IsZero(), Err: list.Err}
	for _, s := range list.Value.Schedules {
		if containsFold(filter, s.ID, s.App) {
			row := scheduleRow{Schedule: s}
			if m.access.mayAll(r, RunSchedule, s.ID) {
				row.Run = newChange(RunSchedule, s.ID, "", nil).Link()
			}
			p.Rows.Add(row, display.MaxRows)
		}
	}
	return p
}
