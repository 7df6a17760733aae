package flow

// Fail gives the caller a failure in place of a reply. If there is no caller,
// the failure is dead-lettered as a report, so that somebody hears of it.
type Fail struct {
	Failure Failure
}

func (f Fail) apply(run Run) ([]Outgoing, error) {
	failure := &Failure{Code: Cut(f.Failure.Code, maxText), Message: Cut(f.Failure.Message, maxText)}
	if len(run.In.Stack) > 0 {
		answer := returnToCaller(run)
		answer.Envelope.Failure = failure
		return []Outgoing{answer}, nil
	}
	report := run.In.successor(run.Now)
	report.To, report.State, report.Data, report.Failure = run.In.To, run.State, run.In.Data, failure
	cause := Cause{
		Stage:   run.In.To,
		Reason:  ReasonFailure,
		Error:   failure.Code + ": " + failure.Message,
		TraceID: run.In.Flow.TraceID,
		App:     run.App,
		At:      run.Now,
	}
	return []Outgoing{{Queue: DeadLetterQueue(run.In.To), Headers: cause.Headers(nil), Envelope: report}}, nil
}
