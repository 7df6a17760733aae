package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A provider is a fake payment provider, as awkward as a real one can be. It allows 5 requests
// a second, and sends each webhook twice, before it has even answered the request.
type provider struct {
	webhookURL, secret string
	now                func() time.Time

	mu sync.Mutex
	// declined are the customers whose cards do not work.
	declined map[string]bool
	recent   []time.Time
	refusals int
	payments map[string]Payment // by idempotency key
	taken    map[string][]int   // cents, by customer
}

func newProvider(webhookURL string, now func() time.Time) *provider {
	return &provider{
		webhookURL: webhookURL, secret: "Bearer " + rand.Text(), now: now,
		declined: map[string]bool{}, payments: map[string]Payment{}, taken: map[string][]int{},
	}
}

type tooManyRequests struct{ retryAfter time.Duration }

func (*tooManyRequests) Error() string { return "too many requests" }

// charge returns the id of the charge.
func (p *provider) charge(ctx context.Context, idempotencyKey string, b Bill) (string, error) {
	payment, err := p.take(idempotencyKey, b)
	for i := 0; i < 2 && err == nil; i++ {
		err = p.notify(ctx, payment)
	}
	return payment.Charge, err
}

func (p *provider) take(idempotencyKey string, b Bill) (Payment, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.recent = slices.DeleteFunc(p.recent, func(t time.Time) bool { return now.Sub(t) >= time.Second })
	if len(p.recent) == 5 {
		p.refusals++
		return Payment{}, &tooManyRequests{retryAfter: time.Second - now.Sub(p.recent[0])}
	}
	p.recent = append(p.recent, now)

	payment, repeated := p.payments[idempotencyKey]
	if !repeated {
		payment = Payment{Charge: "ch_" + rand.Text(), Paid: !p.declined[b.Customer]}
		if p.payments[idempotencyKey] = payment; payment.Paid {
			p.taken[b.Customer] = append(p.taken[b.Customer], b.Cents)
		}
	}
	return payment, nil
}

func (p *provider) notify(ctx context.Context, payment Payment) error {
	body, _ := json.Marshal(payment) // It holds only a string and a bool.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.webhookURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", p.secret)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("the webhook answered %s", response.Status)
	}
	return nil
}

func (p *provider) decline(customer string, on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.declined[customer] = on
}

// statement returns the cents of each payment that a customer has made.
func (p *provider) statement(customer string) []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.taken[customer])
}
