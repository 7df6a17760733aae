package main

// The cases here run small flows between a client and one service.

import (
	"context"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	matsdriver "github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// A probe is a running client, and the database of the service that it calls.
type probe struct {
	*env
	*flows.ProbeClient
	client       *mats.Node
	clientStore  matsdriver.Database
	serviceStore matsdriver.Database
	work         flows.Work
}

// probeCase starts a client for a case whose flows take one step, unless it says otherwise.
func probeCase(run func(context.Context, *probe) (string, error)) caseFunc {
	return func(ctx context.Context, e *env) (_ string, err error) {
		e.steps = 1
		p := &probe{env: e, work: e.inserter(sqlx.DOLLAR)}
		if p.clientStore, err = e.postgresStore(ctx); err != nil {
			return "", err
		}
		if p.serviceStore, err = e.postgresStore(ctx); err != nil {
			return "", err
		}
		if p.client, err = e.newNode("client", rabbit.New(e.Rabbit), p.clientStore); err != nil {
			return "", err
		}
		if err := p.client.Start(ctx); err != nil {
			return "", err
		}
		p.ProbeClient = flows.NewProbeClient(p.client)
		return run(ctx, p)
	}
}

// serve starts the service with the endpoints that host gives it.
func (p *probe) serve(ctx context.Context, host func(*mats.Node)) (*mats.Node, error) {
	node, err := p.newNode("service", rabbit.New(p.Rabbit), p.serviceStore)
	if err != nil {
		return nil, err
	}
	host(node)
	return node, node.Start(ctx)
}

func (p *probe) hostEcho(node *mats.Node) { flows.HostEcho(node, p.work.Replying(0)) }

// hostNote hosts a terminator as the flow's last step.
func (p *probe) hostNote(node *mats.Node) {
	flows.HostNote(node, func(ctx context.Context, s *mats.Stage, o flows.Order) error {
		return p.work(ctx, s, p.steps-1, o)
	})
}

func (p *probe) call(ctx context.Context, o flows.Order) error {
	_, err := p.Echo.Call(ctx, o)
	return err
}

func (p *probe) send(ctx context.Context, o flows.Order) error { return p.Note.Send(ctx, o) }

// insertAndSend is a first step that the client takes in a transaction.
func (p *probe) insertAndSend(ctx context.Context, tx sqlx.ExecerContext, o flows.Order, options ...mats.SendOption) error {
	p.enter(o.ID, 0)
	if _, err := tx.ExecContext(ctx, insertEffect, o.ID, 0, o.Customer); err != nil {
		return err
	}
	return p.Note.Send(ctx, o, options...)
}

func (p *probe) reportServed(ctx context.Context, host func(*mats.Node), run flow) (string, error) {
	if _, err := p.serve(ctx, host); err != nil {
		return "", err
	}
	return p.report(ctx, run, caseLoad)
}

var callCase = probeCase(func(ctx context.Context, p *probe) (string, error) {
	return p.reportServed(ctx, p.hostEcho, p.call)
})

var sendCase = probeCase(func(ctx context.Context, p *probe) (string, error) {
	return p.reportServed(ctx, p.hostNote, p.awaited(p.send))
})

var transactCase = probeCase(func(ctx context.Context, p *probe) (string, error) {
	p.steps = 2
	return p.reportServed(ctx, p.hostNote, p.awaited(func(ctx context.Context, o flows.Order) error {
		return p.client.Transact(ctx, func(ctx context.Context, tx mats.Tx) error { return p.insertAndSend(ctx, tx, o) })
	}))
})

var inTxCase = probeCase(func(ctx context.Context, p *probe) (string, error) {
	p.steps = 2
	return p.reportServed(ctx, p.hostNote, p.awaited(func(ctx context.Context, o flows.Order) error {
		tx, err := p.clientStore.DB().BeginTxx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // fails after a commit
		if err := p.insertAndSend(ctx, tx, o, mats.InTx(tx)); err != nil {
			return err
		}
		return tx.Commit()
	}))
})

// diveCase gives the cost of one stage, which should not grow with either number.
func diveCase(depth, laps int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		p.steps = flows.Dive{Depth: depth, Laps: laps}.Steps()
		if _, err := p.serve(ctx, func(node *mats.Node) { flows.HostDiver(node, p.work) }); err != nil {
			return "", err
		}
		s, err := p.loaded(ctx, func(ctx context.Context, o flows.Order) error {
			_, err := p.Dive.Call(ctx, flows.Dive{Order: o, Depth: depth, Laps: laps})
			return err
		}, 1)
		if err != nil {
			return "", err
		}
		steps := time.Duration(p.steps)
		return fmt.Sprintf("%.2f ms a stage in a lone flow of %d; program CPU %.3f ms a stage",
			millis(s.P50/steps), p.steps, millis(s.CPU.Program/steps)), p.check(ctx)
	})
}
