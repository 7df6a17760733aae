package main

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

const schema = `
CREATE TABLE plans (customer TEXT PRIMARY KEY, plan TEXT NOT NULL);
CREATE TABLE charges (id TEXT PRIMARY KEY, customer TEXT NOT NULL, cents INTEGER NOT NULL, paid_until BIGINT NOT NULL);
CREATE INDEX charges_by_customer ON charges (customer)`

var (
	errUnreadable = errors.New("the body is not a payment")
	errNoSuchPlan = errors.New("choose the plan basic, pro or team")
	errForged     = errors.New("that is not from the provider")
	errSubscribed = errors.New("already subscribed")
)

type service struct {
	node     *mats.Node
	billing  *BillingClient
	provider *provider
}

// host hosts the flows on a node, and returns their HTTP front end. That trusts the customer in
// the path, so put your own authentication before it.
func host(node *mats.Node, provider *provider, now func() time.Time) http.Handler {
	s := &service{node, NewBillingClient(node), provider}
	HostSubscribe(node, subscribe{now})
	HostChangePlan(node, changePlan)
	HostCollect(node, collect{now})
	HostCharge(node, s.charge, mats.RateLimit(5, time.Second))

	mux := http.NewServeMux()
	mux.Handle("POST /subscriptions/{customer}", s.command(s.signUp))
	mux.Handle("PUT /subscriptions/{customer}", s.command(s.change))
	mux.Handle("DELETE /subscriptions/{customer}", s.command(s.cancel))
	mux.HandleFunc("GET /subscriptions/{customer}", s.status)
	mux.Handle("POST /webhook", s.command(s.webhook))
	return http.MaxBytesHandler(mux, 4096)
}

func choiceOf(r *http.Request) (Choice, error) {
	c := Choice{Customer: r.PathValue("customer"), Plan: r.URL.Query().Get("plan")}
	if prices[c.Plan] == 0 {
		return c, errNoSuchPlan
	}
	return c, nil
}

func (s *service) signUp(r *http.Request) error {
	c, err := choiceOf(r)
	if err != nil {
		return err
	}
	// This look is only for the answer. Of two sign-ups that both pass it, unique lets one start.
	if _, err := StatusSubscribe(r.Context(), s.node, c.Customer); err == nil {
		return errSubscribed
	} else if !errors.Is(err, mats.ErrNotLive) {
		return err
	}
	return s.node.Transact(r.Context(), func(ctx context.Context, tx mats.Tx) error {
		if err := s.billing.Subscribe.Send(ctx, Account{Customer: c.Customer}); err != nil {
			return err
		}
		return savePlan(ctx, tx, c)
	})
}

func (s *service) change(r *http.Request) error {
	c, err := choiceOf(r)
	if err != nil {
		return err
	}
	if _, err := StatusSubscribe(r.Context(), s.node, c.Customer); err != nil {
		return err
	}
	return s.billing.ChangePlan.Send(r.Context(), c)
}

func (s *service) cancel(r *http.Request) error {
	return CancelSubscribe(r.Context(), s.node, r.PathValue("customer"))
}

func (s *service) status(w http.ResponseWriter, r *http.Request) {
	status, err := StatusSubscribe(r.Context(), s.node, r.PathValue("customer"))
	if err != nil {
		s.writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(status) // fails only if the client has gone
}

func (s *service) webhook(r *http.Request) error {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(s.provider.secret)) != 1 {
		return errForged
	}
	var p Payment
	if err := json.NewDecoder(r.Body).Decode(&p); err != nil || p.Charge == "" {
		return errUnreadable
	}
	err := ResumeCollectPayment(r.Context(), s.node, p.Charge, p, mats.Hold(7*day))
	if errors.Is(err, mats.ErrNotWaiting) { // It is a repeat.
		return nil
	}
	return err
}

// command answers a request that starts or changes a flow, and does not wait for that.
func (s *service) command(do func(*http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := do(r); err != nil {
			s.writeError(w, err)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	}
}

func (s *service) writeError(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, mats.ErrNotLive):
		http.Error(w, "not subscribed", http.StatusNotFound)
	case errors.Is(err, errSubscribed):
		http.Error(w, err.Error(), http.StatusConflict)
	case errors.Is(err, errForged):
		http.Error(w, err.Error(), http.StatusForbidden)
	case errors.Is(err, errNoSuchPlan), errors.Is(err, errUnreadable), errors.Is(err, mats.ErrUnsendable):
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		s.node.Logger().Warn("request failed", "error", err)
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	}
}
